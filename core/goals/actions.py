"""These transactions begin a goal, keep its card up to date, and store the result of its check."""

from collections.abc import Sequence

from config.settings import Continuation
from core.continuation import actions as work_actions
from core.continuation import card
from core.goals import budget
from core.requests import completion
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.notice_types import GoalEnding, WorkStage
from storage.queries import goals, notices, requests
from storage.states import NoticeKind, State, WorkCause
from storage.tables import Goal, Request, Turn
from storage.values import CheckResult, FailedCheck

_ENDINGS: dict[State, GoalEnding] = {
    State.DONE: "done",
    State.UNVERIFIED: "done",
    State.FAILED: "failed",
    State.STOPPED: "stopped",
}
_STAGES: dict[State, WorkStage] = {State.QUEUED: "ready", State.PAUSED: "paused"}


def begin(tx: Tx, request: Request, limits: Continuation) -> None:
    """The limits are those of the moment, so that a later change of the config cannot widen the owner's leave."""
    terms = {"allowed_by": request.owner, "rounds": limits.goal_rounds, "tokens": limits.goal_tokens}
    tx.insert(Goal.model_validate({"request_id": request.id, "session_id": request.session_id, **terms}))
    journal.record(tx, RecordKind.GOAL_ALLOWED, request.id, **terms)


def follow_request(tx: Tx, request_id: str) -> None:
    """Bring a goal up to date with the state of its request. One that never began needs no summary."""
    if not (goal := goals.open_of(tx, request_id)):
        return
    request = tx.get_one(Request, request_id)
    goal.seen_state = request.state
    if ending := _ENDINGS.get(request.state):
        budget.end(tx, goal, ending, tell=notices.any_about(tx, request_id, NoticeKind.WORK))
        card.show(tx, request, card.content(tx, request, "ended"), only_update=True)
    elif stage := _STAGES.get(request.state):
        card.show(tx, request, card.content(tx, request, stage), only_update=True)


def order_check(tx: Tx, goal: Goal, request: Request, turn: Turn) -> None:
    goal.checking = turn.id
    card.show(tx, request, card.content(tx, request, "checking"))


def finish_check(tx: Tx, seen: Turn, result: CheckResult | None, open_steps: Sequence[str], delay: float) -> None:
    """A failing check is the remaining work. `result` is None if the check was cancelled, or is no longer set."""
    if not (goal := _end_check(tx, seen)):
        return
    request = tx.get_one(Request, seen.request_id)
    if result:
        goal.check_passed = result.passed
        journal.keep(tx, RecordKind.CHECKED, request.id, result, turn=seen.id, exit_code=result.exit_code)
    if requests.is_halted(tx, request.id):
        return
    if result and not result.passed:
        delay = delay if budget.of(tx, request.id).may_go_on else 0
        work_actions.leave(tx, request, seen, FailedCheck.of(result), delay, WorkCause.CHECK)
    elif open_steps:
        work_actions.leave_open_steps(tx, request, seen, open_steps)
    else:
        completion.end_if_answered(tx, request)


def refuse_check(tx: Tx, seen: Turn) -> None:
    """The owner may no longer use the project. The planner closes the work for that reason."""
    if _end_check(tx, seen) and not requests.is_halted(tx, seen.request_id):
        work_actions.leave(tx, tx.get_one(Request, seen.request_id), seen, None, 0, WorkCause.FAILED)


def _end_check(tx: Tx, seen: Turn) -> Goal | None:
    if not (goal := goals.open_of(tx, seen.request_id)) or goal.checking != seen.id:
        return None
    goal.checking = None
    work_actions.replan_session(tx, seen.session_id)
    tx.wake(Topic.TURNS, Topic.STOPS)
    return goal
