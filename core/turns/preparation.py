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
from core.requests import daily_limit
from core.runtime.manager import RuntimeManager
from core.sandbox.boundary import CannotConfine
from core.sandbox.repository import authors
from core.sandbox.repository.guard import Guard
from core.sandbox.sandboxes import Sandboxes
from core.sessions import actions as session_actions
from core.sessions import models
from core.traces.tracer import Tracer
from core.turns import prompts, tools
from core.turns.next_turn import TurnJob
from core.workspace import git, worktrees
from storage.db.database import Database, Tx
from storage.queries import people, questions, sessions
from storage.states import Failure, Purpose
from storage.tables import Request, Session, Turn
from storage.values import CheckResult, TurnSetup


class NotReady(Exception):
    """No turn can be sent, and trying again would not help."""

    def __init__(self, cause: Failure, detail: str = "", ran: CheckResult | None = None) -> None:
        self.cause, self.detail, self.ran = cause, detail, ran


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
        project, folder = await self.workplace(job, settings)
        reviewing = content.purpose is Purpose.REVIEW
        writable, base_commit = project.writable and not content.purpose.read_only, None
        with explained(session):
            await self._runtime.replace_if_outdated()
            connection = await self._runtime.attach()
            sandbox = await self._sandboxes.for_turn(session.project, folder)
            if reviewing:
                base_commit = await reviews.base_commit(self._sandboxes, session.project, folder, content.argument)
            if content.purpose.read_only:
                await self._forget_approvals(connection, session)
            thread = await self._open_thread(
                connection, session, ThreadSpec(sandbox, prompts.INSTRUCTIONS, tools.SPECS)
            )
            default = models.default_of(session, project, await connection.default_model(folder))
            choice = models.in_use(session, default)
            since = thread.loaded_at or Bookmark(session.rollout or "", session.rollout_start)
            start, head = await asyncio.gather(connection.await_idle(thread.id, since), git.head(settings, folder))
            if writable:
                await self._guard.open(sandbox.access, job.request.id)
            await self._tracer.watch(thread.id, settings, session.project, sandbox)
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

    async def workplace(self, job: TurnJob, settings: Settings) -> tuple[Project, Path]:
        """Return the project, if the request's owner may use it, and the session's folder, which is made if need be."""
        granted = await self._db.read(rule.project_of, settings, job.request.owner, job.session)
        project = _usable(granted, settings, job.session)
        if not job.work and (over := await self._db.read(daily_limit.reached, settings, job.request)):
            raise NotReady(over.cause, f"{over.used:,} / {over.limit:,}")
        with explained(job.session):
            try:
                return project, await worktrees.enter(self._db, self._sandboxes, job.session, project)
            except worktrees.NoBaseBranch as error:
                raise NotReady(Failure.BASE_BRANCH, ran=error.ran) from error
            except (git.GitFailed, OSError) as error:
                raise NotReady(Failure.WORKTREE, str(error)) from error

    async def name_author(self, turn: Turn) -> None:
        """Call this once the turn has its folder, since until then someone else's turn may take it."""
        settings = self._config.settings
        if not turn.writable:
            return
        project, owner, name = await self._db.read(_author_of, turn)
        if project not in settings.projects:
            raise NotReady(Failure.GRANT_REVOKED)
        try:
            await authors.switch_to(settings, project, Path(turn.folder), owner, name)
        except OSError as error:
            raise NotReady(Failure.OTHER, f"The author of its commits could not be set: {error}") from error

    async def _forget_approvals(self, connection: Connection, session: Session) -> None:
        """A path that was opened for the whole session stays writable in a read-only turn, until a reload."""
        opened = await self._db.read(questions.paths_opened, session.id, connection.runtime_id)
        if opened and session.thread_id:
            with contextlib.suppress(Refused):
                await connection.unload_if_idle(session.thread_id, _always)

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


async def _always() -> bool:
    return True


def _author_of(tx: Tx, turn: Turn) -> tuple[str, str, str | None]:
    """Return the turn's project, and the id and the name of the person who asked."""
    owner = tx.get_one(Request, turn.request_id).owner
    return sessions.get(tx, turn.session_id).project, owner, people.name_of(tx, owner)


def _usable(project: Project | None, settings: Settings, session: Session) -> Project:
    if not project:
        raise NotReady(Failure.GRANT_REVOKED)
    if session.project not in settings.local_projects:
        raise NotReady(Failure.PROJECT_MOVED)
    if project.fault:
        raise NotReady(Failure.PROJECT_DISABLED, project.fault)
    return project


@contextlib.contextmanager
def explained(session: Session) -> Iterator[None]:
    """Turn each error that trying again would not mend into `NotReady`."""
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
