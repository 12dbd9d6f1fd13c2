"""What a finished turn means for its request: the answer, the report, and why it failed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from core.agents.types import CallKind, CallStatus, TurnView
from core.turns import tools
from storage.states import Failure, TurnStatus
from storage.values import Outcome, WitnessedCall


def of(turn: TurnView | None, request_id: str, runtime_lost: bool, running: Sequence[str]) -> Outcome:
    """`running` are the calls that the agent listed as still running when the turn had ended."""
    if not turn:
        return Outcome(TurnStatus.INTERRUPTED, failure=Failure.RUNTIME_LOST)
    report, withdrawn = tools.calls_in(turn, request_id)
    inputs = tuple(filter(None, turn.input_ids))
    items = tuple((call.id, call.native_status, call.exit_code) for call in turn.calls if call.native_status)
    ended = partial(Outcome, report=report, withdrawn=withdrawn, inputs=inputs, items=items)
    if turn.status is TurnStatus.COMPLETED:
        return ended(TurnStatus.COMPLETED, turn.answer, outlasting=(*running, *turn.outlasted_by))
    status = TurnStatus.FAILED if turn.failure else TurnStatus.INTERRUPTED
    failure = turn.failure or (Failure.RUNTIME_LOST if runtime_lost else Failure.INTERRUPTED)
    return ended(
        status,
        turn.answer or None,
        failure=failure,
        detail=turn.detail,
        outlasting=tuple(running),
        resets_at=turn.resets_at,
    )


def open_steps(witnessed: Sequence[WitnessedCall], kind_of: Callable[[str], CallKind]) -> tuple[str, ...]:
    """Return the open steps of the last plan that the agent has accepted."""
    plans = [call for call in witnessed if call.returned and kind_of(call.tool) is CallKind.PLAN]
    return tuple(plans[-1].command.splitlines()) if plans else ()


def without_history(native_id: str | None, announced: TurnView | None, running: Sequence[str]) -> Outcome:
    """The agent has no record of the turn, so any report is lost. The announcement of its end may hold the answer."""
    answer = announced.answer if announced and announced.native_id == native_id else None
    return Outcome(TurnStatus.FAILED, answer or None, failure=Failure.HISTORY_LOST, outlasting=tuple(running))


def with_effects(
    lost: Outcome, turn: TurnView | None, witnessed: Sequence[WitnessedCall], kind_of: Callable[[str], CallKind]
) -> Outcome:
    """Add what a turn had run when its runtime was lost. Only the witness knows what it had merely begun."""
    ended = {call.id for call in turn.calls if call.status is not CallStatus.TERMINATED} if turn else set()
    effects = [call for call in witnessed if kind_of(call.tool).has_effect]
    begun = [call for call in effects if not call.returned and call.id not in ended]
    if lost.failure is not Failure.RUNTIME_LOST:  # The turn had ended, so these were its background commands.
        commands = (call.id for call in begun if kind_of(call.tool) is CallKind.COMMAND)
        return replace(lost, outlasting=(*lost.outlasting, *commands))
    return replace(
        lost,
        ran=tuple(call.command or call.tool for call in effects if call not in begun),
        unknown=tuple(call.command or call.tool for call in begun),
    )
