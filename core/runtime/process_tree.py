"""This module finds a runtime's process tree, ends it, and proves that it is gone.

A process is signalled, or used to find its descendants, only if both its pid and its start time match. A pid alone, or
the exit of the root process, proves nothing.
"""

import asyncio
import errno
import signal
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from enum import StrEnum, auto

from core.runtime import process
from core.runtime.presence import Sign
from core.runtime.process import Domain, Process, ProcessEntry

GRACE_SECONDS = 2
EXIT_SECONDS = 10
LOOK_SECONDS = 0.02


class Code(StrEnum):
    ORIGINAL_IDENTITY_INCOMPLETE = auto()
    CAPTURE_UNAVAILABLE = auto()
    CURRENT_IDENTITY_INCOMPLETE = auto()
    BIRTH_DOMAIN_MISMATCH = auto()
    IDENTITY_CONFLICT = auto()
    REFRESHED = auto()


@dataclass(frozen=True)
class Diagnostic:
    """This describes one clean-up attempt.

    It may be shown to anyone, so it holds no start time, command, environment or output.
    """

    code: Code
    gone: bool
    pids: tuple[int, ...] = ()
    """These processes were verified to belong to the runtime and to be running."""
    survivors: tuple[int, ...] = ()
    signals: tuple[str, ...] = ()
    errno: str | None = None
    seconds: float = 0
    exit_code: int | None = None
    sign: Sign | None = None
    """For a runtime from another pid namespace or host, this says what can be seen of it from here."""


@dataclass(frozen=True)
class Tree:
    domain: Domain
    root: Process
    descendants: frozenset[Process]
    mark: str
    """The root's helpers have this text in their command line."""
    own_mark: bool = False
    """Only this service's processes have the mark, so an orphan that has it is ours in any session."""

    @property
    def kept(self) -> frozenset[Process]:
        return self.descendants | {self.root}


class CannotProve(Exception):
    def __init__(self, code: Code, cause: OSError | None = None) -> None:
        self.code, self.errno = code, _errno_name(cause)


def living(tree: Tree) -> frozenset[Process]:
    """Return the recorded processes that still run, and all their descendants. Raise `CannotProve` if in doubt."""
    if not all((tree.domain.host, tree.domain.boot, tree.domain.namespace, *(kept.birth for kept in tree.kept))):
        raise CannotProve(Code.ORIGINAL_IDENTITY_INCOMPLETE)
    try:
        here = Domain.here()
    except OSError as error:
        raise CannotProve(Code.CURRENT_IDENTITY_INCOMPLETE, error) from None
    if here.rebooted_since(tree.domain):
        return frozenset()  # No process survives a reboot.
    if (tree.domain.boot, tree.domain.namespace) != (here.boot, here.namespace):
        raise CannotProve(Code.BIRTH_DOMAIN_MISMATCH)
    try:
        table = process.table()
    except OSError as error:
        raise CannotProve(Code.CAPTURE_UNAVAILABLE, error) from None
    if any(kept.may_be(table[kept.pid]) for kept in tree.kept if kept.pid in table):
        raise CannotProve(Code.ORIGINAL_IDENTITY_INCOMPLETE)
    found = {kept.pid for kept in tree.kept if kept.pid in table and table[kept.pid].birth in (kept.birth, None)}
    found |= _strays(tree, table)
    while more := {pid for pid, entry in table.items() if {entry.parent, entry.session} & found} - found:
        found |= more
    if any(table[pid].birth is None for pid in found):
        raise CannotProve(Code.CURRENT_IDENTITY_INCOMPLETE)
    return frozenset(Process(pid, table[pid].birth or "") for pid in found)


def _strays(tree: Tree, table: dict[int, ProcessEntry]) -> set[int]:
    """Find sandbox helpers that a runtime started too late to be captured, and that hang when it dies.

    Most are still in its process session. That number could have been reused, so their command line must also
    contain the tree's `mark`. One in another session counts if it has lost its parent, which would have the mark too.
    """
    if tree.root.pid in table:
        return set()

    def is_left_over(pid: int, entry: ProcessEntry) -> bool:
        if entry.session == tree.root.pid:
            return True
        return tree.own_mark and process.is_sandbox_helper(pid) and not process.names(entry.parent, tree.mark)

    return {pid for pid, entry in table.items() if is_left_over(pid, entry) and process.names(pid, tree.mark)}


async def end(tree: Tree, keep: Callable[[frozenset[Process]], Awaitable[None]] | None = None) -> Diagnostic:
    """End the tree's remaining processes. Newly found ones are passed to `keep` before any is signalled."""
    began = time.monotonic()
    verified: set[int] = set()
    signals: dict[str, None] = {}
    code, refusal, left = Code.REFRESHED, None, frozenset[Process]()
    try:
        while (left := await asyncio.to_thread(living, tree)) and time.monotonic() - began < EXIT_SECONDS:
            if new := left - tree.kept:
                if {found.pid for found in new} & {kept.pid for kept in tree.kept}:
                    raise CannotProve(Code.IDENTITY_CONFLICT)
                if keep:
                    await keep(new)
                tree = replace(tree, descendants=tree.descendants | new)
            verified.update(member.pid for member in left)
            if refusal:
                break
            if tree.root not in left or time.monotonic() - began > GRACE_SECONDS:
                refusal = _send(left, signal.SIGKILL, signals)
            elif not signals:
                refusal = _send(frozenset({tree.root}), signal.SIGTERM, signals)
            await asyncio.sleep(LOOK_SECONDS)
        gone = not left
    except CannotProve as doubt:
        code, refusal, left = doubt.code, doubt.errno, frozenset()
        gone = code is Code.CAPTURE_UNAVAILABLE and not any(process.exists(kept.pid) for kept in tree.kept)
    survivors = tuple(sorted(member.pid for member in left))
    seconds = round(time.monotonic() - began, 3)
    return Diagnostic(code, gone, tuple(sorted(verified)), survivors, tuple(signals), refusal, seconds)


def _send(members: frozenset[Process], number: signal.Signals, sent: dict[str, None]) -> str | None:
    """Signal each process. Return the name of the error if any of them cannot be signalled."""
    sent[number.name], refusal = None, None
    for member in members:
        try:
            member.send(number)
        except OSError as error:
            refusal = _errno_name(error)
    return refusal


def _errno_name(error: OSError | None) -> str | None:
    """Return only the name of the errno, because an error's message may contain a path or a command."""
    return None if error is None else errno.errorcode.get(error.errno or 0, "unlisted")
