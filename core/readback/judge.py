"""Whether all that happened since the reporting turn is accounted for. Pure: values in, findings out.

Two records are laid side by side: the items that Codex kept, and the calls that the witness saw. Neither is
complete alone, and whatever one has that the other cannot explain is a finding.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

from config.settings import FailedCommands
from core.agents.codex.history import TERMINATED, Item, NativeTurn
from core.agents.codex.rollout import Rollout
from core.digest import sha256
from core.evidence import Excuse, Finding, Readback
from core.readback import shell
from core.runtime.witness import NO_EFFECT, PATCH, SHELL
from storage.states import Reason
from storage.values import WitnessedCall

QUIET_ITEMS = frozenset(
    {
        "agentMessage",
        "contextCompaction",
        "enteredReviewMode",
        "exitedReviewMode",
        "hookPrompt",
        "imageView",
        "plan",
        "reasoning",
        "sleep",
        "userMessage",
        "webSearch",
    }
)
WITNESSED_ITEMS = frozenset({"commandExecution", "fileChange"})
EFFECT_ITEMS = WITNESSED_ITEMS | {"imageGeneration", "mcpToolCall"}
ORDINARY_EXITS = range(1, 124)  # above these: a time-out, a missing program, or a signal


@dataclass(frozen=True)
class Inventory:
    ours: tuple[tuple[str, str], ...]
    """The native id and our id of each turn that we started, from the reporting turn on."""
    turns: tuple[NativeTurn, ...]
    """The native turns from the reporting turn on, oldest first."""
    calls: tuple[WitnessedCall, ...] = ()
    torn_records: int = 0
    terminals: tuple[str, ...] = ()
    queue: tuple[str, ...] = ()
    rollout: Rollout = field(default_factory=Rollout)
    steers: tuple[str, ...] = ()
    """The ids of the corrections that we sent into those turns."""
    declined: tuple[str, ...] = ()
    """Calls whose approval we declined."""
    killed: tuple[str, ...] = ()
    """Terminals that their owner asked to have ended."""

    @property
    def items(self) -> list[Item]:
        return [item for turn in self.turns for item in turn.items]


def judge(inventory: Inventory, policy: FailedCommands) -> Readback:
    failures = _ordinary_failures(inventory)
    excuses = _excuses(failures, inventory, policy)
    asked = set(inventory.killed)
    killed = [item.id for item in inventory.items if item.id in asked and item.exit_code in TERMINATED]
    excuses |= dict.fromkeys(killed, "killed_by_owner")
    ordinary = {call.id for call in failures}
    findings = [
        *_of_turns(inventory),
        *(
            Finding(reason=Reason.EFFECT_FAILED, what="command_failed", ref=call.id)
            for call in failures
            if call.id not in excuses
        ),
        *_of_items(inventory, ordinary.union(killed)),
        *_of_calls(inventory, ordinary),
        *_outstanding(inventory),
    ]
    return Readback(
        sha256=sha256(asdict(inventory)),
        findings=tuple(findings),
        excuses=tuple(Excuse(ref=ref, why=why) for ref, why in excuses.items()),
    )


def _of_turns(inventory: Inventory) -> Iterator[Finding]:
    ours, steers = dict(inventory.ours), set(inventory.steers)
    for turn in inventory.turns:
        # A turn that failed at once may have stored no input. It is held as failed, not as foreign.
        inputs = [client_id for client_id in turn.client_ids if client_id not in steers]
        if turn.id not in ours or inputs not in ([ours[turn.id]], []):
            yield Finding(reason=Reason.FOREIGN_INPUT, what="turn", ref=turn.id)
        if turn.status != "completed":
            yield Finding(reason=Reason.TURN_FAILED, what="turn", ref=turn.id)
        if not turn.whole:
            yield _unknown("turn_partial", turn.id)
    listed = {turn.id for turn in inventory.turns}
    yield from (_unknown("turn_missing", native_id) for native_id in ours if native_id not in listed)
    yield from (Finding(reason=Reason.FOREIGN_INPUT, what="queue_entry", ref=entry) for entry in inventory.queue)


def _of_items(inventory: Inventory, ordinary: set[str]) -> Iterator[Finding]:
    witnessed, terminals = {call.id for call in inventory.calls}, set(inventory.terminals)
    last_activity = {item.agent: item for item in inventory.items if item.type == "subAgentActivity"}
    for item in inventory.items:
        if item.type in QUIET_ITEMS or item.tool in NO_EFFECT or item.id in terminals:
            continue
        if item.type == "subAgentActivity":
            # What a sub-agent did is in its own thread, which is not read.
            ended = last_activity[item.agent].status in ("completed", "interrupted")
            yield Finding(
                reason=Reason.EFFECT_UNKNOWN if ended else Reason.EFFECT_RUNNING,
                what="sub_agent",
                ref=item.id,
            )
        elif item.type not in EFFECT_ITEMS:
            yield _unknown("item_unfamiliar", item.id)
        else:
            yield from _of_effect(item, item.id in witnessed, item.id in ordinary)


def _of_effect(item: Item, witnessed: bool, ordinary: bool) -> Iterator[Finding]:
    if item.type in WITNESSED_ITEMS and not witnessed:
        yield _unknown("item_unwitnessed", item.id)
    if item.status == "failed":
        if not ordinary:
            yield Finding(reason=Reason.EFFECT_FAILED, what="item_failed", ref=item.id)
    elif item.status != "declined" and not _succeeded(item):
        yield _unknown("item_unfinished", item.id)


def _of_calls(inventory: Inventory, ordinary: set[str]) -> Iterator[Finding]:
    explained = {item.id for item in inventory.items} | set(inventory.terminals) | ordinary
    loose = [call for call in inventory.calls if call.id not in explained and call.tool not in NO_EFFECT]
    named = {refusal.call_id for refusal in inventory.rollout.refusals}
    loose = [call for call in loose if call.returned or call.id not in named]
    # A script's error names no call. But each refusal belongs to one call that never returned, so when a
    # turn has as many refusals of a kind as such calls, every one of those calls was refused.
    unnamed = (refusal for refusal in inventory.rollout.refusals if refusal.call_id is None)
    refused = Counter((refusal.turn_id, PATCH if refusal.patch else SHELL) for refusal in unnamed)
    alike, declined = Counter(map(_kind, loose)), set(inventory.declined)
    for call in loose:
        if call.returned or (call.id not in declined and refused[_kind(call)] != alike[_kind(call)]):
            yield _unknown("call_unaccounted", call.id)
    if inventory.torn_records:
        yield _unknown("witness_torn", "")


def _kind(call: WitnessedCall) -> tuple[str, str]:
    """Codex takes a patch that is typed in the shell for a patch."""
    return call.turn_id, PATCH if call.tool == SHELL and call.command.lstrip().startswith(PATCH) else call.tool


def _outstanding(inventory: Inventory) -> Iterator[Finding]:
    yield from (_unknown("script_parked", cell) for cell, _ in inventory.rollout.parked)
    yield from (Finding(reason=Reason.EFFECT_RUNNING, what="terminal", ref=ref) for ref in inventory.terminals)


def _ordinary_failures(inventory: Inventory) -> list[WitnessedCall]:
    """Commands that exited with an error of their own, or that returned and were left out of the history."""
    items = {item.id: item for item in inventory.items}
    turns, terminals = {turn.id for turn in inventory.turns}, set(inventory.terminals)

    def failed(call: WitnessedCall) -> bool:
        if item := items.get(call.id):
            return item.type == "commandExecution" and item.status == "failed" and item.exit_code in ORDINARY_EXITS
        return call.returned and call.turn_id in turns and call.id not in terminals

    return [call for call in inventory.calls if call.tool == SHELL and failed(call)]


def _excuses(failures: list[WitnessedCall], inventory: Inventory, policy: FailedCommands) -> dict[str, str]:
    if policy == "strict" or not failures:
        return {}
    succeeded = {item.id for item in inventory.items if item.type == "commandExecution" and _succeeded(item)}
    places = {call: place for place, call in enumerate(inventory.calls)}
    last_success = {shell.identity(call.command): places[call] for call in inventory.calls if call.id in succeeded}

    def why(failure: WitnessedCall) -> str | None:
        if shell.only_reads(failure.command):
            return "only_read"
        if last_success.get(shell.identity(failure.command), -1) > places[failure]:
            return "later_succeeded"
        return "lenient" if policy == "lenient" else None

    return {failure.id: excuse for failure in failures if (excuse := why(failure))}


def _succeeded(item: Item) -> bool:
    return item.status == "completed" and (item.type != "commandExecution" or item.exit_code == 0)


def _unknown(what: str, ref: str) -> Finding:
    return Finding(reason=Reason.EFFECT_UNKNOWN, what=what, ref=ref)
