"""No turn starts on words that were taken back.

Lark sends no event when a message is edited. So the source is fetched again before any turn that does not follow its
message at once: after Continue, Run, Fix and /resume, and after a wait in the queue.
"""

import asyncio
import time
from dataclasses import replace

from config.live import LiveConfig
from core.continuation import actions as work_actions
from core.continuation import card
from core.evidence import Gap, Source, Sources
from core.forks import proposals
from core.replies import notify
from core.requests import source_messages
from core.stops import phases
from core.turns import actions as turn_actions
from core.turns.next_turn import TurnJob
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Database, Topic, Tx
from storage.queries import remaining_work, requests
from storage.states import Failure, Reason, Release, State, TurnKind
from storage.tables import Request

FRESH_SECONDS = 5
ANSWER_SECONDS = 5
"""The session keeps its slot and its folder while it waits for Lark."""
LONGEST_WAIT_SECONDS = 60


class SourceCheck:
    def __init__(self, db: Database, config: LiveConfig, sources: Sources) -> None:
        self._db, self._config, self._sources = db, config, sources
        self._unreachable: dict[int, tuple[str, float]] = {}
        """For each session, this has the request whose source Lark does not return, and since when."""

    async def allows(self, job: TurnJob) -> bool:
        """If this returns False, the request has been ended or postponed."""
        request, now = job.request, time.time()
        earlier_id, since = self._unreachable.pop(job.session.id, (None, now))
        source = await self._fetch(job) if _is_needed(job) else Source.SAME
        if source in (Source.CHANGED, Source.RECALLED):
            await self._db.write(drop, request.id, source is Source.RECALLED)
            return False
        # An app that may not read messages back could otherwise never run a queued request, or a Continue.
        if source is not Gap.SOURCE_UNREACHABLE or await self._db.read(_owner_was_told, request):
            return True
        since = since if earlier_id == request.id else now
        if now - since >= self._config.settings.continuation.patience_seconds:
            await self._db.write(turn_actions.fail_to_start, request.id, Failure.SOURCE_UNREACHABLE, "")
        else:
            self._unreachable[job.session.id] = request.id, since
            await self._db.write(postpone, request.id, min(max(now - since, 1), LONGEST_WAIT_SECONDS))
        return False

    async def _fetch(self, job: TurnJob) -> Source | Gap:
        request, content = job.request, job.brief.content
        author = await self._db.read(requests.author_of_source, request)
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                return await source_messages.check(
                    self._sources, request.source_id, author, job.session.chat_id, content
                )
        except TimeoutError:
            return Gap.SOURCE_UNREACHABLE


def _is_needed(job: TurnJob) -> bool:
    request = job.request
    waited = request.queued_behind or time.time() - request.created_at > FRESH_SECONDS
    return job.slot.kind is not TurnKind.COMPACT and (waited or job.slot.turn_id != request.source_id)


def _owner_was_told(tx: Tx, request: Request) -> bool:
    """The owner has pressed Continue on a card which said that the evidence cannot be read."""
    work = remaining_work.handed_to(tx, request)
    return work is not None and work.reason is Reason.EVIDENCE_UNAVAILABLE


def postpone(tx: Tx, request_id: str, seconds: float) -> None:
    tx.get_one(Request, request_id).not_before = time.time() + seconds
    tx.wake(Topic.TURNS)


def drop(tx: Tx, request_id: str, recalled: bool) -> None:
    request = tx.get_one(Request, request_id)
    if request.state is not State.QUEUED or request.stopping_since is not None:
        return
    reason = Reason.SOURCE_RECALLED if recalled else Reason.SOURCE_CHANGED
    journal.record(tx, RecordKind.SOURCE_DIFFERED, request.id, reason=reason)
    phases.apply(tx, request, phases.Event.STOP_ASKED_WHILE_IDLE)
    notify.tell(tx, request, notice_types.NotStarted(reason))
    if request.parent_id and (work := remaining_work.handed_to(tx, request)):
        parent = tx.get_one(Request, request.parent_id)
        closed = replace(card.content(tx, parent, "hold", work), reason=reason, release=Release.CLOSED)
        card.show(tx, parent, closed, only_update=True)
    proposals.close_unstarted(tx, request, reason)
    work_actions.replan_session(tx, request.session_id)
    tx.wake(Topic.TURNS)
