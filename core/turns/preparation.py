"""Getting a session's thread ready to take a turn: granted, loaded, in its sandbox, and idle."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from config.live import LiveConfig
from config.settings import Project, Settings
from core.access import rule
from core.agents.base import Connection
from core.agents.errors import CannotStart, Refused, ThreadHeld
from core.agents.types import Bookmark, Thread, ThreadSpec
from core.forks import reviews
from core.runtime.manager import RuntimeManager
from core.sandbox.boundary import CannotConfine
from core.sandbox.repository.guard import Guard
from core.sandbox.sandboxes import Sandboxes
from core.sessions import actions as session_actions
from core.sessions import models
from core.traces.tracer import Tracer
from core.turns import prompts, tools
from core.turns.next_turn import TurnJob
from core.workspace import git, worktrees
from storage.db.database import Database
from storage.queries import sessions
from storage.states import Failure, Purpose
from storage.tables import Session
from storage.values import TurnSetup


class NotReady(Exception):
    """No turn can be sent, and trying again would not help."""

    def __init__(self, cause: Failure, detail: str = "") -> None:
        self.cause, self.detail = cause, detail


@dataclass(frozen=True)
class Ready:
    connection: Connection
    setup: TurnSetup
    base_commit: str | None
    """For a review of a branch, this is where the branch began."""


class Preparation:
    def __init__(
        self,
        db: Database,
        config: LiveConfig,
        runtime: RuntimeManager,
        sandboxes: Sandboxes,
        guard: Guard,
        tracer: Tracer,
    ) -> None:
        self._db, self._config, self._runtime, self._sandboxes, self._guard = db, config, runtime, sandboxes, guard
        self._tracer = tracer

    async def prepare(self, job: TurnJob) -> Ready:
        settings, session, content = await self._config.current(), job.session, job.brief.content
        granted = await self._db.read(rule.project_of, settings, job.request.owner, session)
        project, reviewing = _usable(granted, settings, session), content.purpose is Purpose.REVIEW
        writable, base_commit = project.writable and not content.purpose.read_only, None
        with _explained(session):
            folder = await self._folder(session, project)
            await self._runtime.replace_if_outdated()
            connection = await self._runtime.attach()
            sandbox = await self._sandboxes.for_turn(session.project, folder)
            if reviewing:
                base_commit = await reviews.base_commit(self._sandboxes, session.project, folder, content.argument)
            thread = await self._open_thread(
                connection, session, ThreadSpec(sandbox, prompts.INSTRUCTIONS, tools.SPECS)
            )
            choice = models.in_use(session, models.default_of(project, await connection.default_model(folder)))
            since = thread.loaded_at or Bookmark(session.rollout or "", session.rollout_start)
            start, head = await asyncio.gather(connection.await_idle(thread.id, since), git.head(settings, folder))
            if writable:
                await self._guard.open(sandbox.access, job.request.id)
            await self._tracer.watch(thread.id, session.project, sandbox)
        setup = TurnSetup(
            runtime_id=connection.runtime_id,
            thread_id=thread.id,
            after_native_id=start.after_native_id,
            rollout_start=start.offset,
            folder=str(folder),
            writable=writable,
            head_before=head,
            model=choice.model,
            effort=choice.effort,
            fingerprint=await reviews.fingerprint(settings, folder) if reviewing else None,
        )
        return Ready(connection, setup, base_commit)

    async def _folder(self, session: Session, project: Project) -> Path:
        try:
            return await worktrees.enter(self._db, self._sandboxes, session, project)
        except (git.GitFailed, OSError) as error:
            raise NotReady(Failure.WORKTREE, str(error)) from error

    async def _open_thread(self, connection: Connection, session: Session, spec: ThreadSpec) -> Thread:
        try:
            thread = await connection.open_thread(session.thread_id, spec)
        except Refused:
            # An agent may keep nothing of a thread until its first message. Only such a thread may be replaced.
            if not session.thread_id or await self._db.read(sessions.has_history, session.id):
                raise
            thread = await connection.open_thread(None, spec)
        if at := thread.loaded_at:
            await self._db.write(session_actions.bind_thread, session.id, thread.id, at.log, at.offset)
        return thread


def _usable(project: Project | None, settings: Settings, session: Session) -> Project:
    if not project:
        raise NotReady(Failure.GRANT_REVOKED)
    if session.project not in settings.local_projects:
        raise NotReady(Failure.PROJECT_MOVED)
    if project.fault:
        raise NotReady(Failure.PROJECT_DISABLED, project.fault)
    return project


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
    except ThreadHeld as error:
        raise NotReady(Failure.THREAD_HELD) from error
    except Refused as error:
        cause = Failure.THREAD_UNAVAILABLE if session.thread_id else Failure.RUNTIME_UNAVAILABLE
        raise NotReady(cause, str(error)) from error
