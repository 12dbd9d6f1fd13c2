"""Getting a session's thread ready to take a turn: granted, loaded, in its sandbox, and idle."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from config.live import LiveConfig
from config.settings import Project, Settings
from core.agents.codex import checks, rollout
from core.agents.codex.profiles import Sandbox
from core.agents.codex.threads import Threads
from core.agents.errors import CannotStart, Refused, ThreadBusy
from core.forks import reviews
from core.runtime.manager import RuntimeManager
from core.sandbox.boundary import CannotConfine
from core.sessions import actions as session_actions
from core.turns import prompts, tools
from core.turns.next_turn import TurnJob
from core.workspace import git, worktrees
from storage.db.database import Database
from storage.queries import sessions
from storage.states import Failure, Purpose
from storage.tables import Session
from storage.values import TurnSetup

FOREIGN_TURN_SECONDS = 5


class NotReady(Exception):
    """No turn can be sent, and trying again would not help."""

    def __init__(self, cause: Failure, detail: str = "") -> None:
        self.cause, self.detail = cause, detail


@dataclass(frozen=True)
class Ready:
    threads: Threads
    sandbox: Sandbox
    launch: TurnSetup
    base_commit: str | None
    """For a review of a branch, where that began."""


async def prepare(db: Database, config: LiveConfig, runtime: RuntimeManager, job: TurnJob) -> Ready:
    settings, session, content = await config.current(), job.session, job.brief.content
    project, reviewing = _project(settings, job), content.purpose is Purpose.REVIEW
    writable = project.writable and not content.purpose.read_only
    with _explained(session):
        folder = await _folder(db, config, session, project)
        threads = await runtime.attach()
        confined = await runtime.sandbox(threads, session.project, folder)
        base_commit = (
            await reviews.base_commit(config, session.project, folder, content.argument) if reviewing else None
        )
        session = await _open_thread(db, runtime, threads, session, confined)
        assert session.thread_id
        loaded = threads.subscribed[session.thread_id]
        newest, head = await asyncio.gather(_newest_of_idle(threads, session.thread_id), git.head(settings, folder))
        if writable:
            await runtime.guard.open(confined.access, job.request.id)
    launch = TurnSetup(
        runtime_id=threads.runtime_id,
        thread_id=session.thread_id,
        after_native_id=newest,
        rollout_start=await asyncio.to_thread(rollout.past_settled, Path(session.rollout or ""), session.rollout_start),
        folder=str(folder),
        writable=writable,
        head_before=head,
        model=session.model or loaded.model,
        effort=session.effort if session.model else loaded.effort,
        fingerprint=await reviews.fingerprint(settings, folder) if reviewing else None,
    )
    return Ready(threads, confined, launch, base_commit)


def _project(settings: Settings, job: TurnJob) -> Project:
    session = job.session
    if not (project := settings.granted(job.request.owner, session.group).get(session.project)):
        raise NotReady(Failure.GRANT_REVOKED)
    if session.project not in settings.local_projects:
        raise NotReady(Failure.PROJECT_MOVED)
    if project.fault:
        raise NotReady(Failure.PROJECT_DISABLED, project.fault)
    return project


async def _folder(db: Database, config: LiveConfig, session: Session, project: Project) -> Path:
    try:
        return await worktrees.enter(db, config, session, project)
    except (git.GitFailed, OSError) as error:
        raise NotReady(Failure.WORKTREE, str(error)) from error


@contextlib.contextmanager
def _explained(session: Session) -> Iterator[None]:
    try:
        yield
    except reviews.NotReviewable as error:
        raise NotReady(error.cause) from None
    except CannotConfine as error:
        raise NotReady(Failure.SANDBOX, str(error)) from error
    except git.GitFailed as error:
        raise NotReady(Failure.REPOSITORY_UNREADABLE, str(error)) from error
    except CannotStart as error:
        raise NotReady(Failure.RUNTIME_UNAVAILABLE, str(error)) from error
    except Refused as error:
        if "already has an active writer" in str(error):
            raise NotReady(Failure.THREAD_HELD) from error
        cause = Failure.THREAD_UNAVAILABLE if session.thread_id else Failure.RUNTIME_UNAVAILABLE
        raise NotReady(cause, str(error)) from error


async def _newest_of_idle(threads: Threads, thread_id: str) -> str | None:
    with contextlib.suppress(TimeoutError):
        while True:
            change = threads.next_change(thread_id)
            newest = await threads.newest_turn(thread_id)
            if not (newest and newest.in_progress):
                return newest.id if newest else None
            await asyncio.wait_for(change.wait(), FOREIGN_TURN_SECONDS)
    raise ThreadBusy


async def _open_thread(
    db: Database, runtime: RuntimeManager, threads: Threads, session: Session, confined: Sandbox
) -> Session:
    before_loading = partial(runtime.prepare_to_load, threads)
    if session.thread_id:
        try:
            if not (path := await threads.load(session.thread_id, confined, before_loading)):
                return session
            await _check_features(threads, session.thread_id)
            size = await asyncio.to_thread(rollout.size, path)
            return await db.write(session_actions.bind_thread, session.id, session.thread_id, str(path), size)
        except Refused:
            # Codex keeps nothing of a thread until its first message. Only such a thread may be replaced.
            if await db.read(sessions.has_history, session.id):
                raise
    await before_loading()
    thread_id, path = await threads.create(confined, prompts.INSTRUCTIONS, tools.SPECS)
    await _check_features(threads, thread_id)
    return await db.write(session_actions.bind_thread, session.id, thread_id, str(path), 0)


async def _check_features(threads: Threads, thread_id: str) -> None:
    try:
        await checks.features_are_allowed(threads.rpc, thread_id)
    except BaseException:
        # A thread that stays loaded would not be checked again.
        threads.subscribed[thread_id] = replace(threads.subscribed[thread_id], profile=None)
        raise
