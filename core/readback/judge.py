"""Deciding whether all that happened since the reporting turn is accounted for. It is pure, and does no I/O.

Two records are compared: the history that the agent kept, and the calls that the witness saw. Neither is complete
alone, and whatever one has that the other cannot explain is a finding.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from config.settings import FailedCommands
from core.agents.types import Call, CallKind, CallStatus, History
from core.digest import sha256
from core.evidence import Excuse, Finding, Readback
from core.readback.excuses import FailedCall, Later, excuse_for
from storage.states import Reason, TurnStatus
from storage.values import Trace, WitnessedCall

ORDINARY_EXITS = range(1, 124)
"""A higher exit code stands for a timeout, a missing program or a signal."""

_MUST_BE_WITNESSED = (CallKind.COMMAND, CallKind.FILE_CHANGE)
_ENDED_BADLY = (CallStatus.FAILED, CallStatus.TERMINATED)


@dataclass(frozen=True)
class Inventory:
    ours: tuple[tuple[str, str], ...]
    """These are the native id and our id of each turn that we started, from the reporting turn on."""
    history: History
    witnessed: tuple[WitnessedCall, ...] = ()
    kinds: Mapping[str, CallKind] = field(default_factory=dict)
    """This says what each witnessed tool does."""
    torn_records: int = 0
    steers: tuple[str, ...] = ()
    """These are the ids of the corrections that we sent into those turns."""
    declined: tuple[str, ...] = ()
    """We declined the approval of these calls."""
    killed: tuple[str, ...] = ()
    """The owner of these background commands asked to have them ended."""
    kept: tuple[str, ...] = ()
    """These background commands are meant to stay."""
    waited_out: tuple[str, ...] = ()
    """The provider refused these native turns, or cut them off. Their calls are judged like any others."""
    asks: tuple[str, ...] = ()
    """These native turns only answered a question. Whatever failed in them has left no work half done."""
    traces: Mapping[str, Trace] = field(default_factory=dict)
    """This has the trace of each call that was measured."""
    outputs: Mapping[str, str] = field(default_factory=dict, compare=False)
    """This has what the witness saw of the output of failures that the history lacks. It is no evidence."""

    @property
    def calls(self) -> list[Call]:
        return [call for turn in self.history.turns for call in turn.calls]

    @property
    def sha256(self) -> str:
        """The history has a digest of its own, which covers its turns."""
        history = self.history
        outstanding = (history.running, history.queued, history.not_run, history.failed_unlisted, history.unexplained)
        seen = [sha256(repr(call)) for call in self.witnessed]
        ours = (self.ours, self.torn_records, self.steers, self.declined, self.killed, self.kept, self.waited_out)
        return sha256([history.digest, outstanding, seen, ours, repr(sorted(self.traces.items()))])


def judge(inventory: Inventory, policy: FailedCommands) -> Readback:
    failures = _failures(inventory)
    excuses = _excuses(failures, inventory, policy)
    excuses |= dict.fromkeys(_failed_in_asks(failures, inventory), "only_asked")
    asked = set(inventory.killed)
    killed = [call.id for call in inventory.calls if call.id in asked and call.status is CallStatus.TERMINATED]
    excuses |= dict.fromkeys(killed, "killed_by_owner")
    kept = set(inventory.kept)
    excuses |= {call.id: "kept" for call in inventory.calls if call.id in kept and call.status in _ENDED_BADLY}
    excuses |= dict.fromkeys(sorted(kept.intersection(inventory.history.running)), "kept")
    # Some providers number the calls of each turn from the start. An excuse for one call must not cover another.
    uses = Counter(call.id for call in inventory.calls if call.status in _ENDED_BADLY)
    excuses = {ref: why for ref, why in excuses.items() if uses[ref] < 2}
    ordinary = {failure.call.id for failure in failures if failure.ordinary}
    running = [ref for ref in inventory.history.running if ref not in kept]
    findings = [
        *_of_turns(inventory),
        *(_failed("command_failed", it.call.id) for it in failures if it.ordinary and it.call.id not in excuses),
        *_of_calls(inventory, ordinary.union(excuses)),
        *_of_witnessed(inventory, ordinary),
        *(_unknown(what, ref) for what, ref in inventory.history.unexplained),
        *(Finding(reason=Reason.EFFECT_RUNNING, what="terminal", ref=ref) for ref in running),
    ]
    return Readback(
        sha256=inventory.sha256,
        findings=tuple(findings),
        excuses=tuple(Excuse(ref=ref, why=why) for ref, why in excuses.items()),
    )


def _of_turns(inventory: Inventory) -> Iterator[Finding]:
    ours, steers, history = dict(inventory.ours), set(inventory.steers), inventory.history
    for turn in history.turns:
        # A turn that failed at once may have stored no input. It is held as failed, not as foreign.
        inputs = [input_id for input_id in turn.input_ids if input_id not in steers]
        if turn.native_id not in ours or inputs not in ([ours[turn.native_id]], []):
            yield Finding(reason=Reason.FOREIGN_INPUT, what="turn", ref=turn.native_id)
        if turn.status is not TurnStatus.COMPLETED and turn.native_id not in (*inventory.waited_out, *inventory.asks):
            yield Finding(reason=Reason.TURN_FAILED, what="turn", ref=turn.native_id)
        if not turn.complete:
            yield _unknown("turn_partial", turn.native_id)
    listed = {turn.native_id for turn in history.turns}
    yield from (_unknown("turn_missing", native_id) for native_id in ours if native_id not in listed)
    yield from (Finding(reason=Reason.FOREIGN_INPUT, what="queue_entry", ref=entry) for entry in history.queued)


def _of_calls(inventory: Inventory, already_judged: set[str]) -> Iterator[Finding]:
    witnessed, running = {call.id for call in inventory.witnessed}, set(inventory.history.running)
    for call in inventory.calls:
        if not call.kind.has_effect or call.id in running:
            continue
        if call.kind is CallKind.SUB_AGENT:  # What it did is in a thread of its own, which is not read.
            reason = Reason.EFFECT_RUNNING if call.status is CallStatus.RUNNING else Reason.EFFECT_UNKNOWN
            yield Finding(reason=reason, what="sub_agent", ref=call.id)
        elif call.kind is CallKind.UNKNOWN:
            yield _unknown("item_unfamiliar", call.id)
        else:
            yield from _of_effect(call, call.id in witnessed, call.id in already_judged)


def _of_effect(call: Call, witnessed: bool, already_judged: bool) -> Iterator[Finding]:
    if call.kind in _MUST_BE_WITNESSED and not witnessed:
        yield _unknown("item_unwitnessed", call.id)
    if call.status in _ENDED_BADLY:
        if not already_judged:
            yield _failed("item_failed", call.id)
    elif call.status not in (CallStatus.SUCCEEDED, CallStatus.NOT_RUN):
        yield _unknown("item_unfinished", call.id)


def _of_witnessed(inventory: Inventory, ordinary: set[str]) -> Iterator[Finding]:
    explained = {*(call.id for call in inventory.calls), *inventory.history.running, *ordinary}
    not_run = {*inventory.history.not_run, *inventory.declined}
    for call in inventory.witnessed:
        harmless = not inventory.kinds.get(call.tool, CallKind.UNKNOWN).has_effect
        if not (harmless or call.id in explained or (call.id in not_run and not call.returned)):
            yield _unknown("call_unaccounted", call.id)
    if inventory.torn_records:
        yield _unknown("witness_torn", "")


def _failures(inventory: Inventory) -> list[FailedCall]:
    """Return the commands and patches that have ended without success, whether or not the history lists them."""
    listed, unlisted = {call.id: call for call in inventory.calls}, set(inventory.history.failed_unlisted)
    running, failures = set(inventory.history.running), []
    for place, seen in enumerate(inventory.witnessed):
        kind, call = inventory.kinds.get(seen.tool), listed.get(seen.id)
        if kind not in _MUST_BE_WITNESSED or seen.id in running:
            continue
        if call and call.status in _ENDED_BADLY:
            exited = (kind, call.kind, call.status) == (CallKind.COMMAND, CallKind.COMMAND, CallStatus.FAILED)
            ordinary = exited and call.exit_code in ORDINARY_EXITS
            failures.append(FailedCall(seen, place, ordinary, exited, inventory.traces.get(seen.id)))
        elif not call and seen.id in unlisted and kind is CallKind.COMMAND:
            failures.append(FailedCall(seen, place, True, True, inventory.traces.get(seen.id)))
    return failures


def _failed_in_asks(failures: list[FailedCall], inventory: Inventory) -> list[str]:
    """An approval that an earlier turn got for the whole session may let such a call write after all."""
    listed = (call for turn in inventory.history.turns if turn.native_id in inventory.asks for call in turn.calls)
    failed = [failure.call.id for failure in failures if failure.call.turn_id in inventory.asks]
    failed += [call.id for call in listed if call.status in _ENDED_BADLY]
    return [ref for ref in failed if not ((trace := inventory.traces.get(ref)) and trace.changed)]


def _excuses(failures: list[FailedCall], inventory: Inventory, policy: FailedCommands) -> dict[str, str]:
    if policy == "strict" or not failures:
        return {}
    succeeded = {it.id for it in inventory.calls if (it.kind, it.status) == (CallKind.COMMAND, CallStatus.SUCCEEDED)}
    later = Later.of(inventory.witnessed, succeeded, inventory.traces)
    return {it.call.id: excuse for it in failures if (excuse := excuse_for(it, later, lenient=policy == "lenient"))}


def _failed(what: str, ref: str) -> Finding:
    return Finding(reason=Reason.EFFECT_FAILED, what=what, ref=ref)


def _unknown(what: str, ref: str) -> Finding:
    return Finding(reason=Reason.EFFECT_UNKNOWN, what=what, ref=ref)
