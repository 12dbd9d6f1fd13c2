"""This module finds a repository, and runs git outside the sandbox.

Only commands that read names and ids run here. Any command that reads or writes a file's content may start a filter, so
it runs in the sandbox instead.
"""

import contextlib
import os
import re
from pathlib import Path

from config.settings import Settings
from core.sandbox import programs, subprocesses, untrusted_files
from core.sandbox.subprocesses import DidNotFinish, Ran
from core.sandbox.untrusted_files import resolved

UNKNOWN = "?"
"""This stands for a commit that could not be read. It is no commit's name, and never counts as unchanged."""
HEAD_SECONDS = 5
SECONDS = 30
MAX_POINTER_BYTES = 8192

_SETTINGS = ("safe.directory=*", "core.hooksPath=/dev/null", "core.fsmonitor=false", "protocol.allow=never")
OPTIONS = tuple(part for setting in _SETTINGS for part in ("-c", setting))


class GitFailed(Exception):
    pass


class NoAnswer(GitFailed):
    """Git did not run to completion, which says nothing about its input."""


def top(folder: Path) -> Path | None:
    """Return the top of the working tree that contains `folder`.

    This does not ask git, because a command could damage a repository so that git would find another one.
    """
    for place in (folder, *folder.parents):
        own = place / ".git"  # Where no `.git` exists, the sandbox may leave an empty folder.
        if os.path.isfile(own) or os.path.lexists(own / "config") or os.path.lexists(own / "HEAD"):  # noqa: PTH113
            return place
    return None


def stores(folder: Path) -> tuple[Path, ...]:
    """Return the folders that a commit in `folder` writes to. A worktree has two, and its own is the last."""
    if not (place := top(folder)):
        return ()
    own = place / ".git"
    if own.is_dir() and not own.is_symlink():
        return (own,)
    with contextlib.suppress(OSError):
        return _pointed_to(resolved(own if own.is_dir() else place / pointer(resolved(own))), place)
    return ()


def _pointed_to(own: Path, place: Path) -> tuple[Path, ...]:
    """Check a pointer's target, and return its git folders.

    These folders are made writable, and another project's command may have written the pointer. So the target must be a
    git folder that belongs to no other working tree. A worktree's shared folder is found from its position, because
    git's own answer comes from a file that a command could have written.
    """
    common = own.parent.parent if own.parent.name == "worktrees" else own
    if common != own:
        ours = resolved(own / pointer(own / "gitdir")) == place / ".git"
    else:  # A submodule's config names its working tree.
        named = re.search(
            rb"^\s*worktree = (.+)", untrusted_files.read(own / "config", MAX_POINTER_BYTES), re.MULTILINE
        )
        ours = resolved(own / os.fsdecode(named[1]).strip('"')) == place if named else ".git" not in own.parts
    is_git_folder = all(os.path.lexists(common / name) for name in ("config", "objects", "refs"))
    return tuple(dict.fromkeys((common, own))) if ours and is_git_folder else ()


def pointer(file: Path) -> str:
    """Return the path that a `.git`, `gitdir` or `commondir` file names."""
    text = os.fsdecode(untrusted_files.read(file, MAX_POINTER_BYTES)).partition("\0")[0].rstrip("\r\n")
    return text.removeprefix("gitdir: ") if file.name == ".git" else text


def location(folder: Path) -> tuple[str, str]:
    """Return the options that keep git from looking for the repository itself."""
    if not (found := stores(folder)):
        raise GitFailed(f"{folder} has no git folder of its own")
    return f"--git-dir={found[-1]}", f"--work-tree={top(folder)}"


async def head(settings: Settings, folder: Path) -> str | None:
    """Return the commit that is checked out, or None outside a repository and before its first commit."""
    if not top(folder):
        return None
    with contextlib.suppress(GitFailed, OSError):
        if (found := stores(folder)) and (found[-1] / "HEAD").is_file():
            words = (f"--git-dir={found[-1]}", "rev-parse", "--verify", "--quiet", "HEAD")
            ran = await attempt(settings, *words, seconds=HEAD_SECONDS)
            if ran.code == 0 or (ran.code == 1 and not ran.errors):
                return ran.output.decode().strip() or None
    return UNKNOWN


async def file_names(settings: Settings, folder: Path) -> list[str]:
    """Return the files under `folder` that git does not ignore."""
    words = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    listed = await run(settings, "-C", str(folder), *location(folder), *words)
    return [name for name in listed.split("\0") if name]


async def tracked_names(settings: Settings, top: Path) -> list[str]:
    """Return the files that are in the index or in the commit that is checked out, in order."""
    committed = ["--with-tree=HEAD"] if await head(settings, top) else []
    listed = await run(settings, "-C", str(top), *location(top), "ls-files", "-z", *committed)
    return sorted(listed.split("\0"))


async def run(settings: Settings, *words: str, given: bytes = b"") -> str:
    ran = await attempt(settings, *words, given=given)
    if ran.code or ran.cut:
        raise GitFailed(ran.errors or "git failed")
    return os.fsdecode(ran.output)


async def attempt(settings: Settings, *words: str, given: bytes = b"", seconds: float = SECONDS) -> Ran:
    env = {name: os.environ[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in os.environ}
    env |= {"PATH": programs.search_path(settings), "GIT_NO_LAZY_FETCH": "1"}
    try:
        ran = await subprocesses.run(["git", *OPTIONS, *words], env, seconds, given)
    except DidNotFinish as error:
        raise NoAnswer(f"git {error}") from None
    if ran.code < 0:
        raise NoAnswer("git was killed")
    return ran
