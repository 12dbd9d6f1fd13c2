"""The reasons for which a failed call need not hold the remaining work. It is pure, and does no I/O."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from core.readback import shell
from storage.values import Trace, WitnessedCall


@dataclass(frozen=True)
class FailedCall:
    """A command or a patch that is proven to have ended, and did not succeed."""

    call: WitnessedCall
    place: int
    """This is its position among the witnessed calls."""
    ordinary: bool
    """It is a command that exited with an error of its own, and not with a timeout's or a signal's code."""
    exited: bool
    """It is a command that ended by itself."""
    trace: Trace | None


@dataclass(frozen=True)
class Later:
    """This has what may make up for a failure: the last success of each kind, and the last conclusions of git."""

    successes: Mapping[tuple[str, ...], tuple[int, Trace | None]]
    """This has the place and the trace of the last success of each program and subcommand."""
    same_text: Mapping[str, int]
    conclusions: Mapping[str, int]

    @classmethod
    def of(cls, calls: Sequence[WitnessedCall], succeeded: Collection[str], traces: Mapping[str, Trace]) -> Self:
        successes = [(place, call) for place, call in enumerate(calls) if call.id in succeeded]
        return cls(
            {shell.identity(call.command): (place, traces.get(call.id)) for place, call in successes},
            {call.command.strip(): place for place, call in successes},
            {name: at for at, call in enumerate(calls) if call.id in traces for name in traces[call.id].concluded},
        )


def excuse_for(failure: FailedCall, later: Later, lenient: bool) -> str | None:
    command, trace = failure.call.command, failure.trace
    # Without a measurement, only a command with an ordinary exit code is judged by its text.
    by_text = failure.ordinary or (failure.exited and trace is not None)
    if by_text and shell.only_reads(command):
        return "only_read"
    # Only its conclusion makes up for an open merge or rebase. `git rebase --show-current-patch` succeeds too.
    left_open = trace is not None and bool(trace.left_open) and not _was_concluded(trace, failure.place, later)
    if by_text and not left_open and _succeeded_later(failure, later):
        return "later_succeeded"
    if trace and trace.empty:
        return "no_trace"
    if by_text and trace and _was_concluded(trace, failure.place, later) and shell.only_runs_git(command):
        return "concluded"
    return "lenient" if lenient and failure.ordinary else None


def _succeeded_later(failure: FailedCall, later: Later) -> bool:
    """Two runs of `mv` or `sqlite3` need have nothing in common. So if files changed, the name alone is not enough."""
    identity, trace = shell.identity(failure.call.command), failure.trace
    place, later_trace = later.successes.get(identity, (-1, None))
    if not (trace and trace.changed) or shell.names_a_task(identity):
        return place > failure.place
    same_files = place > failure.place and later_trace is not None and set(trace.files) <= set(later_trace.files)
    return same_files or later.same_text.get(failure.call.command.strip(), -1) > failure.place


def _was_concluded(trace: Trace, place: int, later: Later) -> bool:
    return bool(trace.left_open) and all(later.conclusions.get(name, -1) > place for name in trace.left_open)
