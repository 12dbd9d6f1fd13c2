"""What a review is to look at, and whether the workspace has changed since it did."""

import asyncio
import contextlib
import secrets
from pathlib import Path

from config.settings import Settings
from core.digest import sha256
from core.forks import proposals
from core.sandbox.sandboxes import Sandboxes
from core.workspace import git
from core.workspace.inspect import WorkingTree
from storage.db.database import Database
from storage.states import Failure


class NotReviewable(Exception):
    def __init__(self, cause: Failure) -> None:
        self.cause = cause


async def base_commit(sandboxes: Sandboxes, project: str, folder: Path, base: str) -> str | None:
    """Return the commit to compare the workspace with. Without a `base` it is None, for the uncommitted changes."""
    if not (tree := await WorkingTree.of(sandboxes, project, folder)):
        raise NotReviewable(Failure.NO_REPOSITORY)
    uncommitted = await tree.status()
    commit = await tree.merge_base(base) if base else None
    if base and not commit:
        raise NotReviewable(Failure.UNKNOWN_BASE)
    if not uncommitted and commit in (None, await git.head(tree.settings, folder)):
        raise NotReviewable(Failure.NOTHING_TO_REVIEW)
    return commit


async def fingerprint(settings: Settings, folder: Path) -> str:
    """Return a digest that changes with HEAD, and with any file that git does not ignore.

    No file is read, so git runs no filter. A workspace that cannot be read gets a digest that equals no other.
    """
    with contextlib.suppress(git.GitFailed):
        if (head := await git.head(settings, folder)) != git.UNKNOWN:
            return await asyncio.to_thread(_digest, head, folder, await git.file_names(settings, folder))
    return secrets.token_hex(32)


async def recheck(db: Database, settings: Settings, near: str) -> None:
    """Have the card of each review in or around this folder say so if it is out of date."""
    for folder in await db.read(proposals.watched, near):
        await db.write(proposals.compare, folder, await fingerprint(settings, Path(folder)))


def _digest(head: str | None, folder: Path, names: list[str]) -> str:
    stamps = {}
    for name in names:
        with contextlib.suppress(OSError):
            status = (folder / name).lstat()
            stamps[name] = status.st_mode, status.st_size, status.st_mtime_ns
    return sha256([head, stamps])
