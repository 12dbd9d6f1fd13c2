"""Seeing each fork through: making it, using it once, and releasing it. Using and releasing are separate steps."""

import asyncio
import contextlib
from functools import partial

import structlog
from pydantic import ValidationError
from sqlalchemy.exc import OperationalError

from config.live import LiveConfig
from core.agents.codex.forks import ForkSpec
from core.agents.codex.threads import Threads
from core.agents.errors import AgentError, Disconnected, ForkAlreadyAdopted, ForkInputChanged, ForkNotSent
from core.forks import actions as fork_actions
from core.forks import branches, proposals, reviews, schemas
from core.runtime.manager import RuntimeManager
from core.sandbox.boundary import CannotConfine
from core.workspace import git, worktrees
from storage.db.database import Database
from storage.queries import forks
from storage.queries.forks import ForkJob
from storage.states import ForkOutcome, Purpose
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
    def __init__(self, db: Database, config: LiveConfig, runtime: RuntimeManager) -> None:
        self._db, self._config, self._runtime = db, config, runtime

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
        fork, threads = job.fork, await self._runtime.attach()
        if fork.thread_id or (fork.runtime_id and not threads.forks.has(fork.id)):
            raise _Unusable(ForkOutcome.LOST)  # its reply and its events went to a connection that has closed
        through = fork.through or await threads.last_finished(fork.source_thread)
        if not through:
            raise _Unusable(ForkOutcome.NO_TURN)
        order, thread_id = await self._adopt(job, threads, through)
        if fork.purpose is Purpose.FORK:
            head = await git.head(self._config.settings, order.sandbox.folder)
            await self._db.write_retrying(branches.forked, fork.id, thread_id, head)
        elif await self._db.write_retrying(fork_actions.adopt, fork.id, thread_id):
            await self._convert(fork, threads, thread_id, order)

    async def _adopt(self, job: ForkJob, threads: Threads, through: str) -> tuple[ForkSpec, str]:
        """Each wait begins with a fresh look at the grant and the sandbox."""
        for _ in range(WAITS_FOR_A_FORK):
            order = await self._order(job, threads, through)
            intend = partial(self._intend, job.fork, threads, order)
            try:
                async with asyncio.timeout(self._config.settings.deadlines.interrupt_seconds):
                    return order, await threads.forks.adopt(job.fork.id, order, intend)
            except TimeoutError:
                log.warning("fork_late", fork=job.fork.id)
            except ForkInputChanged:
                raise _Unusable(ForkOutcome.CHANGED) from None
        raise _Unusable(ForkOutcome.UNANSWERED)

    async def _intend(self, fork: Fork, threads: Threads, order: ForkSpec, rpc_id: int) -> bool:
        return await self._db.write_retrying(
            fork_actions.intend, fork.id, threads.runtime_id, order.through, order.sha256, rpc_id
        )

    async def _order(self, job: ForkJob, threads: Threads, through: str) -> ForkSpec:
        fork, session, settings = job.fork, job.session, await self._config.current()
        if not (project := settings.granted(job.request.owner, session.group).get(session.project)):
            raise _Unusable(ForkOutcome.CHANGED)
        try:
            folder = worktrees.present_folder(settings, session, project)
            confined = await self._runtime.sandbox(threads, session.project, folder)
        except (CannotConfine, git.GitFailed) as error:
            raise _Unusable(ForkOutcome.FAILED, str(error)) from error
        typed = schemas.TYPES.get(fork.purpose)
        prompt, schema = schemas.PROMPTS.get(fork.purpose), typed.model_json_schema() if typed else None
        return ForkSpec(fork.source_thread, through, confined, fork.model, fork.effort, prompt, schema)

    async def _convert(self, fork: Fork, threads: Threads, thread_id: str, order: ForkSpec) -> None:
        try:
            async with asyncio.timeout(min(CONVERSION_SECONDS, self._config.settings.deadlines.silence_seconds)):
                turn, used = await threads.forks.convert(thread_id, order)
        except TimeoutError:
            raise _Unusable(ForkOutcome.UNANSWERED) from None
        if turn.status != "completed":
            raise _Unusable(ForkOutcome.FAILED, turn.error.message if turn.error else turn.status, used)
        said = next((item.text for item in reversed(turn.items) if item.type == "agentMessage"), "")
        try:
            result = schemas.TYPES[fork.purpose].model_validate_json(said).model_dump()
        except ValidationError:
            raise _Unusable(ForkOutcome.INVALID, said, used) from None
        reviewed = fork.purpose is Purpose.REVIEW
        now = await reviews.fingerprint(self._config.settings, order.sandbox.folder) if reviewed else None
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
        threads = None
        with contextlib.suppress(AgentError, TimeoutError):
            threads = await self._runtime.attach(start=False)
            if threads.runtime_id == job.runtime.id:
                await threads.forks.release(fork.id, fork.thread_id, seconds)
                await self._db.write(fork_actions.mark_released, fork.id, "acknowledged")
                return
        log.warning("fork_not_released", fork=fork.id)
        await self._db.write(fork_actions.postpone_release, fork.id, pause=seconds)
        stuck = fork.failures + 1 >= FAILURES_BEFORE_RECONNECTING
        if threads and stuck and not await self._db.read(forks.any_in_use, job.runtime.id):
            await threads.rpc.close()  # which ends the subscription, and any wait for a reply that was lost
