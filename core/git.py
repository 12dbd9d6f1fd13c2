"""The two things that Carryon asks git, outside the sandbox. `rev-parse` runs nothing from the repository."""

import asyncio
import shutil
from pathlib import Path
from subprocess import DEVNULL, PIPE


async def head(folder: Path) -> str | None:
    """The commit that is checked out. None outside a repository, or before its first commit."""
    return await _rev_parse(folder, "--verify", "--quiet", "HEAD")


async def stores(folder: Path) -> tuple[Path, ...]:
    """The folders that a commit in `folder` writes to: its git folder and, for a worktree, the shared one."""
    if not (found := await _rev_parse(folder, "--absolute-git-dir")):
        return ()
    own = Path(found)
    # Judged by position. Git's own answer comes from a file that a sandboxed command could write.
    return (own.parent.parent, own) if own.parent.name == "worktrees" else (own,)


async def _rev_parse(folder: Path, *options: str) -> str | None:
    if not (git := shutil.which("git")):
        return None
    command = [git, "-c", "safe.directory=*", "-C", str(folder), "rev-parse", *options]
    process = await asyncio.create_subprocess_exec(*command, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL, env={})
    output, _ = await process.communicate()
    return output.decode().rstrip("\n") if process.returncode == 0 else None
