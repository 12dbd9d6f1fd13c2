"""What the end of a turn means for its request, if that is not being stopped or paused."""

from config.settings import Settings
from core.continuation import actions as work_actions
from core.forks import actions as fork_actions
from core.goals import actions as goal_actions
from core.goals.budget import Budget
from core.provider import outage
from core.replies import notify
from storage import notice_types
from storage.db.database import Tx
from storage.queries import requests, traces
from storage.states import Failure, State, TurnStatus, WorkCause
from storage.tables import Request, Session, Turn
from storage.values import Outcome


def tell_of_failure(tx: Tx, request: Request, turn: Turn, outcome: Outcome, spent: Budget) -> None:
    """A turn that goes on once the provider is back has the wait's card instead."""
    if outcome.failure and not turn.refused and (not turn.cut_off or spent.spent):
        changed = traces.files_changed(tx, [turn])
        failure = notice_types.Failure(outcome.failure, outcome.detail, outcome.ran, outcome.unknown, changed)
        notify.tell(tx, request, failure, turn_id=turn.id)


def note_provider(tx: Tx, turn: Turn, outcome: Outcome) -> None:
    if outcome.failure and (turn.refused or turn.cut_off):
        outage.note_failure(tx, turn, outcome.failure, outcome.resets_at)
    elif outcome.status is TurnStatus.COMPLETED:
        outage.note_answer(tx, turn)


def conclude(tx: Tx, request: Request, turn: Turn, outcome: Outcome, spent: Budget, settings: Settings | None) -> None:
    report, failure = outcome.report, outcome.failure
    purpose = requests.content_of(tx, request).purpose
    if turn.refused and turn.kind.automatic:
        work_actions.reopen(tx, request)
    elif turn.refused:
        requests.move(tx, request, State.QUEUED)
    elif turn.cut_off:
        work_actions.leave(tx, request, turn, report, 0, WorkCause.CUT_OFF)
    elif report or failure is Failure.RUNTIME_LOST:
        # The delay is a person's time to say stop. Work that is sure to hold is planned at once instead.
        hopeful = report and report.effects_settled and not report.blocked_on
        hopeful = hopeful and not failure and request.id not in outcome.withdrawn and spent.may_go_on
        delay = settings.continuation.delay_seconds if settings and hopeful else 0
        work_actions.leave(tx, request, turn, report, delay)
    elif failure and spent.rounds_used:
        work_actions.leave(tx, request, turn, None, 0, WorkCause.FAILED)
    elif failure:
        requests.move(tx, request, State.FAILED)
        work_actions.hand_back(tx, request)
    elif spent.goal and _has_check(tx, turn, settings):
        goal_actions.order_check(tx, spent.goal, request, turn)
    elif outcome.open_steps:
        work_actions.leave_open_steps(tx, request, turn, outcome.open_steps)
    elif purpose.proposes and outcome.answer:
        fork_actions.order(tx, request, purpose, turn.native_id, turn.model, turn.effort)


def _has_check(tx: Tx, turn: Turn, settings: Settings | None) -> bool:
    project = settings.projects.get(tx.get_one(Session, turn.session_id).project) if settings else None
    return bool(project and project.check)
