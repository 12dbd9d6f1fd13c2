"""Looking at a working tree with git, inside the read-only sandbox: a repository can name programs for git to run."""

from dataclasses import dataclass
from pathlib import Path

from core.codex.launch import FALLBACK_PROFILE
from core.codex.threads import Threads

MAX_DIFF_BYTES = 1_000_000


@dataclass(frozen=True)
class Changes:
    summary: str
    """As `git status --short` gives it."""
    diff: str
    cut: bool


async def changes(threads: Threads, folder: Path) -> Changes | None:
    """What is not committed. None if the folder is no repository."""
    if (summary := await status(threads, folder)) is None:
        return None
    diff = await _git(threads, folder, "diff", "--no-ext-diff", "--no-color", "HEAD", "--", ".") or ""
    return Changes(summary, diff, cut=len(diff.encode()) >= MAX_DIFF_BYTES)


async def status(threads: Threads, folder: Path) -> str | None:
    return await _git(threads, folder, "status", "--short", ".")


async def merge_base(threads: Threads, folder: Path, base: str) -> str | None:
    """Where HEAD branched off from `base`. None if that names no commit, or an unrelated one."""
    found = await _git(threads, folder, "merge-base", "--end-of-options", base, "HEAD")
    return found and found.strip()


async def all_is_saved(threads: Threads, folder: Path) -> bool:
    """Whether the folder holds nothing that its branch does not. An ignored file may be someone's work too."""
    listed = await _git(threads, folder, "status", "--porcelain", "--ignored", "--untracked-files=all")
    if listed != "" or await _git(threads, folder, "symbolic-ref", "HEAD") is None:
        return False
    # Of a repository within it, the branch has only the id of a commit.
    modes = await _git(threads, folder, "ls-files", "--format=%(objectmode)")
    return modes is not None and len(modes) < MAX_DIFF_BYTES and "160000" not in modes


async def _git(threads: Threads, folder: Path, *words: str) -> str | None:
    options = ["--no-optional-locks", "-c", "safe.directory=*", "-c", "core.quotePath=false", "-C", str(folder)]
    ran = await threads.rpc.call(
        "command/exec",
        command=["git", *options, *words],
        cwd="/",
        permissionProfile=FALLBACK_PROFILE,
        outputBytesCap=MAX_DIFF_BYTES,
    )
    return str(ran["stdout"]) if ran["exitCode"] == 0 else None
