"""Carrying out a stop or a pause. It is confirmed only when Codex shows the turn as ended and its commands as gone.

This runs beside the session, never in its queue. The runner still sees the turn end, and keeps any answer.
"""

import asyncio
import contextlib
from pathlib import Path

import structlog

from config.live import LiveConfig
from core.agents.codex import rollout
from core.agents.codex.threads import Threads
from core.agents.errors import AgentError
from core.give_up import Job, Task
from core.give_up import engine as give_up
from core.runtime.manager import RuntimeManager
from core.stops import actions as stop_actions
from core.stops.actions import Stop
from core.terminals.worker import look_at
from storage.db.database import Database
from storage.queries import terminals as records
from storage.queries import witness
from storage.states import Halt, State

log = structlog.get_logger()

LOOK_SECONDS = 0.05
SLOW_LOOK_SECONDS = 0.5


class StopWorker:
    def __init__(self, db: Database, config: LiveConfig, runtime: RuntimeManager) -> None:
        self._db, self._config, self._runtime = db, config, runtime

    async def step(self, request_id: str) -> None:
        """Make one attempt."""
        structlog.contextvars.bind_contextvars(request=request_id)
        if not (stop := await self._db.read(stop_actions.outstanding, request_id)):
            return
        interrupted: set[str] = set()
        doubted = stop.request.state is State.INTERRUPTION_UNCONFIRMED
        try:
            async with asyncio.timeout((await self._config.current()).deadlines.interrupt_seconds):
                while not await self._advance(stop, interrupted):
                    await asyncio.sleep(SLOW_LOOK_SECONDS if doubted else LOOK_SECONDS)
                    now = await self._db.read(stop_actions.outstanding, request_id)
                    if not now or now.request.halt is not stop.request.halt:
                        return
                    stop = now
        except TimeoutError:
            log.warning("interrupt_unconfirmed", request=request_id)
            await self._db.write(stop_actions.doubt, stop)
        else:
            await self._db.write(stop_actions.confirm, stop)

    async def _advance(self, stop: Stop, interrupted: set[str]) -> bool:
        """Take the next step towards the stop. True once nothing of the request is left running."""
        last = stop.turns[-1]
        if stop.converting:  # the forker interrupts that turn, and releases its fork once it has ended
            return False
        # Codex refuses to interrupt a turn that it has only just accepted, so any refusal is tried again.
        with contextlib.suppress(AgentError, OSError):
            if await self._runtime.is_over(last.runtime_id):
                await self._end_for_follower(stop, None)
                return last.ended_at is not None
            threads = await self._runtime.attach(start=False)
            if threads.runtime_id != last.runtime_id:
                return False
            if last.ended_at is not None:
                return await self._end_commands(stop, threads)
            await self._end_for_follower(stop, threads)
            if last.native_id and last.native_id not in interrupted:
                await threads.interrupt(last.thread_id, last.native_id)
                interrupted.add(last.native_id)
        return False

    async def _end_for_follower(self, stop: Stop, threads: Threads | None) -> None:
        """Store the end of a stopped turn whose follower keeps failing. `threads` is None if its runtime is gone."""
        turn = stop.turns[-1]
        if turn.ended_at is not None or stop.request.halt is not Halt.STOP:
            return
        # A follower that is at work may have just sent the turn, which Codex does not show as running at once.
        failures = self._db.retries.of(give_up.TURNS.worker, turn.session_id)
        if failures.job != Job(Task.FOLLOW, turn.id, turn.request_id) or not (failures.stuck and failures.resting):
            return
        if threads and await threads.is_active(turn.thread_id):
            if not turn.native_id:  # the follower would have stored it
                for native in await threads.turns_back_to(turn.thread_id, lambda _: True):
                    if turn.id in native.client_ids:
                        await threads.interrupt(turn.thread_id, native.id)
            return
        if threads and not turn.native_id and await threads.terminals(turn.thread_id):
            return  # they may be its own, and without its native id there is no telling
        await self._db.write(give_up.close_stopped, turn)

    async def _end_commands(self, stop: Stop, threads: Threads) -> bool:
        """An interrupt leaves commands running, and a finished turn may have left a script parked."""
        thread_id = stop.turns[-1].thread_id
        if not (native_ids := [turn.native_id for turn in stop.turns if turn.native_id]):
            return True
        terminals = await threads.terminals(thread_id)
        await self._runtime.spool.collect()
        calls = await self._db.read(witness.call_ids, native_ids)
        calls |= await self._db.read(witness.without_record, stop.turns, [it.item_id for it in terminals])
        if own := [terminal for terminal in terminals if terminal.item_id in calls]:
            for terminal in own:
                await threads.terminate(thread_id, terminal)
            return False
        if not await threads.watch(thread_id):  # unloading has ended all its terminals, and Codex does not say so
            for live in await self._db.read(records.at, stop.session):
                await look_at(self._db, self._runtime, live.terminal.id)
            return True
        if not await self._must_unload(stop, native_ids, bool(terminals)):
            return True
        if not stop.session_running:
            await threads.unload(thread_id)
        return False

    async def _must_unload(self, stop: Stop, native_ids: list[str], others_terminals: bool) -> bool:
        """Other turns' parked scripts go too if that costs nobody a terminal: they would hold all later work."""
        try:
            path = Path(stop.session.rollout or "")
            parked = (await asyncio.to_thread(rollout.read, path, stop.session.rollout_start)).parked
        except FileNotFoundError:
            return False  # a parked script goes on only in the next turn, and a thread without its file takes none
        except (OSError, ValueError, LookupError):
            return True  # there is no telling what is parked
        if any(turn_id in native_ids for _, turn_id in parked):
            return True
        return bool(parked) and not others_terminals and not stop.session_running
