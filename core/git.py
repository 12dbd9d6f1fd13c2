"""Running git outside the sandbox: only commands that run nothing that the agent could have written."""

import asyncio
import os
import subprocess
from pathlib import Path


class GitFailed(Exception):
    pass


async def head(folder: Path) -> str | None:
    """The commit that is checked out. None outside a repository, or before its first commit."""
    return await _rev_parse(folder, "--verify", "--quiet", "HEAD")


async def stores(folder: Path) -> tuple[Path, ...]:
    """The folders that a commit in `folder` writes to: its git folder and, for a worktree, the shared one."""
    own = folder / ".git"
    if (own / "HEAD").is_file() and not own.is_symlink():  # where there is none, the sandbox may leave an empty one
        return (own,)
    if not (found := await _rev_parse(folder, "--absolute-git-dir")):
        return ()
    own = Path(found)
    # Judged by position. Git's own answer comes from a file that a sandboxed command could write.
    return (own.parent.parent, own) if own.parent.name == "worktrees" else (own,)


async def run(folder: Path, *words: str) -> str:
    settings = ("safe.directory=*", "core.hooksPath=/dev/null", "core.fsmonitor=false")
    command = ["git", *(part for setting in settings for part in ("-c", setting)), "-C", str(folder), *words]
    env = {name: os.environ[name] for name in ("HOME", "PATH") if name in os.environ}
    try:
        ran = await asyncio.to_thread(
            lambda: subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=env)
        )
    except FileNotFoundError:
        raise GitFailed("git is not installed") from None
    if ran.returncode:
        raise GitFailed(ran.stderr.decode(errors="replace").strip())
    return os.fsdecode(ran.stdout).rstrip("\n")


async def _rev_parse(folder: Path, *options: str) -> str | None:
    try:
        return await run(folder, "rev-parse", *options)
    except GitFailed:
        return None
