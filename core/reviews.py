"""What a review is to look at, and whether the workspace has changed since it did."""

import asyncio
import contextlib
from pathlib import Path

from core import git
from core.codex import inspect
from core.codex.history import sha256
from core.codex.threads import Threads
from storage import proposals
from storage.database import Database
from storage.states import Failure


class NotReviewable(Exception):
    def __init__(self, cause: Failure) -> None:
        self.cause = cause


async def base_commit(threads: Threads, folder: Path, base: str) -> str | None:
    """The commit to compare the workspace with. None, without a `base`, for the uncommitted changes."""
    if (uncommitted := await inspect.status(threads, folder)) is None:
        raise NotReviewable(Failure.NO_REPOSITORY)
    commit = await inspect.merge_base(threads, folder, base) if base else None
    if base and not commit:
        raise NotReviewable(Failure.UNKNOWN_BASE)
    if not uncommitted and commit in (None, await git.head(folder)):
        raise NotReviewable(Failure.NOTHING_TO_REVIEW)
    return commit


async def fingerprint(folder: Path) -> str:
    """Changes with HEAD, and with any file that git does not ignore. No file is read, so git runs no filter."""
    try:
        listed = await git.run(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    except git.GitFailed:
        return ""
    return sha256([await git.head(folder), await asyncio.to_thread(_stamps, folder, listed)])


async def recheck(db: Database, near: str) -> None:
    """Have the card of each review in or around this folder say so if it is out of date."""
    for folder in await db.glance(proposals.watched, near):
        await db.write(proposals.compare, folder, await fingerprint(Path(folder)))


def _stamps(folder: Path, listed: str) -> dict[str, tuple[int, int, int]]:
    stamps = {}
    for name in filter(None, listed.split("\0")):
        with contextlib.suppress(OSError):
            status = (folder / name).lstat()
            stamps[name] = status.st_mode, status.st_size, status.st_mtime_ns
    return stamps
