"""Starting a session's turns, one at a time: commit the intent, send it once, and resolve any doubt about it.

Each step does one job and returns. If it fails, or Carryon dies, the next step finds the same job in the rows.
"""

import asyncio
import contextlib
from dataclasses import dataclass

import structlog

from core.agents.base import Connection
from core.agents.errors import CannotStart, Disconnected, Refused, ThreadBusy, Unresponsive
from core.agents.types import TurnView
from core.continuation.worker import ContinuationWorker
from core.give_up import engine as give_up
from core.goals.check import Checker
from core.requests.cancellation import Halted, unless_halted
from core.requests.downloads import Downloads
from core.requests.source_check import SourceCheck
from core.runtime.manager import RuntimeManager, Unproven
from core.turns import actions as turn_actions
from core.turns import next_turn, prompts
from core.turns.follower import Follower, turns_since
from core.turns.next_turn import TurnJob
from core.turns.preparation import NotReady, Preparation, Ready
from core.turns.reference import reference_to
from core.turns.set_up import SetUps
from storage.db.database import Database
from storage.queries import requests
from storage.states import Failure, NoticeKind, TurnStatus
from storage.tables import Turn, Work
from storage.values import Outcome, Prompt

log = structlog.get_logger()

READS_APART_SECONDS = 1


@dataclass(frozen=True)
class Runner:
    db: Database
    runtime: RuntimeManager
    downloads: Downloads
    set_ups: SetUps
    preparation: Preparation
    follower: Follower
    continuations: ContinuationWorker
    source_check: SourceCheck
    checker: Checker
    capacity: int

    async def step(self, session_id: int) -> None:
        if not (job := await self.db.read(next_turn.next_job, session_id)):
            return
        structlog.contextvars.bind_contextvars(request=job.request.id)  # This lasts for the rest of the step's task.
        with contextlib.suppress(Halted):
            if job.turn:
                await self._recover(job, job.turn)
            elif job.checked:
                await self.checker.run(job, job.checked)
            elif job.work:
                await self._continue(job, job.work)
            elif self.downloads.needed_for(job):
                await self.downloads.fetch(job)  # The session then waits for a slot again.
            elif await self.set_ups.needed_for(job):
                await self.set_ups.run(job)  # The same holds for this.
            elif await self.source_check.allows(job):
                await self._start(job)

    async def _start(self, job: TurnJob) -> None:
        materials = self.downloads.result_for(job)
        try:
            ready = await self._prepare(job)
        except NotReady as error:
            log.warning("turn_not_started", cause=str(error.cause), detail=error.detail)
            await self.db.write(turn_actions.fail_to_start, job.request.id, error.cause, error.detail, False, error.ran)
            return
        except ThreadBusy:
            await self.db.write(turn_actions.report_stall, job.request.id, NoticeKind.THREAD_BUSY)
            raise
        except Disconnected as error:
            if isinstance(error, Unresponsive) or self.db.retries.of(give_up.TURNS.worker, job.session.id).stuck:
                await self.db.write(turn_actions.report_stall, job.request.id)
            raise
        prompt = prompts.build(job, materials, ready.base_commit)
        if turn := await self.db.write(
            turn_actions.begin, job.request.id, ready.setup, prompt, self.capacity, materials, job.request.content_id
        ):
            self.downloads.forget(job)
            await self._send(turn, prompt, ready.connection)

    async def _continue(self, job: TurnJob, work: Work) -> None:
        ready = None
        with contextlib.suppress(NotReady, ThreadBusy, Disconnected, Unproven):  # The last check finds the reason.
            ready = await self._prepare(job)
        ruling = await self.continuations.last_check(work, thread_ready=ready is not None)
        if ruling and ready:
            prompt = prompts.build(job)
            if turn := await self.db.write(turn_actions.dispatch, work, ruling, ready.setup, prompt, self.capacity):
                await self._send(turn, prompt, ready.connection)

    async def _send(self, turn: Turn, prompt: Prompt, connection: Connection) -> None:
        try:
            await self.preparation.name_author(turn)
        except NotReady as error:
            await self.follower.finish(turn, Outcome(TurnStatus.FAILED, failure=error.cause, detail=error.detail))
            return
        ended = connection.next_change(turn.thread_id)
        try:
            native_id = await connection.start_turn(reference_to(turn), prompt)
        except Refused as error:
            await self.follower.finish(turn, Outcome(TurnStatus.FAILED, failure=Failure.OTHER, detail=str(error)))
            return
        except Disconnected:
            await connection.close()  # Otherwise the call could still arrive after we have looked for it.
            raise
        if native_id:  # Without it, the next step looks for the turn like any other that is in doubt.
            turn = await self.db.write(turn_actions.mark_started, turn, native_id)
            log.info("turn_started", turn=turn.id)
            await self.follower.follow(turn, connection, ended)

    async def _recover(self, job: TurnJob, turn: Turn) -> None:
        """Pick up a turn that an earlier step, or an earlier Carryon, left live."""
        try:
            connection = await self.runtime.attach()
        except (CannotStart, Unproven) as error:
            log.error("runtime_unavailable", error=str(error))
            await self.follower.salvage(turn)
            return
        if turn.native_id:
            await self.follower.follow(turn, connection)
        elif not self.runtime.agent.guarantees.keeps_turn_ids:
            while await connection.is_active(turn.thread_id):  # It may be this turn, which must not be called ended.
                await asyncio.sleep(READS_APART_SECONDS)
            await self.follower.salvage(turn)
        elif found := await self._search(turn, connection):
            log.info("turn_adopted", turn=turn.id)
            await self.follower.follow(
                await self.db.write(turn_actions.mark_started, turn, found.native_id), connection
            )
        elif turn.kind.automatic and turn.runtime_id != connection.runtime_id:
            await self.follower.follow(turn, connection)  # It ends as lost, since the last check was for that runtime.
        else:
            await self._resend(job, turn)

    async def _search(self, turn: Turn, connection: Connection) -> TurnView | None:
        """Find a turn whose start was never confirmed. Return None once two reads apart show no trace of it."""
        quiet_reads = 0
        while True:
            later = await turns_since(turn, connection)
            if found := next((view for view in later if turn.id in view.input_ids), None):
                return found
            # A turn shows as running a moment before it shows whose it is.
            quiet_reads = 0 if any(view.status is TurnStatus.RUNNING for view in later) else quiet_reads + 1
            if quiet_reads == 2:
                return None
            await asyncio.sleep(READS_APART_SECONDS)

    async def _resend(self, job: TurnJob, turn: Turn) -> None:
        try:
            ready = await self._prepare(job)
        except NotReady as error:
            await self.follower.finish(turn, Outcome(TurnStatus.FAILED, failure=error.cause, detail=error.detail))
            return
        except Halted:
            ready = None
        if ready and (renewed := await self.db.write(turn_actions.resend, turn, ready.setup)):
            await self._send(renewed, await self.db.read(requests.prompt_of, renewed), ready.connection)
        else:
            await self.follower.finish(turn, Outcome(TurnStatus.INTERRUPTED, failure=Failure.INTERRUPTED))

    async def _prepare(self, job: TurnJob) -> Ready:
        return await unless_halted(self.db, job.request.id, self.preparation.prepare(job))
