"""Watching each live turn for its deadlines, and keeping its token count and its progress card current.

It runs beside the turn's follower, so that a Codex that has stopped answering is noticed too.
"""

import asyncio
import contextlib
import time
from functools import partial
from pathlib import Path

import structlog

from config.live import LiveConfig
from core.agents.codex import rollout
from core.agents.errors import AgentError
from core.runtime.manager import RuntimeManager
from core.stops import actions as stop_actions
from core.turns import progress
from storage.db.database import Database
from storage.queries import deadlines, usage, witness
from storage.queries.deadlines import Watched
from storage.states import Halt

log = structlog.get_logger()

LOOK_SECONDS = 1
ANSWER_SECONDS = 5
PROVIDER_SECONDS = 45
"""After this long without progress from the model, or half of `silence_seconds` if that is less, the chat is told."""


class Watchdog:
    def __init__(self, db: Database, config: LiveConfig, runtime: RuntimeManager) -> None:
        self._db, self._config, self._runtime = db, config, runtime

    async def step(self, turn_id: str) -> None:
        active = time.monotonic()  # what Codex said before we were here is unknown, so silence counts from now
        shown, excused = 0.0, active
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            if not (watched := await self._db.read(deadlines.watched, turn_id)):
                return
            await self._count(watched)
            # Ever more seldom, since each update is an API call: an hour's turn takes about twenty.
            due = shown + max(self._config.settings.chat.progress_seconds, shown / 4)
            if watched.working and watched.seconds_worked >= due:
                step = self._runtime.activity.steps.get(watched.turn.thread_id)
                await self._db.write(progress.show, watched.turn, step)
                shown = watched.seconds_worked
            limits = self._config.settings.deadlines
            active = max(active, self._runtime.activity.heard.get(watched.turn.thread_id, 0))
            excused = await self._mind_provider(watched, excused) if watched.working else time.monotonic()
            if not watched.working:
                active = time.monotonic()
            elif watched.seconds_worked > limits.turn_seconds:
                await self._pause(watched, Halt.OVERLONG)
            elif time.monotonic() - active > limits.silence_seconds:
                if await self._command_is_live(watched):
                    active = time.monotonic()
                else:
                    await self._pause(watched, Halt.SILENT)

    async def _mind_provider(self, watched: Watched, excused: float) -> float:
        """Tell the chat if the turn has long been waiting for the model. Time before `excused` does not count.

        Returns the time up to which the wait is now excused.
        """
        activity, turn, now = self._runtime.activity, watched.turn, time.monotonic()
        retrying = activity.retrying.get(turn.thread_id)
        waited = now - max(excused, min(activity.advanced.get(turn.thread_id, 0), retrying or now))
        if not turn.native_id or waited < min(PROVIDER_SECONDS, self._config.settings.deadlines.silence_seconds / 2):
            return excused
        # If Codex does not answer, or its file cannot be read, the cause is unknown and the provider is not blamed.
        with contextlib.suppress(AgentError, OSError, ValueError, LookupError):
            async with asyncio.timeout(ANSWER_SECONDS):
                threads = await self._runtime.attach(start=False)
                running = await threads.is_active(turn.thread_id)
            in_a_tool = partial(rollout.awaits_a_tool, Path(watched.rollout), turn.rollout_start)
            if running and (retrying or not await asyncio.to_thread(in_a_tool)):
                provider = threads.subscribed[turn.thread_id].provider
                await self._db.write(progress.provider_is_slow, turn, provider, waited, retrying is not None)
        return now

    async def _pause(self, watched: Watched, why: Halt) -> None:
        log.warning("deadline_passed", request=watched.turn.request_id, why=str(why))
        await self._db.write(stop_actions.request_pause, watched.turn, why)

    async def _count(self, watched: Watched) -> None:
        turn = watched.turn
        so_far = await asyncio.to_thread(rollout.usage, Path(watched.rollout), turn.native_id)
        if so_far and so_far != usage.of([turn]):
            await self._db.write(usage.note, turn, so_far)

    async def _command_is_live(self, watched: Watched) -> bool:
        """Only the turn's own count. A server that an earlier turn left running says nothing about this one."""
        with contextlib.suppress(AgentError, TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS):
                running = await (await self._runtime.attach(start=False)).terminals(watched.turn.thread_id)
            await self._runtime.spool.collect()
            own = await self._db.read(witness.call_ids, [watched.turn.native_id or ""])
            return any(terminal.item_id in own for terminal in running)
        return False
