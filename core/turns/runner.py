"""Starting a session's turns, one at a time: commit the intent, send it once, and resolve any doubt about it.

Each step does one job and returns. If it fails, or Carryon dies, the next step finds the same job in the rows.
"""

import asyncio
import contextlib

import structlog

from config.live import LiveConfig
from core.agents.codex.history import NativeTurn
from core.agents.codex.rpc import CALL_SECONDS
from core.agents.codex.threads import Threads
from core.agents.errors import CannotStart, Disconnected, Refused, ThreadBusy, Unresponsive
from core.continuation.worker import ContinuationWorker
from core.give_up import engine as give_up
from core.requests.cancellation import Halted, unless_halted
from core.requests.downloads import Downloads
from core.runtime.manager import RuntimeManager, Unproven
from core.turns import actions as turn_actions
from core.turns import next_turn, prompts
from core.turns.follower import Follower, since
from core.turns.next_turn import TurnJob
from core.turns.preparation import NotReady, Ready, prepare
from storage.db.database import Database
from storage.queries import requests
from storage.states import Failure, NoticeKind, TurnKind, TurnStatus
from storage.tables import Turn, Work
from storage.values import Outcome, Prompt

log = structlog.get_logger()

READS_APART_SECONDS = 1


class Runner:
    def __init__(
        self,
        db: Database,
        config: LiveConfig,
        runtime: RuntimeManager,
        continuations: ContinuationWorker,
        downloads: Downloads,
    ) -> None:
        self._db, self._config, self._runtime, self._continuations = db, config, runtime, continuations
        self._downloads, self._follower = downloads, Follower(db, config, runtime)
        self._capacity = config.settings.codex.max_turns

    async def step(self, session_id: int) -> None:
        if not (job := await self._db.read(next_turn.next_job, session_id)):
            return
        structlog.contextvars.bind_contextvars(request=job.request.id)  # for the rest of this step's task
        with contextlib.suppress(Halted):
            if job.turn:
                await self._recover(job, job.turn)
            elif job.work:
                await self._continue(job, job.work)
            elif self._downloads.needed_for(job):
                await self._downloads.fetch(job)  # the session then waits for a slot again
            else:
                await self._start(job)

    async def _start(self, job: TurnJob) -> None:
        materials = self._downloads.result_for(job)
        try:
            ready = await self._prepare(job)
        except NotReady as error:
            log.warning("turn_not_started", cause=str(error.cause), detail=error.detail)
            await self._db.write(turn_actions.fail_to_start, job.request.id, error.cause, error.detail)
            return
        except ThreadBusy:
            await self._db.write(turn_actions.report_stall, job.request.id, NoticeKind.THREAD_BUSY)
            raise
        except Disconnected as error:
            if isinstance(error, Unresponsive) or self._db.retries.of(give_up.TURNS.worker, job.session.id).stuck:
                await self._db.write(turn_actions.report_stall, job.request.id)
            raise
        prompt = prompts.build(job, materials, ready.base_commit)
        left_out = materials.left_out if materials else ()
        if turn := await self._db.write(
            turn_actions.begin, job.request.id, ready.launch, prompt, self._capacity, left_out
        ):
            self._downloads.forget(job)
            await self._send(turn, prompt, ready)

    async def _continue(self, job: TurnJob, work: Work) -> None:
        ready = None
        with contextlib.suppress(NotReady, ThreadBusy, Disconnected, Unproven):  # the last check finds the reason
            ready = await self._prepare(job)
        ruling = await self._continuations.last_check(work, thread_ready=ready is not None)
        if ruling and ready:
            prompt = prompts.build(job)
            if turn := await self._db.write(turn_actions.dispatch, work, ruling, ready.launch, prompt, self._capacity):
                await self._send(turn, prompt, ready)

    async def _send(self, turn: Turn, prompt: Prompt, ready: Ready) -> None:
        threads = ready.threads
        ended = threads.next_change(turn.thread_id)
        try:
            if turn.kind is TurnKind.COMPACT:
                await threads.compact(turn.thread_id)
                await self._await_compaction(turn, threads)
                return
            native_id = await threads.start_turn(turn, prompt, ready.sandbox)
        except Refused as error:
            await self._follower.finish(turn, Outcome(TurnStatus.FAILED, failure=Failure.OTHER, detail=str(error)))
            return
        except Disconnected:
            await threads.rpc.close()  # so that the call cannot still arrive after we have looked for it
            raise
        turn = await self._db.write(turn_actions.mark_started, turn, native_id)
        log.info("turn_started", turn=turn.id)
        await self._follower.follow(turn, threads, ended)

    async def _await_compaction(self, turn: Turn, threads: Threads) -> None:
        """Codex names no turn in its reply, so the next step adopts it like any turn in doubt."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CALL_SECONDS):
                while not any(_is_ours(native, turn) for native in await since(turn, threads)):
                    await asyncio.sleep(0.05)

    async def _recover(self, job: TurnJob, turn: Turn) -> None:
        """Pick up a turn that an earlier step, or an earlier Carryon, left live."""
        try:
            threads = await self._runtime.attach()
        except (CannotStart, Unproven) as error:
            log.error("runtime_unavailable", error=str(error))
            await self._follower.salvage(turn)
            return
        if turn.native_id:
            await self._follower.follow(turn, threads)
        elif native := await self._search(turn, threads):
            log.info("turn_adopted", turn=turn.id)
            await self._follower.follow(await self._db.write(turn_actions.mark_started, turn, native.id), threads)
        elif turn.kind is TurnKind.WORK and turn.runtime_id != threads.runtime_id:
            await self._follower.follow(turn, threads)  # it ends as lost: the last check held for that runtime only
        else:
            await self._resend(job, turn)

    async def _search(self, turn: Turn, threads: Threads) -> NativeTurn | None:
        """Find a turn whose start was never confirmed. None once two reads apart show no trace of it."""
        quiet_reads = 0
        while True:
            later = await since(turn, threads)
            if found := next((native for native in later if _is_ours(native, turn)), None):
                return found
            # A turn shows as in progress a moment before it shows whose it is.
            quiet_reads = 0 if any(native.in_progress for native in later) else quiet_reads + 1
            if quiet_reads == 2:
                return None
            await asyncio.sleep(READS_APART_SECONDS)

    async def _resend(self, job: TurnJob, turn: Turn) -> None:
        try:
            ready = await self._prepare(job)
        except NotReady as error:
            await self._follower.finish(turn, Outcome(TurnStatus.FAILED, failure=error.cause, detail=error.detail))
            return
        except Halted:
            ready = None
        if ready and (renewed := await self._db.write(turn_actions.resend, turn, ready.launch)):
            await self._send(renewed, await self._db.read(requests.prompt_of, renewed), ready)
        else:
            await self._follower.finish(turn, Outcome(TurnStatus.INTERRUPTED, failure=Failure.INTERRUPTED))

    async def _prepare(self, job: TurnJob) -> Ready:
        return await unless_halted(self._db, job.request.id, prepare(self._db, self._config, self._runtime, job))


def _is_ours(native: NativeTurn, turn: Turn) -> bool:
    if turn.kind is not TurnKind.COMPACT:
        return turn.id in native.client_ids
    return native.id != turn.after_native_id and not native.client_ids  # a compaction has no input to bear our id
