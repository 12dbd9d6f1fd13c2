"""Following a turn that Codex has taken to its end, and storing what it came to."""

import asyncio
import contextlib
from dataclasses import replace
from pathlib import Path

import structlog

from config.live import LiveConfig
from core.agents.codex import rollout
from core.agents.codex.history import NativeTurn
from core.agents.codex.threads import Threads, history_is_gone
from core.agents.errors import AgentError, Refused
from core.continuation import workspace_check
from core.forks import reviews
from core.runtime.manager import RuntimeManager
from core.turns import actions as turn_actions
from core.turns import outcome
from storage.db.database import Database
from storage.queries import sessions, witness
from storage.tables import Turn
from storage.values import Outcome, Usage

log = structlog.get_logger()

REREAD_SECONDS = 60  # in case a turn's end is never announced
UNSEEN_READS = 5
UNSEEN_SECONDS = 1
"""A turn is over if this many reads, this far apart, find it in no history and find nothing running on its thread."""


class Follower:
    def __init__(self, db: Database, config: LiveConfig, runtime: RuntimeManager) -> None:
        self._db, self._config, self._runtime = db, config, runtime

    async def follow(self, turn: Turn, threads: Threads, changed: asyncio.Event | None = None) -> None:
        """Wait for the history, not an event, to show the turn as ended. `changed` spares a read that cannot."""
        lost, unseen = threads.runtime_id != turn.runtime_id, 0
        seconds = REREAD_SECONDS
        while True:
            if changed:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await changed.wait()
            changed = threads.next_change(turn.thread_id)
            running = [] if lost else [terminal.item_id for terminal in await threads.terminals(turn.thread_id)]
            native = await _in_history(turn, threads)
            if lost or (native and native.ended):
                break
            seconds = REREAD_SECONDS if native else UNSEEN_SECONDS
            unseen = 0 if native or await threads.is_active(turn.thread_id) else unseen + 1
            if unseen == UNSEEN_READS:
                heard = threads.last_words.pop(turn.thread_id, None)
                return await self.finish(turn, outcome.without_history(turn.native_id, heard, running))
        threads.last_words.pop(turn.thread_id, None)
        # A runtime that is being stopped ends its turns as interrupted.
        lost = lost or not await self._runtime.serves(turn.runtime_id)
        return await self._conclude(turn, native, lost, running)

    async def salvage(self, turn: Turn) -> None:
        """End a turn whose runtime is lost while no other may start. It may have answered before that."""
        native = None
        with contextlib.suppress(AgentError):
            newest = await self._runtime.launch().newest_turn(turn.thread_id)
            native = newest if newest and turn.id in newest.client_ids else None
        if native and not turn.native_id:
            turn = await self._db.write(turn_actions.mark_started, turn, native.id)
        await self._conclude(turn, native, lost=True, running=[])

    async def _conclude(self, turn: Turn, native: NativeTurn | None, lost: bool, running: list[str]) -> None:
        head, used, _ = await asyncio.gather(
            workspace_check.after_turn(self._db, self._config, self._runtime, turn), self._usage(turn), self._collect()
        )
        result = outcome.of(native, turn.request_id, lost, running)
        if lost:
            calls = await self._db.read(witness.calls, turn, [turn.native_id or ""])
            result = outcome.with_effects(result, native, calls)
        await self.finish(turn, replace(result, head=head, usage=used))

    async def _usage(self, turn: Turn) -> Usage | None:
        path = Path(await self._db.read(sessions.rollout_of, turn.session_id))
        return await asyncio.to_thread(rollout.usage, path, turn.native_id)

    async def _collect(self) -> None:
        with contextlib.suppress(OSError):  # the answer is still owed; the readback will hold on this
            await self._runtime.spool.collect()

    async def finish(self, turn: Turn, result: Outcome) -> None:
        delay = (await self._config.current()).continuation.delay_seconds
        await self._db.write(turn_actions.finish, turn, result, delay)
        log.info("turn_ended", turn=turn.id, status=result.status, failure=result.failure)
        if turn.writable:
            await reviews.recheck(self._db, self._config.settings, turn.folder)


async def _in_history(turn: Turn, threads: Threads) -> NativeTurn | None:
    return next((native for native in await since(turn, threads) if native.id == turn.native_id), None)


async def since(turn: Turn, threads: Threads) -> list[NativeTurn]:
    """The native turns back to this one, or to the one before it if it is not there."""
    ends = (turn.native_id, turn.after_native_id)
    try:
        await threads.watch(turn.thread_id)
        return await threads.turns_back_to(turn.thread_id, lambda native: native.id in ends)
    except Refused as error:
        # A thread has no file until its first turn is stored, and a new runtime does not know it at all.
        unstored = "no rollout found" in str(error) or "thread not loaded" in str(error)
        if threads.runtime_id != turn.runtime_id and (unstored or turn.native_id):
            return []
        if (unstored and turn.after_native_id is None) or (turn.native_id and history_is_gone(error)):
            return []
        raise
