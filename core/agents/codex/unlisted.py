"""Explaining the calls that the witness saw, and that Codex left out of its history."""

from collections import Counter
from collections.abc import Collection, Sequence

from core.agents.codex.hooks import NO_EFFECT, PATCH, SHELL
from core.agents.codex.rollout import Refusal
from core.agents.types import TurnView
from storage.values import WitnessedCall


def explain(
    witnessed: Sequence[WitnessedCall], turns: Sequence[TurnView], running: Collection[str], refusals: Sequence[Refusal]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the ids of the calls that failed, and of those that never ran. Any other call stays unexplained.

    Codex makes no item of a command that fails at once in a way that looks like a denial by the sandbox.
    """
    listed, turn_ids = {*running, *(call.id for turn in turns for call in turn.calls)}, {it.native_id for it in turns}
    unlisted = [call for call in witnessed if call.id not in listed and call.tool not in NO_EFFECT]
    failed = {call.id: None for call in unlisted if call.tool == SHELL and call.returned and call.turn_id in turn_ids}
    return tuple(failed), _refused([call for call in unlisted if call.id not in failed], refusals)


def _refused(calls: Sequence[WitnessedCall], refusals: Sequence[Refusal]) -> tuple[str, ...]:
    named = {refusal.call_id for refusal in refusals}
    # A script's error names no call. But each refusal belongs to one call that never returned, so when a
    # turn has as many refusals of a kind as such calls, every one of those calls was refused.
    in_scripts = Counter((it.turn_id, PATCH if it.patch else SHELL) for it in refusals if it.call_id is None)
    alike = Counter(_group(call) for call in calls if call.returned or call.id not in named)
    never_returned = (call for call in calls if not call.returned)
    return tuple(it.id for it in never_returned if it.id in named or in_scripts[_group(it)] == alike[_group(it)])


def _group(call: WitnessedCall) -> tuple[str, str]:
    """Codex takes a patch that is typed in the shell for a patch."""
    return call.turn_id, PATCH if call.tool == SHELL and call.command.lstrip().startswith(PATCH) else call.tool
