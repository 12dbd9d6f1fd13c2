"""Finding what a hold is about, for the person who must act on it."""

from collections.abc import Sequence

from core.evidence import Readback
from core.readback.judge import Inventory
from storage.states import Reason
from storage.values import FailureDetails, WitnessedCall

OUTPUT_LINES = 10
OUTPUT_CHARACTERS = 800


def of(reason: Reason | None, readback: Readback, inventory: Inventory) -> tuple[str | None, FailureDetails | None]:
    """Return the command or tool that the hold is about and, if that has failed, how."""
    refs = {finding.ref for finding in readback.findings if finding.reason is reason}
    if not (calls := [call for call in inventory.witnessed if call.id in refs]):
        return None, None
    if reason is not Reason.EFFECT_FAILED:
        return calls[0].command or calls[0].tool, None
    worst = _worst(calls, inventory)
    listed = next((call for call in inventory.calls if call.id == worst.id), None)
    output = listed.output if listed else inventory.outputs.get(worst.id, "")
    exit_code = listed.exit_code if listed else dict(inventory.history.unlisted_exit_codes).get(worst.id)
    lines = output[-OUTPUT_CHARACTERS:].rstrip().splitlines()[-OUTPUT_LINES:]
    details = FailureDetails(exit_code, "\n".join(lines), inventory.traces.get(worst.id), others=len(refs) - 1)
    return worst.command or worst.tool, details


def _worst(calls: Sequence[WitnessedCall], inventory: Inventory) -> WitnessedCall:
    """A call that changed files comes first. One that is known to have changed nothing comes last."""

    def harm(call: WitnessedCall) -> int:
        trace = inventory.traces.get(call.id)
        return 1 if not trace else 2 if trace.changed else 0 if trace.empty else 1

    return max(calls, key=harm)
