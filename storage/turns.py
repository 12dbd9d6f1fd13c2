"""A turn's life: its intent, its start and its end, each committed before the next step is taken."""

import time
from dataclasses import asdict, dataclass

import sqlalchemy as sa
from sqlmodel import col, select

from storage import journal, notices, requests, sessions, work
from storage.database import Topic, Tx
from storage.states import Failure, NoticeKind, State, TurnKind, TurnStatus, WorkStatus
from storage.tables import Request, Session, Turn, Work
from storage.values import Ask, Launch, Outcome, Prompt, Report, Ruling


@dataclass(frozen=True)
class Job:
    """What a session does next: follow `turn`, or check and continue `work`, or else start `request`."""

    session: Session
    request: Request
    turn: Turn | None = None
    work: Work | None = None


@dataclass(frozen=True)
class Brief:
    """A request as a prompt needs it."""

    request_id: str
    ask: Ask
    report: Report | None
    continues: bool


def agenda(tx: Tx) -> dict[int, float]:
    """The sessions that have a job: those with a live turn, then the others by how long they have waited."""
    live = select(Turn.session_id).where(requests.LIVE)
    queued = select(Request.session_id).where(requests.QUEUED).order_by(col(Request.entry_id))
    ready = select(Work.session_id).where(Work.status == WorkStatus.READY).order_by(col(Work.reported_at))
    places = select(Session.chat_id, Session.topic).join(Request).where(requests.STOPPING)
    blocked = set(tx.exec(select(Session.id).where(sa.tuple_(col(Session.chat_id), col(Session.topic)).in_(places))))
    waiting = [session_id for session_id in (*tx.exec(queued), *tx.exec(ready)) if session_id not in blocked]
    return dict.fromkeys((*tx.exec(live), *waiting), 0.0)


def next_job(tx: Tx, session_id: int) -> Job | None:
    session = tx.get_one(Session, session_id)
    if turn := requests.live_turn(tx, session_id):
        return Job(session, tx.get_one(Request, turn.request_id), turn=turn)
    if sessions.stopping(tx, session):
        return None
    if queued := requests.queued(tx, session_id):
        return Job(session, queued[0])
    ready = (left for left in work.of_session(tx, session_id) if left.status is WorkStatus.READY)
    return next((Job(session, tx.get_one(Request, left.request_id), work=left) for left in ready), None)


def brief(tx: Tx, request: Request) -> Brief:
    """A request that has work of its own goes on with that; one made by Continue, with its parent's."""
    left = tx.get(Work, request.id) or (tx.get(Work, request.parent_id) if request.parent_id else None)
    return Brief(request.id, requests.ask_of(tx, request), work.report_of(tx, left) if left else None, bool(left))


def pending_in_thread(tx: Tx, thread_id: str) -> list[Brief]:
    """The open work that a turn on this thread may withdraw."""
    pending = select(Request).join(Work).join(Session, col(Session.id) == Work.session_id)
    pending = pending.where(Session.thread_id == thread_id, work.OPEN, ~col(Work.withdrawn))
    return [brief(tx, request) for request in tx.exec(pending.order_by(col(Work.reported_at))).all()]


def running_in_thread(tx: Tx, thread_id: str) -> str | None:
    return tx.exec(select(Turn.request_id).where(Turn.thread_id == thread_id, requests.LIVE)).first()


def prompt_of(tx: Tx, turn: Turn) -> Prompt:
    return Prompt(**journal.content(tx, turn.prompt_id))


def begin(tx: Tx, request_id: str, launch: Launch, prompt: Prompt) -> Turn | None:
    """Commit the intent to run a request. None if it was stopped meanwhile, or a stop is unconfirmed."""
    request = tx.lock(Request, request_id)
    if request.state is not State.QUEUED or sessions.stopping(tx, tx.get_one(Session, request.session_id)):
        return None
    return _insert(tx, request, TurnKind.FIRST, launch, prompt)


def continuation_id(request_id: str) -> str:
    return f"{request_id}/work-1"


def dispatch(tx: Tx, seen: Work, ruling: Ruling, launch: Launch, prompt: Prompt) -> Turn | None:
    """Commit the intent to continue. None if anything has happened since the last check began."""
    if not (left := work.claim(tx, seen)):
        return None
    if sessions.busy(tx, tx.get_one(Session, left.session_id)):
        work.nudge_session(tx, left.session_id)
        return None
    request = tx.lock(Request, left.request_id)
    work.store(tx, request.id, ruling)
    work.close(tx, request, left, "continued")
    work.nudge_session(tx, left.session_id)
    return _insert(tx, request, TurnKind.WORK, launch, prompt)


def _insert(tx: Tx, request: Request, kind: TurnKind, launch: Launch, prompt: Prompt) -> Turn:
    turn_id = continuation_id(request.id) if kind is TurnKind.WORK else request.id
    last = tx.exec(select(sa.func.max(Turn.number)).where(Turn.session_id == request.session_id)).one()
    turn = Turn(
        id=turn_id,
        request_id=request.id,
        session_id=request.session_id,
        number=(last or 0) + 1,
        kind=kind,
        prompt_id=journal.keep(tx, "turn_intended", request.id, prompt, turn=turn_id, runtime=launch.runtime_id),
        **asdict(launch),
    )
    requests.move(tx, request, State.RUNNING)
    return tx.insert(turn)


def _still(tx: Tx, seen: Turn) -> Turn | None:
    """The turn, if it is still live and on the runtime that the caller was waiting on."""
    turn = tx.lock(Turn, seen.id)
    return turn if turn.ended_at is None and turn.runtime_id == seen.runtime_id else None


def resend(tx: Tx, seen: Turn, launch: Launch) -> Turn | None:
    """Renew the intent for a turn that is proven never to have arrived. None if it is being stopped."""
    turn = _still(tx, seen)
    if not turn or tx.get_one(Request, turn.request_id).stopping_since is not None:
        return None
    turn.sqlmodel_update(asdict(launch))
    journal.record(tx, "turn_resent", turn.request_id, turn=turn.id, runtime=launch.runtime_id)
    return turn


def started(tx: Tx, seen: Turn, native_id: str) -> Turn:
    if not (turn := _still(tx, seen)):
        return seen
    turn.native_id, turn.status = native_id, TurnStatus.RUNNING
    journal.record(tx, "turn_started", turn.request_id, turn=turn.id, thread=turn.thread_id, native=native_id)
    return turn


def finish(tx: Tx, seen: Turn, outcome: Outcome, delay: float) -> None:
    """Store a turn's end, with the answer to send and the work that it leaves."""
    if not (turn := _still(tx, seen)):
        return
    request = tx.lock(Request, turn.request_id)
    turn.status, turn.head_after, turn.ended_at = outcome.status, outcome.head, time.time()
    journal.record(tx, "turn_ended", request.id, turn=turn.id, status=outcome.status, failure=outcome.failure)
    if outcome.answer is not None:
        notices.tell(tx, request, NoticeKind.ANSWER, turn_id=turn.id, text=outcome.answer)
    if request.stopping_since is None:
        _conclude(tx, request, turn, outcome, delay)
    for request_id in outcome.withdrawn:
        work.withdraw(tx, request_id, by=turn)
    work.nudge_session(tx, turn.session_id)
    tx.wake(Topic.TURNS, Topic.STOPS)


def _conclude(tx: Tx, request: Request, turn: Turn, outcome: Outcome, delay: float) -> None:
    report, failure = outcome.report, outcome.failure
    if failure:
        notices.tell(tx, request, NoticeKind.FAILURE, turn_id=turn.id, cause=failure, detail=outcome.detail)
    if report or failure is Failure.RUNTIME_LOST or (failure and turn.kind is TurnKind.WORK):
        # The delay is a person's time to say stop. Work that is sure to hold is told at once instead.
        hopeful = report and report.effects_settled and not report.blocked_on
        hopeful = hopeful and not failure and turn.kind is TurnKind.FIRST and request.id not in outcome.withdrawn
        work.leave(tx, request, turn, report, delay if hopeful else 0)
    elif failure:
        requests.move(tx, request, State.FAILED)


def fail_to_start(tx: Tx, request_id: str, cause: Failure, detail: str) -> None:
    request = tx.lock(Request, request_id)
    if request.state is State.QUEUED:
        requests.move(tx, request, State.FAILED)
        notices.tell(tx, request, NoticeKind.FAILURE, cause=cause, detail=detail)
        work.nudge_session(tx, request.session_id)
