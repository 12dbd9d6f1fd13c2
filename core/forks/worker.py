"""Seeing each fork through: making it, using it once, and releasing it. Using and releasing are separate steps."""

import asyncio
import contextlib
from functools import partial

import structlog
from pydantic import ValidationError
from sqlalchemy.exc import OperationalError

from config.live import LiveConfig
from core.access import rule
from core.agents.base import Connection
from core.agents.errors import AgentError, Disconnected, ForkAlreadyAdopted, ForkInputChanged, ForkNotSent
from core.agents.types import ForkSpec
from core.forks import actions as fork_actions
from core.forks import branches, proposals, reviews, schemas
from core.runtime.manager import RuntimeManager
from core.sandbox.boundary import CannotConfine
from core.sandbox.sandboxes import Sandboxes
from core.workspace import git, worktrees
from storage.db.database import Database
from storage.queries import forks
from storage.queries.forks import ForkJob
from storage.states import ForkOutcome, Purpose, TurnStatus
from storage.tables import Fork
from storage.values import Usage

log = structlog.get_logger()

WAITS_FOR_A_FORK = 3
CONVERSION_SECONDS = 300
FAILURES_BEFORE_RECONNECTING = 3
LOOK_SECONDS = 0.1


class _Unusable(Exception):
    def __init__(self, why: ForkOutcome, detail: str = "", used: Usage | None = None) -> None:
        self.why, self.detail, self.used = why, detail, used


class ForkWorker:
    def __init__(self, db: Database, config: LiveConfig, runtime: RuntimeManager, sandboxes: Sandboxes) -> None:
        self._db, self._config, self._runtime, self._sandboxes = db, config, runtime, sandboxes

    async def step(self, fork_id: str) -> None:
        if not (job := await self._db.read(forks.due, fork_id)):
            return
        structlog.contextvars.bind_contextvars(request=job.request.id)
        await (self._release(job) if job.fork.outcome else self._use_unless_stopped(job))

    async def _use_unless_stopped(self, job: ForkJob) -> None:
        using = asyncio.create_task(self._use(job))
        try:
            while not (await asyncio.wait([using], timeout=LOOK_SECONDS))[0]:
                with contextlib.suppress(OperationalError):
                    if not await self._db.read(forks.undecided, job.request.id):
                        return
            using.result()
        except _Unusable as error:
            await self._give_up(job.fork, error)
        except (AgentError, ForkAlreadyAdopted, ForkNotSent) as error:
            why = ForkOutcome.LOST if isinstance(error, Disconnected | ForkNotSent) else ForkOutcome.FAILED
            await self._give_up(job.fork, _Unusable(why, str(error)))
        finally:
            using.cancel()

    async def _use(self, job: ForkJob) -> None:
        fork, connection = job.fork, await self._runtime.attach()
        if fork.thread_id or (fork.runtime_id and not connection.forks.has(fork.id)):
            raise _Unusable(ForkOutcome.LOST)  # Its reply and its events went to a connection that has closed.
        through = fork.through or await connection.forks.last_finished_turn(fork.source_thread)
        if not through:
            raise _Unusable(ForkOutcome.NO_TURN)
        spec, thread_id = await self._adopt(job, connection, through)
        if fork.purpose is Purpose.FORK:
            head = await git.head(self._config.settings, spec.sandbox.access.folder)
            await self._db.write_retrying(branches.forked, fork.id, thread_id, head)
        elif await self._db.write_retrying(fork_actions.adopt, fork.id, thread_id):
            await self._convert(fork, connection, thread_id, spec)

    async def _adopt(self, job: ForkJob, connection: Connection, through: str) -> tuple[ForkSpec, str]:
        """Each wait begins with a fresh look at the grant and the sandbox."""
        for _ in range(WAITS_FOR_A_FORK):
            spec = await self._spec(job, through)
            intend = partial(self._intend, job.fork, connection, spec)
            try:
                async with asyncio.timeout(self._config.settings.deadlines.interrupt_seconds):
                    return spec, await connection.forks.adopt(job.fork.id, spec, intend)
            except TimeoutError:
                log.warning("fork_late", fork=job.fork.id)
            except ForkInputChanged:
                raise _Unusable(ForkOutcome.CHANGED) from None
        raise _Unusable(ForkOutcome.UNANSWERED)

    async def _intend(self, fork: Fork, connection: Connection, spec: ForkSpec, rpc_id: int) -> bool:
        return await self._db.write_retrying(
            fork_actions.intend, fork.id, connection.runtime_id, spec.through, spec.sha256, rpc_id
        )

    async def _spec(self, job: ForkJob, through: str) -> ForkSpec:
        fork, session, settings = job.fork, job.session, await self._config.current()
        if not (project := await self._db.read(rule.project_of, settings, job.request.owner, session)):
            raise _Unusable(ForkOutcome.CHANGED)
        try:
            folder = worktrees.present_folder(settings, session, project)
            sandbox = await self._sandboxes.for_turn(session.project, folder)
        except (CannotConfine, git.GitFailed) as error:
            raise _Unusable(ForkOutcome.FAILED, str(error)) from error
        typed = schemas.TYPES.get(fork.purpose)
        prompt, schema = schemas.PROMPTS.get(fork.purpose), typed.model_json_schema() if typed else None
        return ForkSpec(fork.source_thread, through, sandbox, fork.model, fork.effort, prompt, schema)

    async def _convert(self, fork: Fork, connection: Connection, thread_id: str, spec: ForkSpec) -> None:
        try:
            async with asyncio.timeout(min(CONVERSION_SECONDS, self._config.settings.deadlines.silence_seconds)):
                turn, used = await connection.forks.convert(thread_id, spec)
        except TimeoutError:
            raise _Unusable(ForkOutcome.UNANSWERED) from None
        if turn.status is not TurnStatus.COMPLETED:
            raise _Unusable(ForkOutcome.FAILED, turn.detail or turn.status, used)
        try:
            result = schemas.TYPES[fork.purpose].model_validate_json(turn.answer).model_dump()
        except ValidationError:
            raise _Unusable(ForkOutcome.INVALID, turn.answer, used) from None
        reviewed = fork.purpose is Purpose.REVIEW
        now = await reviews.fingerprint(self._config.settings, spec.sandbox.access.folder) if reviewed else None
        await self._db.write_retrying(proposals.converted, fork.id, result, used, now)

    async def _give_up(self, fork: Fork, error: _Unusable) -> None:
        log.warning("fork_unusable", fork=fork.id, why=str(error.why))
        if fork.purpose is Purpose.FORK:
            await self._db.write_retrying(branches.not_forked, fork.id, error.why, error.detail)
        else:
            await self._db.write_retrying(proposals.not_converted, fork.id, error.why, error.used, error.detail)

    async def _release(self, job: ForkJob) -> None:
        fork, seconds = job.fork, (await self._config.current()).deadlines.interrupt_seconds
        if not job.runtime or job.runtime.ending:
            await self._db.write(
                fork_actions.mark_released, fork.id, f"runtime_{job.runtime.ending}" if job.runtime else "never_sent"
            )
            return
        connection = None
        with contextlib.suppress(AgentError, TimeoutError):
            connection = await self._runtime.attach(start=False)
            if connection.runtime_id == job.runtime.id:
                await connection.forks.release(fork.id, fork.thread_id, seconds)
                await self._db.write(fork_actions.mark_released, fork.id, "acknowledged")
                return
        log.warning("fork_not_released", fork=fork.id)
        await self._db.write(fork_actions.postpone_release, fork.id, pause=seconds)
        stuck = fork.failures + 1 >= FAILURES_BEFORE_RECONNECTING
        if connection and stuck and not await self._db.read(forks.any_in_use, job.runtime.id):
            await connection.close()  # This ends the subscription, and any wait for a reply that was lost.
