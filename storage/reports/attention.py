"""These queries find all that waits for a person now, in every chat."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto

from sqlmodel import col, select

from storage.db.database import Tx
from storage.queries import access, forks, questions, remaining_work, runtimes
from storage.reports.filters import Condition
from storage.states import Halt, Reason, State, WorkStatus
from storage.tables import AccessRequest, Fork, Question, Request, Runtime, Turn, Work


class Need(StrEnum):
    """This says what a person is needed for. Those that hold up the most come first."""

    RUNTIME = auto()
    APPROVAL = auto()
    QUESTION = auto()
    STOP = auto()
    PAUSE = auto()
    CLEAN_UP = auto()
    ACCESS = auto()
    BACKGROUND = auto()
    HOLD = auto()
    RESUME = auto()


@dataclass(frozen=True)
class Waiting:
    need: Need
    since: float
    request: Request | None = None
    row: Question | Work | AccessRequest | Runtime | None = None


def everything(tx: Tx) -> list[Waiting]:
    """Return the most urgent kinds first, and the newest first within a kind."""
    found = [*_of_requests(tx, ()), *_of_admins(tx)]
    return sorted(found, key=lambda it: ([*Need].index(it.need), -it.since))


def of_request(tx: Tx, request_id: str) -> list[Waiting]:
    return list(_of_requests(tx, (col(Request.id) == request_id,)))


def _of_requests(tx: Tx, which: tuple[Condition, ...]) -> Iterator[Waiting]:
    asked = select(Question, Request).join_from(Question, Turn).join_from(Turn, Request)
    for question, request in tx.all(asked.where(questions.OPEN, *which)):
        yield Waiting(Need.APPROVAL if question.kind.approval else Need.QUESTION, question.asked_at, request, question)
    for request in tx.all(select(Request).where(Request.state == State.INTERRUPTION_UNCONFIRMED, *which)):
        need = Need.STOP if request.halt is Halt.STOP else Need.PAUSE
        yield Waiting(need, request.stopping_since or request.created_at, request)
    for request in tx.all(select(Request).where(Request.state == State.PAUSED, *which)):
        last_turn = select(Turn.ended_at).where(Turn.request_id == request.id).order_by(col(Turn.number).desc())
        yield Waiting(Need.RESUME, tx.first(last_turn) or request.created_at, request)
    owed = select(Fork.at, Request).join(Request, col(Request.id) == Fork.request_id)
    for at, request in tx.all(owed.where(forks.OPEN, Fork.failures > 0, *which)):
        yield Waiting(Need.CLEAN_UP, at, request)
    # A command in the background may never end by itself.
    stuck = (col(Work.status) == WorkStatus.HELD) | (col(Work.reason) == Reason.EFFECT_RUNNING)
    for work, request in tx.all(select(Work, Request).join(Request).where(remaining_work.OPEN, stuck, *which)):
        if request.halt is not Halt.STOP:
            need = Need.HOLD if work.status is WorkStatus.HELD else Need.BACKGROUND
            yield Waiting(need, work.reason_since or work.reported_at, request, work)


def _of_admins(tx: Tx) -> Iterator[Waiting]:
    yield from (Waiting(Need.ACCESS, it.asked_at, row=it) for it in access.undecided_requests(tx))
    yield from (Waiting(Need.RUNTIME, it.started_at, row=it) for it in runtimes.not_ended(tx) if it.diagnostic)
