"""These transactions ask for a stop or a pause, and confirm it. They follow the table in `phases`."""

from dataclasses import dataclass

from core.continuation import actions as work_actions
from core.continuation import card
from core.forks import actions as fork_actions
from core.questions import actions as question_actions
from core.replies import notify
from core.stops import phases
from core.stops.phases import Event, InterruptPhase, phase_of
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.queries import forks, goals, questions, remaining_work, requests, runtimes, terminals
from storage.states import Ending, Failure, Halt, NoticeKind, State, TurnStatus
from storage.tables import Request, Session, Turn
from storage.values import Outcome


@dataclass(frozen=True)
class Stop:
    """This describes an interrupt that is not confirmed yet."""

    request: Request
    session: Session
    turns: list[Turn]
    session_running: bool
    converting: bool
    checking: bool


def may_be_running(tx: Tx, request: Request) -> bool:
    """A request made by Continue is responsible for the commands that its parent left, even while it is queued."""
    return request.state is not State.PAUSED and (
        request.parent_id is not None or (request.state is not State.QUEUED and bool(requests.lineage(tx, request)))
    )


def request_stop(tx: Tx, request: Request, by: str) -> None:
    """Stop a request because of the message `by`. If nothing of it can be running, it is stopped at once."""
    if phase_of(request) in phases.STOP_PHASES:
        return
    journal.record(tx, RecordKind.STOP_ASKED, request.id, by=by)
    fork_actions.cancel(tx, request.id)
    if not may_be_running(tx, request):
        phases.apply(tx, request, Event.STOP_ASKED_WHILE_IDLE, by=by)
        tx.wake(Topic.PROVIDER)
        return
    phases.apply(tx, request, Event.STOP_ASKED, by=by)
    question_actions.void_all(tx, requests.lineage(tx, request)[-1])
    if work := remaining_work.of_request(tx, request.id):
        work_actions.reconsider(tx, work)
    tx.wake(Topic.STOPS)


def request_pause(tx: Tx, seen: Turn, why: Halt, by: str | None = None) -> None:
    """Interrupt a live turn, and keep its request for /resume. A request that is being stopped is left as it is."""
    if not requests.still_live(tx, seen):
        return
    request = tx.get_one(Request, seen.request_id)
    if phases.allows(request, Event.PAUSE_ASKED):
        phases.apply(tx, request, Event.PAUSE_ASKED, by=by, why=why)
        journal.record(tx, RecordKind.PAUSE_ASKED, request.id, why=why, by=by)
        tx.wake(Topic.STOPS)
    elif by and phases.allows(request, Event.PAUSE_ASKED_AGAIN):
        phases.apply(tx, request, Event.PAUSE_ASKED_AGAIN, by=by)


def stay_paused(tx: Tx, request: Request) -> None:
    """Pause a resumed request that could not start. Part of it has run, so it must not fail as if nothing had."""
    phases.apply(tx, request, Event.RESUME_FAILED)
    notify_paused(tx, request)


def resume(tx: Tx, request: Request, by: str) -> None:
    """Queue a paused request again. If its pause is not confirmed, only the interrupt is retried for now."""
    if paused := phase_of(request) is InterruptPhase.PAUSED:
        journal.record(tx, RecordKind.RESUMED, request.id, by=by)
    phases.apply(tx, request, Event.RESUME_ASKED, by=by)
    if paused:
        notify.tell(tx, request, notice_types.Resuming(requests.content_of(tx, request).excerpt), reply_to=by)
    tx.wake(Topic.TURNS, Topic.STOPS)


def due_keys(tx: Tx) -> dict[str, float]:
    return {request.id: 0.0 for request in requests.stopping(tx) if _is_due(tx, request)}


def _is_due(tx: Tx, request: Request) -> bool:
    match phase_of(request):
        case InterruptPhase.STOPPING | InterruptPhase.STOP_UNCONFIRMED:
            # The planner closes any open work first, which puts the reason on record.
            return not remaining_work.of_request(tx, request.id)
        case InterruptPhase.PAUSE_UNCONFIRMED:
            return bool(request.resumed_by) or not requests.live_turn(tx, request.session_id)
        case phase:
            return phase is InterruptPhase.PAUSING


def outstanding(tx: Tx, request_id: str) -> Stop | None:
    request = tx.get_one(Request, request_id)
    if not _is_due(tx, request):
        return None
    session = tx.get_one(Session, request.session_id)
    running, converting = requests.live_turn(tx, session.id) is not None, forks.may_be_converting(tx, request_id)
    checking = bool((goal := goals.open_of(tx, request_id)) and goal.checking)
    return Stop(request, session, requests.lineage(tx, request), running, converting, checking)


def apply_turn_end(tx: Tx, request: Request, turn: Turn, outcome: Outcome) -> bool:
    """Apply the end of a turn to its request's stop or pause. Return True if that interrupt overrides the outcome."""
    phase = phase_of(request)
    if phase is InterruptPhase.NONE or phase in phases.STOP_PHASES:
        return phase in phases.STOP_PHASES
    # An interrupt may take effect long after the pause has lapsed. A turn that the provider has failed would go on.
    would_go_on = (turn.refused or turn.cut_off) and phase in phases.AWAITING_CONFIRMATION
    if outcome.failure is Failure.INTERRUPTED or would_go_on:
        phases.apply(tx, request, Event.TURN_INTERRUPTED)
        return True
    asker = request.resumed_by or request.stopped_by
    if asker and phase in phases.AWAITING_CONFIRMATION and outcome.status is TurnStatus.COMPLETED:
        notify.tell(tx, request, NoticeKind.PAUSE_TOO_LATE, reply_to=asker)
    phases.apply(tx, request, Event.TURN_FINISHED)
    return False


def doubt(tx: Tx, seen: Stop) -> None:
    """Store that an attempt has timed out. The chat is notified after the first attempt, and after each /resume."""
    if not (request := _still(tx, seen)):
        return
    phase, last = phase_of(request), requests.lineage(tx, request)[-1]
    asker, excerpt = request.resumed_by or request.stopped_by, requests.content_of(tx, request).excerpt
    if phase is InterruptPhase.PAUSING and last.ended_at is None and questions.awaited(tx, last):
        phases.apply(tx, request, Event.TIMED_OUT_AT_QUESTION)
        journal.record(tx, RecordKind.PAUSE_LAPSED, request.id)
        notify.tell(tx, request, notice_types.PauseLapsed(excerpt), reply_to=asker)
        tx.wake(Topic.QUESTIONS)
        return
    phases.apply(tx, request, Event.TIMED_OUT)
    if phase_of(request) is not phase or asker != request.stopped_by:
        unconfirmed = notice_types.StopUnconfirmed if phase in phases.STOP_PHASES else notice_types.PauseUnconfirmed
        notify.tell(tx, request, unconfirmed(excerpt), reply_to=asker)


def confirm(tx: Tx, seen: Stop) -> None:
    """Store that nothing of the request is left running."""
    if not (request := _still(tx, seen)):
        return
    if phase_of(request) in phases.STOP_PHASES:
        phases.apply(tx, request, Event.CONFIRMED)
        assert request.stopped_by
        tell_if_complete(tx, request.session_id, request.stopped_by)
    elif runtimes.get(tx, seen.turns[-1].runtime_id).ended_at is not None:
        phases.apply(tx, request, Event.RUNTIME_LOST)
        work_actions.leave(tx, request, seen.turns[-1], None, delay=0)
    else:
        phases.apply(tx, request, Event.CONFIRMED)
        if request.resumed_by:
            resume(tx, request, request.resumed_by)
        else:
            notify_paused(tx, request)
    work_actions.replan_chat(tx, seen.session.chat_id)
    tx.wake(Topic.TURNS)


def notify_paused(tx: Tx, request: Request) -> None:
    assert request.halt
    paused = notice_types.Paused(request.halt, requests.content_of(tx, request).excerpt)
    notify.tell(tx, request, paused, reply_to=request.stopped_by)


def tell_if_complete(tx: Tx, session_id: int, by: str) -> None:
    """Say "stopped" once every request that the message `by` stopped is confirmed."""
    stopped = requests.stopped_by(tx, session_id, by)
    if stopped and all(request.state is State.STOPPED for request in stopped):
        names = [requests.content_of(tx, request).excerpt for request in stopped]
        turns = [turn for request in stopped for turn in requests.lineage(tx, request)]
        overridden = any(runtimes.get(tx, turn.runtime_id).ending is Ending.OVERRIDDEN for turn in turns)
        session, own = tx.get_one(Session, session_id), {turn.id for turn in turns}
        others = sum(live.turn.id not in own or bool(live.terminal.kept_by) for live in terminals.at(tx, session))
        told = notice_types.Stopped(names, overridden, terminals=others, dismissed=card.was_dismissed(tx, stopped[0]))
        notify.tell(tx, stopped[0], told, reply_to=by)


def _still(tx: Tx, seen: Stop) -> Request | None:
    """Return the request if it is still being interrupted, for the owner and in the turn that the caller saw."""
    request = tx.get_one(Request, seen.request.id)

    def binding(request: Request, last: Turn) -> tuple[object, ...]:
        return request.session_id, request.owner, request.halt, last.id, last.runtime_id

    same = binding(request, requests.lineage(tx, request)[-1]) == binding(seen.request, seen.turns[-1])
    return request if same and phase_of(request) in phases.AWAITING_CONFIRMATION else None
