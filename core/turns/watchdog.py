"""Watching each live turn for its deadlines, and keeping its token count and its progress card current.

It runs beside the turn's follower, so that an agent that has stopped answering is noticed too.
"""

import asyncio
import contextlib
import time

import structlog

from config.live import LiveConfig
from core.agents.errors import AgentError
from core.agents.types import Bookmark
from core.provider import outage
from core.runtime.manager import RuntimeManager
from core.stops import actions as stop_actions
from core.turns import progress
from core.turns.reference import reference_to
from storage.db.database import Database
from storage.queries import deadlines, usage, witness
from storage.queries.deadlines import Watched
from storage.states import Halt
from storage.values import Recap, Step

log = structlog.get_logger()

LOOK_SECONDS = 1
ANSWER_SECONDS = 5
CATCH_UP_SECONDS = 30
"""After a restart, the agent gets this long to say that a turn was waiting at a question, and not working."""
PROVIDER_SECONDS = 45
"""After this long without progress from the model, or half of `silence_seconds` if that is less, the chat is told."""


class Watchdog:
    def __init__(self, db: Database, config: LiveConfig, runtime: RuntimeManager) -> None:
        self._db, self._config, self._runtime = db, config, runtime

    async def step(self, turn_id: str) -> None:
        active = began = time.monotonic()  # What the agent said before this is unknown, so silence counts from now.
        pace, excused = progress.Pace(), active
        noted: tuple[Step | None, Recap] = None, Recap()
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            if not (watched := await self._db.read(deadlines.watched, turn_id)):
                return
            await self._count(watched)
            activity = self._runtime.activity(watched.turn.thread_id)
            # Until the agent has named the turn, its activity may still be that of the last one.
            if watched.turn.native_id and (activity.step, activity.recap) != noted:
                noted = activity.step, activity.recap
                await self._db.write(progress.note, watched.turn, *noted)
            least = self._config.settings.chat.progress_seconds
            if watched.working and pace.take_update(watched.seconds_worked, noted[1].plan, least):
                await self._db.write(progress.show, watched.turn)
            limits = self._config.settings.deadlines
            active = max(active, self._runtime.activity(watched.turn.thread_id).heard_at)
            excused = await self._mind_provider(watched, excused) if watched.working else time.monotonic()
            caught_up = time.monotonic() - began > min(CATCH_UP_SECONDS, limits.turn_seconds)
            if not watched.working:
                active = time.monotonic()
            elif caught_up and watched.seconds_worked > limits.turn_seconds:
                await self._pause(watched, Halt.OVERLONG)
            elif time.monotonic() - active > limits.silence_seconds:
                if await self._command_is_live(watched):
                    active = time.monotonic()
                else:
                    await self._pause(watched, Halt.SILENT)

    async def _mind_provider(self, watched: Watched, excused: float) -> float:
        """Tell the chat if the turn has long been waiting for the model. Time before `excused` does not count.

        Return the time up to which the wait is now excused.
        """
        turn, now = watched.turn, time.monotonic()
        activity = self._runtime.activity(turn.thread_id)
        waited = now - max(excused, min(activity.advanced_at, activity.retrying_since or now))
        if not turn.native_id or waited < min(PROVIDER_SECONDS, self._config.settings.deadlines.silence_seconds / 2):
            return excused
        # If the agent does not answer, the cause is unknown and the provider is not blamed.
        with contextlib.suppress(AgentError, TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS):
                connection = await self._runtime.attach(start=False)
                waiting = await connection.awaits_model(turn.thread_id, Bookmark(watched.rollout, turn.rollout_start))
            if waiting:
                provider, retrying = connection.activity(turn.thread_id).provider, activity.retrying_since is not None
                await self._db.write(progress.provider_is_slow, turn, provider, waited, retrying)
        return now

    async def _pause(self, watched: Watched, why: Halt) -> None:
        log.warning("deadline_passed", request=watched.turn.request_id, why=str(why))
        await self._db.write(stop_actions.request_pause, watched.turn, why)

    async def _count(self, watched: Watched) -> None:
        turn = watched.turn
        so_far = await self._runtime.agent.read_usage(reference_to(turn), watched.rollout)
        if so_far and so_far != usage.of([turn]):
            await self._db.write(outage.note_usage, turn, so_far)

    async def _command_is_live(self, watched: Watched) -> bool:
        """Only the turn's own commands count. A server that an earlier turn left running says nothing about it."""
        with contextlib.suppress(AgentError, TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS):
                running = await (await self._runtime.attach(start=False)).running_calls(watched.turn.thread_id)
            await self._runtime.spool.collect()
            own = await self._db.read(witness.call_ids, [watched.turn.native_id or ""])
            return not own.isdisjoint(running)
        return False
