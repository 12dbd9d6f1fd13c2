"""Choose what a session does next."""

import time
from dataclasses import dataclass

from storage.db.database import Tx
from storage.queries import questions, remaining_work, requests, sessions, steers
from storage.states import TurnKind, WorkStatus
from storage.tables import Request, Session, Turn, Work
from storage.values import Report, RequestContent


@dataclass(frozen=True)
class Brief:
    """This holds what a prompt needs to know about a request."""

    request_id: str
    content: RequestContent
    report: Report | None
    continues: bool
    corrections: list[str]


@dataclass(frozen=True)
class Slot:
    """This names the turn that a request is to have next."""

    turn_id: str
    kind: TurnKind
    answers: list[tuple[str, str | None]]
    """A resumed turn gets the questions of the request's earlier turns, each with its answer if it had one."""


@dataclass(frozen=True)
class TurnJob:
    """A session follows `turn` if there is one. Otherwise it checks and continues `work`, or else starts `request`."""

    session: Session
    request: Request
    brief: Brief
    slot: Slot
    pending: list[Brief]
    turn: Turn | None = None
    work: Work | None = None


def next_job(tx: Tx, session_id: int) -> TurnJob | None:
    session, work = tx.get_one(Session, session_id), None
    if turn := requests.live_turn(tx, session_id):
        request, slot = tx.get_one(Request, turn.request_id), Slot(turn.id, turn.kind, [])
    elif sessions.stopping(tx, session) or session_id in sessions.barred(tx):
        return None
    elif queued := requests.next_queued(tx, session_id):
        if queued.not_before > time.time():
            return None
        request, slot = queued, slot_for(tx, queued)
    elif work := next((it for it in remaining_work.of_session(tx, session_id) if it.status is WorkStatus.READY), None):
        request, slot = tx.get_one(Request, work.request_id), continuation_slot(work.request_id)
    else:
        return None
    return TurnJob(session, request, _brief(tx, request), slot, _pending(tx, session_id), turn, work)


def slot_for(tx: Tx, request: Request) -> Slot:
    """Name the next turn of a queued request."""
    earlier = requests.turns_of(tx, request.id)
    number = sum(turn.kind is not TurnKind.WORK for turn in earlier)
    turn_id = f"{request.id}/resume-{number}" if earlier else request.id
    if requests.content_of(tx, request).compact:
        return Slot(turn_id, TurnKind.COMPACT, [])
    return Slot(turn_id, TurnKind.RESUME if earlier else TurnKind.FIRST, questions.kept_answers(tx, earlier))


def _brief(tx: Tx, request: Request) -> Brief:
    """A request goes on with its own work if it has any. A request made by Continue goes on with its parent's."""
    work = tx.get(Work, request.id) or remaining_work.handed_to(tx, request)
    report = remaining_work.report_of(tx, work) if work else None
    return Brief(request.id, requests.content_of(tx, request), report, bool(work), steers.taken(tx, request))


def _pending(tx: Tx, session_id: int) -> list[Brief]:
    return [
        _brief(tx, tx.get_one(Request, it.request_id))
        for it in remaining_work.of_session(tx, session_id)
        if not it.withdrawn
    ]


def pending_in_thread(tx: Tx, thread_id: str) -> list[Brief]:
    """Return the open work that a turn on this thread may withdraw."""
    session = sessions.with_thread(tx, thread_id)
    return _pending(tx, session.id) if session else []


def continuation_slot(request_id: str) -> Slot:
    return Slot(f"{request_id}/work-1", TurnKind.WORK, [])
