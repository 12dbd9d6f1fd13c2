"""Choose what a session does next."""

import time
from dataclasses import dataclass

from storage.db.database import Tx
from storage.queries import asks, goals, people, questions, remaining_work, requests, schedule, sessions, steers
from storage.queries import turns as turn_queries
from storage.states import TurnKind, WorkStatus
from storage.tables import Goal, Request, Session, Turn, Work
from storage.values import Report, RequestContent

RETRY = "/retry-"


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
    """A session follows `turn`, runs the check after `checked`, continues `work`, or else starts `request`."""

    session: Session
    request: Request
    brief: Brief
    slot: Slot
    pending: list[Brief]
    turn: Turn | None = None
    work: Work | None = None
    checked: Turn | None = None
    goal: Goal | None = None
    cancelled: tuple[str, ...] = ()
    """The thread still holds these messages, which got no answer, and which must not be acted on."""
    owner_name: str | None = None


def next_job(tx: Tx, session_id: int) -> TurnJob | None:
    session, turn, work = tx.get_one(Session, session_id), requests.live_turn(tx, session_id), None
    checked = None if turn else goals.turn_being_checked(tx, session_id)
    if last := turn or checked:
        request, slot = tx.get_one(Request, last.request_id), Slot(last.id, last.kind, [])
    elif sessions.stopping(tx, session) or session_id in sessions.barred(tx):
        return None
    elif isinstance(waiting := first_in_line(tx, session_id), Work):
        work, request = waiting, tx.get_one(Request, waiting.request_id)
        slot = continuation_slot(tx, request.id)
    elif waiting and waiting.not_before <= time.time():
        request, slot = waiting, slot_for(tx, waiting)
    else:
        return None
    brief, pending = _brief(tx, request), _pending(tx, session_id)
    cancelled = tuple(requests.content_of(tx, it).excerpt for it in turn_queries.unanswered_and_ended(tx, session_id))
    goal, name = tx.get(Goal, request.id), people.name_of(tx, request.owner)
    return TurnJob(session, request, brief, slot, pending, turn, work, checked, goal, cancelled, name)


def first_in_line(tx: Tx, session_id: int) -> Request | Work | None:
    """People's requests go before continuations, except for work that was running when the provider failed.

    An /ask goes before all that waits for the folder.
    """
    if (ask := asks.first_queued(tx, session_id)) and schedule.folder_is_taken(tx, session_id):
        return ask
    ready = [work for work in remaining_work.of_session(tx, session_id) if work.status is WorkStatus.READY]
    kept = next((work for work in ready if work.keeps_place), None)
    return kept or requests.next_queued(tx, session_id) or next(iter(ready), None)


def slot_for(tx: Tx, request: Request) -> Slot:
    """Name the next turn of a queued request."""
    turns = requests.turns_of(tx, request.id)
    earlier = [turn for turn in turns if not turn.refused]
    number = sum(not turn.kind.automatic for turn in earlier)
    turn_id = _unused(f"{request.id}/resume-{number}" if earlier else request.id, turns)
    if requests.content_of(tx, request).compact:
        return Slot(turn_id, TurnKind.COMPACT, [])
    return Slot(turn_id, TurnKind.RESUME if earlier else TurnKind.FIRST, questions.kept_answers(tx, earlier))


def continuation_slot(tx: Tx, request_id: str) -> Slot:
    turns = requests.turns_of(tx, request_id)
    number = 1 + sum(turn.kind.automatic and not turn.refused for turn in turns)
    return Slot(_unused(f"{request_id}/work-{number}", turns), TurnKind.WORK if number == 1 else TurnKind.ROUND, [])


def _unused(turn_id: str, turns: list[Turn]) -> str:
    """A turn that takes the place of a refused one has the same id, with the number of the retry after it."""
    retries = sum(turn.refused and turn.id.partition(RETRY)[0] == turn_id for turn in turns)
    return f"{turn_id}{RETRY}{retries}" if retries else turn_id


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
