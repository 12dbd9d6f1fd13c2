"""A git worktree and a branch for each session, in projects that ask for them. The branch is never removed."""

import asyncio
import contextlib
import hashlib
from pathlib import Path

import structlog

from config.settings import Project, Settings
from core import git
from core.codex import inspect
from core.codex.threads import Threads
from core.git import GitFailed
from storage import sessions
from storage.database import Database
from storage.tables import Session

log = structlog.get_logger()


_changing = asyncio.Lock()


def folder_of(settings: Settings, session: Session, project: Project) -> Path:
    """Where the session works."""
    if not project.worktrees:
        return project.path
    # Another store, or another path for the project, must not lead to a branch or folder that is in use.
    mark = hashlib.sha256(f"{project.path} {session.opened_at}".encode()).hexdigest()[:6]
    return settings.shared_dir / "worktrees" / f"{session.id}-{mark}"


def as_it_is(settings: Settings, session: Session, project: Project) -> Project:
    """The project as this session has it now. Until its first turn has made a worktree, that is the project itself."""
    return project.model_copy(update={"path": folder_of(settings, session, project)}) if session.worktree else project


async def enter(db: Database, settings: Settings, session: Session, project: Project) -> Project:
    """The project as this session is to have it. Each step is safe to repeat after a crash."""
    if not project.worktrees:
        return project
    folder = folder_of(settings, session, project)
    async with _changing:
        if (await db.read(sessions.get, session.id)).worktree != str(folder) or not (folder / ".git").exists():
            if await git.run(project.path, "rev-parse", "--show-prefix"):
                raise GitFailed(f"{project.path} is not the top of its repository")
            branch = f"carryon/{folder.name}"
            if not await git.run(project.path, "branch", "--list", branch):
                await git.run(project.path, "branch", branch, session.base_commit or "HEAD")
            if not (folder / ".git").exists():
                await git.run(project.path, "worktree", "add", "--force", str(folder), branch)
            await db.write(sessions.set_worktree, session.id, str(folder))
    return project.model_copy(update={"path": folder})


async def sweep(db: Database, settings: Settings, threads: Threads) -> None:
    """Remove the worktrees of closed sessions, unless they hold anything that is not committed."""
    async with _changing:
        loaded = await threads.loaded()
        for session in await db.read(sessions.closed_with_worktree):
            project, folder = settings.local_projects.get(session.project), Path(session.worktree or "")
            if project and session.thread_id not in loaded and await inspect.all_is_saved(threads, folder):
                with contextlib.suppress(GitFailed):
                    # Forced, so that git does not look into the worktree again, outside the sandbox.
                    await git.run(project.path, "worktree", "remove", "--force", str(folder))
                    await db.write(sessions.set_worktree, session.id, None)
                    log.info("worktree_removed", session=session.id)
