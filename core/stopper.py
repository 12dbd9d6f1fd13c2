"""Carrying out a stop. It is confirmed only when Codex shows the turn as ended and its commands as gone.

This runs beside the session, never in its queue. The runner still sees the turn end, and keeps any answer.
"""

import asyncio
import contextlib
from pathlib import Path

import structlog

from core.codex import rollout
from core.codex.launch import CannotStart
from core.codex.rpc import CodexError
from core.codex.runtime import Runtime
from core.codex.threads import Threads
from storage import stops, witness
from storage.database import Database
from storage.stops import Stop

log = structlog.get_logger()

CONFIRM_SECONDS = 15
LOOK_SECONDS = 0.05


class Stopper:
    def __init__(self, db: Database, runtime: Runtime) -> None:
        self._db, self._runtime = db, runtime

    async def step(self, request_id: str) -> None:
        interrupted: set[str] = set()
        try:
            async with asyncio.timeout(CONFIRM_SECONDS):
                while (stop := await self._db.read(stops.outstanding, request_id)) and not await self._advance(
                    stop, interrupted
                ):
                    await asyncio.sleep(LOOK_SECONDS)
        except TimeoutError:
            log.warning("stop_unconfirmed", request=request_id)
            await self._db.write(stops.doubt, request_id)
        else:
            await self._db.write(stops.confirm, request_id)

    async def _advance(self, stop: Stop, interrupted: set[str]) -> bool:
        """Take the next step towards the stop. True once nothing of the request is left running."""
        last = stop.turns[-1]
        # Codex refuses to interrupt a turn that it has only just accepted, so any refusal is tried again.
        with contextlib.suppress(CodexError, OSError, ValueError):
            try:
                threads = await self._runtime.attach()
            except CannotStart:
                return last.ended_at is not None
            if threads.runtime_id != last.runtime_id:  # sandboxed commands die with their runtime
                return last.ended_at is not None
            if last.ended_at is not None:
                return await self._end_commands(stop, threads)
            if last.native_id and last.native_id not in interrupted:
                await threads.interrupt(last.thread_id, last.native_id)
                interrupted.add(last.native_id)
        return False

    async def _end_commands(self, stop: Stop, threads: Threads) -> bool:
        """An interrupt leaves commands running, and a finished turn may have left a script parked."""
        thread_id = stop.turns[-1].thread_id
        if not (native_ids := [turn.native_id for turn in stop.turns if turn.native_id]):
            return True
        terminals = await threads.terminals(thread_id)
        await self._runtime.spool.collect()
        calls = await self._db.read(witness.call_ids, native_ids)
        if own := [terminal for terminal in terminals if terminal.item_id in calls]:
            for terminal in own:
                await threads.terminate(thread_id, terminal)
            return False
        scripts = await asyncio.to_thread(rollout.read, Path(stop.session.rollout or ""), stop.session.rollout_start)
        if not any(turn_id in native_ids for _, turn_id in scripts.parked) or not await threads.watch(thread_id):
            return True
        if not stop.session_running:
            await threads.unload(thread_id)
        return False
