"""A git worktree and a branch for each session, in projects that ask for them. The branch is never removed.

A checkout runs filters and follows links in the git folder, so worktrees are made and removed inside the sandbox.
"""

import asyncio
import contextlib
import hashlib
import shutil
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import structlog

from config.settings import Project, Settings
from core.sandbox import untrusted_files
from core.sandbox.boundary import CannotConfine
from core.sandbox.confined import Confined
from core.sandbox.repository import protection
from core.sandbox.sandboxes import Sandboxes
from core.sessions import actions as session_actions
from core.sessions import availability
from core.workspace import git
from core.workspace.git import GitFailed
from core.workspace.inspect import WorkingTree
from storage.db.database import Database
from storage.queries import sessions
from storage.tables import Session
from storage.values import CheckResult

log = structlog.get_logger()

CHECKOUT_SECONDS = 600
INSTALLED = ("node_modules", ".venv", "venv", "*.egg-info", "__pycache__", ".pytest_cache")
"""A set-up can make these folders again, so they do not keep a worktree from being removed."""

_changing = defaultdict[Path, asyncio.Lock](asyncio.Lock)


class NoBaseBranch(GitFailed):
    """Git could not start a branch from the project's `base_branch`."""

    def __init__(self, ran: CheckResult) -> None:
        super().__init__(ran.output)
        self.ran = ran


def folder_of(settings: Settings, session: Session, project: Project) -> Path:
    """Return the folder in which the session works."""
    if not project.worktrees:
        return project.path
    # Another store, or another path for the project, must not lead to a branch or folder that is in use.
    mark = hashlib.sha256(f"{project.path} {session.opened_at}".encode()).hexdigest()[:6]
    name = f"{session.id}-{mark}"
    if session.worktree and Path(session.worktree).name == name:
        return Path(session.worktree)
    return settings.shared_with(session.project) / "worktrees" / name


def present_folder(settings: Settings, session: Session, project: Project) -> Path:
    """Until the session's first turn has made its worktree, this is the project's own folder."""
    return folder_of(settings, session, project) if session.worktree else project.path


async def enter(db: Database, sandboxes: Sandboxes, session: Session, project: Project) -> Path:
    """Return the session's folder, and make it if need be. Each step is safe to repeat after a crash."""
    folder = folder_of(sandboxes.config.settings, session, project)
    if not project.worktrees or (await _is_on_record(db, session, folder) and (folder / ".git").exists()):
        return folder
    if git.top(project.path) != project.path or not git.stores(project.path):
        raise GitFailed(f"{project.path} is not the top of its repository")
    async with _changing[project.path]:
        if not await _is_on_record(db, session, folder) and _was_cut_short(folder):
            await asyncio.to_thread(shutil.rmtree, folder)
        if not (folder / ".git").exists():
            await db.write(session_actions.forget_set_up, session.id)
            confined, branch = await _checkout_sandbox(sandboxes, session.project, folder), f"carryon/{folder.name}"
            if not await _git(confined, "branch", "--list", branch):
                await _git(confined, "branch", "--no-track", branch, await _start_of(confined, session, project))
            await _git(confined, "worktree", "add", "--force", "--force", str(folder), branch)
        if git.stores(folder)[:1] != git.stores(project.path)[:1]:
            raise GitFailed(f"{folder} belongs to another repository")
        await db.write(session_actions.set_worktree, session.id, str(folder))
    return folder


async def sweep(db: Database, sandboxes: Sandboxes, agent: str, loaded: Collection[str]) -> None:
    """Remove the worktrees of the agent's finished sessions, unless they hold anything that is not committed."""
    for session in await db.read(availability.with_spare_worktree):
        project = sandboxes.config.settings.local_projects.get(session.project)
        if project and session.agent == agent and session.thread_id not in loaded:
            with contextlib.suppress(GitFailed, CannotConfine, OSError):
                await _remove_if_saved(db, sandboxes, session, project)


async def _remove_if_saved(db: Database, sandboxes: Sandboxes, session: Session, project: Project) -> None:
    folder = Path(session.worktree or "")
    tree = await WorkingTree.of(sandboxes, session.project, folder)
    if not tree or not await tree.all_is_saved(INSTALLED if session.set_up else ()):
        return
    async with _changing[project.path]:
        # Once this is committed, a session that is opened again waits here for a new worktree.
        if not await db.write(session_actions.give_up_worktree, session.id):
            return
        await _git(
            await _checkout_sandbox(sandboxes, session.project, folder), "worktree", "remove", "--force", str(folder)
        )
    log.info("worktree_removed", session=session.id)


async def _start_of(confined: Confined, session: Session, project: Project) -> str:
    """Return the commit at which the session's branch starts. A fork goes on from where its source was."""
    if session.base_commit or not project.base_branch:
        return session.base_commit or "HEAD"
    words = ("rev-parse", "--verify", f"{project.base_branch}^{{commit}}")
    ran = await confined.git(confined.access.folder, *words, seconds=git.SECONDS)
    if ran.code:
        raise NoBaseBranch(CheckResult(f"git {' '.join(words)}", ran.code, ran.errors))
    return ran.output.decode().strip()


async def _is_on_record(db: Database, session: Session, folder: Path) -> bool:
    return (await db.read(sessions.get, session.id)).worktree == str(folder)


def _was_cut_short(folder: Path) -> bool:
    """Git keeps a worktree locked until its first checkout is complete."""
    with contextlib.suppress(OSError, IndexError):
        own = git.stores(folder)[1] if git.top(folder) == folder else folder
        return untrusted_files.read(own / "locked", 100).strip() == b"initializing"
    return False


async def _checkout_sandbox(sandboxes: Sandboxes, name: str, worktree: Path) -> Confined:
    """Return the project's sandbox, in which only the repository's git folder and this worktree can be written."""
    settings, sandbox = sandboxes.config.settings, await sandboxes.for_project(name)
    folder = sandbox.access.folder
    common = git.stores(folder)[0]
    protection.seal((common,))
    worktree.parent.mkdir(parents=True, exist_ok=True)
    protected = [path for path in await protection.paths(settings, folder) if path != common / "worktrees"]
    access = replace(sandbox.access, writable=(common, worktree.parent), protected=(settings.shared_dir, *protected))
    return await sandboxes.proven(access, sandbox.network)


async def _git(confined: Confined, *words: str) -> bytes:
    ran = await confined.git(confined.access.folder, *words, seconds=CHECKOUT_SECONDS)
    if ran.code:
        raise GitFailed(ran.errors)
    return ran.output
