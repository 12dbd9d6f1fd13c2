"""Stopping or pausing a request: asked for in one transaction, and confirmed in another once nothing of it runs."""

import time
from dataclasses import dataclass

from core.continuation import actions as work_actions
from core.forks import actions as fork_actions
from core.questions import actions as question_actions
from core.replies import notify
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.queries import forks, questions, remaining_work, requests, runtimes, terminals
from storage.states import Ending, Failure, Halt, NoticeKind, State, TurnStatus
from storage.tables import Request, Session, Turn
from storage.values import Outcome


@dataclass(frozen=True)
class Stop:
    """An interrupt that is not confirmed yet."""

    request: Request
    session: Session
    turns: list[Turn]
    session_running: bool
    converting: bool


def may_be_running(tx: Tx, request: Request) -> bool:
    """One made by Continue answers for the commands that its parent left, even while it is queued."""
    return request.state is not State.PAUSED and (
        request.parent_id is not None or (request.state is not State.QUEUED and bool(requests.lineage(tx, request)))
    )


def request_stop(tx: Tx, request: Request, by: str) -> None:
    """Stop a request because of message `by`. One of which nothing runs is stopped then and there."""
    if request.halt is Halt.STOP:
        return
    request.halt, request.stopped_by, request.resumed_by = Halt.STOP, by, None
    journal.record(tx, RecordKind.STOP_ASKED, request.id, by=by)
    fork_actions.cancel(tx, request.id)
    if not may_be_running(tx, request):
        requests.move(tx, request, State.STOPPED)
        return
    if request.state is State.INTERRUPTION_UNCONFIRMED:  # that was a pause; the stop gets a try of its own
        requests.move(tx, request, State.RUNNING)
    request.stopping_since = time.time()
    question_actions.void_all(tx, requests.lineage(tx, request)[-1])
    if work := remaining_work.of_request(tx, request.id):
        work_actions.reconsider(tx, work)
    tx.wake(Topic.STOPS)


def request_pause(tx: Tx, seen: Turn, why: Halt, by: str | None = None) -> None:
    """Interrupt a live turn, and keep its request for /resume."""
    if not requests.still_live(tx, seen):
        return
    request = tx.get_one(Request, seen.request_id)
    if request.stopping_since is None:
        request.halt, request.stopped_by, request.stopping_since = why, by, time.time()
        journal.record(tx, RecordKind.PAUSE_ASKED, request.id, why=why, by=by)
        tx.wake(Topic.STOPS)
    elif by and request.halt is not Halt.STOP:  # the last word counts, also over a /resume that is waiting
        request.stopped_by, request.resumed_by = by, None


def stay_paused(tx: Tx, request: Request) -> None:
    """A resumed request could not start. Part of it has run, so it must not be taken for one that never did."""
    request.halt = Halt.PAUSE
    requests.move(tx, request, State.PAUSED)
    notify.tell(tx, request, NoticeKind.PAUSED, why=Halt.PAUSE, request_text=requests.content_of(tx, request).excerpt)


def resume(tx: Tx, request: Request, by: str) -> None:
    """Queue a paused request again. If its interrupt is unconfirmed, only that is tried again for now."""
    if request.state is State.PAUSED:
        request.halt = request.stopped_by = request.resumed_by = None
        journal.record(tx, RecordKind.RESUMED, request.id, by=by)
        requests.move(tx, request, State.QUEUED)
        notify.tell(
            tx, request, NoticeKind.RESUMING, reply_to=by, request_text=requests.content_of(tx, request).excerpt
        )
    else:
        request.resumed_by = by
    tx.wake(Topic.TURNS, Topic.STOPS)


def due_keys(tx: Tx) -> dict[str, float]:
    return {request.id: 0.0 for request in requests.stopping(tx) if _due(tx, request)}


def _due(tx: Tx, request: Request) -> bool:
    if request.halt is Halt.STOP:  # open work is first closed by the planner, which puts the reason on record
        return not remaining_work.of_request(tx, request.id)
    # A stop is tried until it holds. A pause is tried again on /resume, or once its turn has ended after all.
    tried = request.state is State.INTERRUPTION_UNCONFIRMED
    return not tried or bool(request.resumed_by) or not requests.live_turn(tx, request.session_id)


def outstanding(tx: Tx, request_id: str) -> Stop | None:
    request = tx.get_one(Request, request_id)
    if request.stopping_since is None or not _due(tx, request):
        return None
    session = tx.get_one(Session, request.session_id)
    running, converting = requests.live_turn(tx, session.id) is not None, forks.may_be_converting(tx, request_id)
    return Stop(request, session, requests.lineage(tx, request), running, converting)


def takes_over(tx: Tx, request: Request, outcome: Outcome) -> bool:
    """The request's turn has ended. True if an interrupt, and not that outcome, now decides what becomes of it."""
    if request.halt in (None, Halt.STOP):
        return request.halt is Halt.STOP
    if outcome.failure is Failure.INTERRUPTED:  # perhaps long after the pause was given up
        request.stopping_since = request.stopping_since or time.time()
        return True
    asker = request.resumed_by or request.stopped_by
    if asker and request.stopping_since is not None and outcome.status is TurnStatus.COMPLETED:
        notify.tell(tx, request, NoticeKind.PAUSE_TOO_LATE, reply_to=asker)
    _drop_pause(tx, request)
    return False


def doubt(tx: Tx, seen: Stop) -> None:
    """An attempt has run out of time."""
    if not (request := _still(tx, seen)):
        return
    last = requests.lineage(tx, request)[-1]
    asker, request.resumed_by = request.resumed_by or request.stopped_by, None
    if request.halt is not Halt.STOP and last.ended_at is None and questions.awaited(tx, last):
        request.stopping_since = None
        journal.record(tx, RecordKind.PAUSE_LAPSED, request.id)
        kind = NoticeKind.PAUSE_LAPSED
        tx.wake(Topic.QUESTIONS)
    elif request.state is not State.INTERRUPTION_UNCONFIRMED or asker != request.stopped_by:
        requests.move(tx, request, State.INTERRUPTION_UNCONFIRMED)
        kind = NoticeKind.STOP_UNCONFIRMED if request.halt is Halt.STOP else NoticeKind.PAUSE_UNCONFIRMED
    else:
        return
    notify.tell(tx, request, kind, reply_to=asker, request_text=requests.content_of(tx, request).excerpt)


def confirm(tx: Tx, seen: Stop) -> None:
    """Nothing of the request is left running."""
    if not (request := _still(tx, seen)):
        return
    request.stopping_since = None
    if request.halt is Halt.STOP:
        requests.move(tx, request, State.STOPPED)
        assert request.stopped_by
        tell_if_complete(tx, request.session_id, request.stopped_by)
    elif runtimes.get(tx, seen.turns[-1].runtime_id).ended_at is not None:
        _drop_pause(tx, request)
        work_actions.leave(tx, request, seen.turns[-1], None, delay=0)
    else:
        requests.move(tx, request, State.PAUSED)
        if request.resumed_by:
            resume(tx, request, request.resumed_by)
        else:
            excerpt = requests.content_of(tx, request).excerpt
            notify.tell(
                tx, request, NoticeKind.PAUSED, reply_to=request.stopped_by, why=request.halt, request_text=excerpt
            )
    work_actions.replan_chat(tx, seen.session.chat_id)
    tx.wake(Topic.TURNS)


def tell_if_complete(tx: Tx, session_id: int, by: str) -> None:
    """Say "stopped", once, when all that message `by` stopped is confirmed."""
    stopped = requests.stopped_by(tx, session_id, by)
    if stopped and all(request.state is State.STOPPED for request in stopped):
        names = [requests.content_of(tx, request).excerpt for request in stopped]
        turns = [turn for request in stopped for turn in requests.lineage(tx, request)]
        overridden = any(runtimes.get(tx, turn.runtime_id).ending is Ending.OVERRIDDEN for turn in turns)
        session, own = tx.get_one(Session, session_id), {turn.id for turn in turns}
        others = sum(live.turn.id not in own for live in terminals.at(tx, session))
        notify.tell(
            tx, stopped[0], NoticeKind.STOPPED, reply_to=by, requests=names, overridden=overridden, terminals=others
        )


def _still(tx: Tx, seen: Stop) -> Request | None:
    """The request, if it is still being interrupted, for the owner and in the turn that the caller waited on."""
    request = tx.get_one(Request, seen.request.id)

    def binding(request: Request, last: Turn) -> tuple[object, ...]:
        return request.session_id, request.owner, request.halt, last.id, last.runtime_id

    same = binding(request, requests.lineage(tx, request)[-1]) == binding(seen.request, seen.turns[-1])
    return request if same and request.stopping_since is not None else None


def _drop_pause(tx: Tx, request: Request) -> None:
    request.halt = request.stopped_by = request.resumed_by = request.stopping_since = None
    requests.move(tx, request, State.RUNNING)
