"""A project's boundary as the arguments of bubblewrap, which takes every path literally."""

import contextlib
import os
import platform
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from core.agents.claude.sandbox import seccomp
from core.agents.errors import CheckFailed
from core.agents.types import Access
from core.sandbox import boundary, mounts, programs, untrusted_files
from core.sandbox.confined import SANDBOX_FIX
from core.sandbox.untrusted_files import resolved

ROOT = Path("/")
FILTER_DESCRIPTOR = 9
"""Bubblewrap reads the seccomp filter here, so no descriptor that is passed to the sandbox may have this number."""
# When the first process of a pid namespace ends, the kernel ends all the others before it tells that one's parent.
_ISOLATED = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--as-pid-1"),
    *("--die-with-parent", "--new-session", "--cap-drop", "ALL"),
)


def find(search_path: str) -> str:
    """Return the path of bubblewrap, or raise `CheckFailed`."""
    if sys.platform != "linux" or platform.machine() not in seccomp.MACHINES:
        raise CheckFailed("Claude Code's sandbox needs Linux on x86-64 or ARM64.", 'Set agent = "codex" here.')
    if not (found := shutil.which("bwrap", path=search_path)):
        raise CheckFailed("Claude Code's sandbox cannot start: bwrap is not on PATH.", SANDBOX_FIX)
    return found


def rules(access: Access) -> dict[Path, str]:
    """Return "read", "write" or "deny" for each path at which the access changes, outer paths first."""
    temporary = dict.fromkeys(programs.temporary_folders() if access.writable else (), "write")
    found: dict[Path, str] = {}
    wanted = {ROOT: "read"} | temporary | mounts.rules(access)
    for path in sorted(wanted, key=lambda path: path.parts):
        if path == ROOT or rule_at(path.parent, found) != "deny":
            found[path] = wanted[path]
    return found


def rule_at(path: Path, found: Mapping[Path, str]) -> str:
    return next(found[nearest] for nearest in (path, *boundary.ancestors(path)) if nearest in found)


def words(program: str, access: Access, network: bool, more: Sequence[str] = ()) -> list[str]:
    """Return the words that run a program in the sandbox, as its first process. This looks at the file system."""
    found = rules(access)
    if missing := [path for path, rule in found.items() if rule == "read" and not os.path.lexists(path)]:
        for path in missing:
            _create_empty(path)
        found = rules(access)  # The new folders must be mounted too, or a command could rename them.
    arguments = [program, *_ISOLATED, *_mounts(found), "--chdir", "/", *more]
    if network:
        return [*arguments, "--"]
    with_filter = ["/bin/sh", "-c", f'exec "$@" {FILTER_DESCRIPTOR}<"$0"', seccomp.file()]
    return [*with_filter, *arguments, "--unshare-net", "--seccomp", str(FILTER_DESCRIPTOR), "--"]


def _create_empty(path: Path) -> None:
    """Only what exists can be kept read-only. If this fails, the sandbox does not start, and names the path."""
    with contextlib.suppress(OSError):
        untrusted_files.create_folders(path.parent)
        untrusted_files.create(path, b"")


def _mounts(found: Mapping[Path, str]) -> Iterator[str]:
    """A command could put a link in the place of a path, to have its target mounted for the next command.

    So no link is mounted, and no writable folder that needs no mount. What is hidden is covered last.
    """
    above_others = {above for path in found for above in boundary.ancestors(path)}
    for path, rule in found.items():
        needless = rule == "write" and path not in above_others and rule_at(path.parent, found) == "write"
        if rule == "deny" or resolved(path) != path or (needless and path != ROOT):
            continue
        yield from ("--bind-try" if rule == "write" else "--ro-bind", str(path), str(path))
        if path == ROOT:
            yield from ("--dev", "/dev", "--proc", "/proc")
    for path in (path for path, rule in found.items() if rule == "deny"):
        yield from _hide(resolved(path))


def _hide(path: Path) -> tuple[str, ...]:
    if os.path.isdir(path):  # noqa: PTH112, which raises for EACCES
        return ("--perms", "000", "--tmpfs", str(path), "--remount-ro", str(path))
    # The mount allows no devices, so this file cannot be opened.
    return ("--ro-bind", os.devnull, str(path)) if os.path.lexists(path) else ()
