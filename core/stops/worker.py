"""Carrying out a stop or a pause. It is confirmed only when the agent shows the turn as ended, with no command left.

This worker does not wait for the session's queue. The runner still sees the turn end, and keeps any answer.
"""

import asyncio
import contextlib

import structlog

from config.live import LiveConfig
from core.agents.base import Connection
from core.agents.errors import AgentError
from core.agents.types import Bookmark
from core.give_up import Job, Task
from core.give_up import engine as give_up
from core.runtime.manager import RuntimeManager
from core.stops import actions as stop_actions
from core.stops.actions import Stop
from core.terminals.worker import look_at
from storage.db.database import Database
from storage.queries import terminals, witness
from storage.states import Halt, State
from storage.tables import Turn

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
        """Take the next step towards the stop, and say whether nothing of the request is left running."""
        last = stop.turns[-1]
        if stop.converting:  # The fork's worker interrupts that turn, and releases the fork once it has ended.
            return False
        if stop.checking:  # The session's runner ends the check.
            return False
        # An agent may refuse to interrupt a turn that it has only just accepted, so any refusal is tried again.
        with contextlib.suppress(AgentError, OSError):
            if await self._runtime.is_over(last.runtime_id):
                await self._end_for_follower(stop, None)
                return last.ended_at is not None
            connection = await self._runtime.attach(start=False)
            if connection.runtime_id != last.runtime_id:
                return False
            if last.ended_at is not None:
                return await self._end_commands(stop, connection)
            await self._end_for_follower(stop, connection)
            if last.native_id and last.native_id not in interrupted:
                await connection.interrupt(last.thread_id, last.native_id)
                interrupted.add(last.native_id)
        return False

    async def _end_for_follower(self, stop: Stop, connection: Connection | None) -> None:
        """Store the end of a stopped turn whose follower keeps failing. Without a connection, it is lost."""
        turn = stop.turns[-1]
        if turn.ended_at is not None or stop.request.halt is not Halt.STOP:
            return
        # A follower that is at work may have just sent the turn, which the agent does not show as running at once.
        failures = self._db.retries.of(give_up.TURNS.worker, turn.session_id)
        if failures.job != Job(Task.FOLLOW, turn.id, turn.request_id) or not (failures.stuck and failures.resting):
            return
        if connection and await connection.is_active(turn.thread_id):
            if not turn.native_id:  # The follower would have stored it.
                await self._interrupt_by_our_id(turn, connection)
            return
        if connection and not turn.native_id and await connection.running_calls(turn.thread_id):
            return  # They may be its own, and without its native id nobody can tell.
        await self._db.write(give_up.close_stopped, turn)

    async def _interrupt_by_our_id(self, turn: Turn, connection: Connection) -> None:
        """Read only the newest turn, since the follower may be failing on an earlier one."""
        newest = await self._runtime.agent.read_newest_turn(turn.thread_id)
        if newest and turn.id in newest.input_ids:
            await connection.interrupt(turn.thread_id, newest.native_id)

    async def _end_commands(self, stop: Stop, connection: Connection) -> bool:
        """An interrupt leaves commands running, and a finished turn may have left suspended work."""
        thread_id = stop.turns[-1].thread_id
        if not (native_ids := [turn.native_id for turn in stop.turns if turn.native_id]):
            return True
        running = await connection.running_calls(thread_id)
        await self._runtime.spool.collect()
        own = await self._db.read(witness.call_ids, native_ids)
        own |= await self._db.read(witness.without_record, stop.turns, running)
        own -= {*await self._db.read(terminals.kept, stop.session.id)}
        if not own.isdisjoint(running):
            await connection.end_calls(thread_id, own)
            return False
        if thread_id not in await connection.loaded_threads():  # Unloading ends all its commands, without any event.
            for live in await self._db.read(terminals.at, stop.session):
                if live.runtime.agent == self._runtime.name:
                    await look_at(self._db, self._runtime, live.terminal.id)
            return True
        if not await _must_unload(stop, connection, native_ids, others_commands=bool(running)):
            return True
        if not stop.session_running:
            await connection.unload(thread_id)
        return False


async def _must_unload(stop: Stop, connection: Connection, native_ids: list[str], others_commands: bool) -> bool:
    """Other turns' suspended work would hold all later work, so it goes too if that ends nobody's command."""
    suspended = await connection.suspended_turns(Bookmark(stop.session.rollout or "", stop.session.rollout_start))
    if suspended is None or not set(suspended).isdisjoint(native_ids):
        return True
    return bool(suspended) and not others_commands and not stop.session_running
