"""Following a turn that the agent has taken to its end, and storing what it came to."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import structlog

from config.live import LiveConfig
from core.agents.base import Connection
from core.agents.errors import AgentError, HistoryGone, Refused, ThreadMissing
from core.agents.types import TurnView
from core.answers import images
from core.forks import reviews
from core.runtime.manager import RuntimeManager
from core.sandbox.repository.guard import Guard
from core.traces.tracer import Tracer
from core.turns import actions as turn_actions
from core.turns import outcome
from core.turns.extras import Extras
from core.turns.reference import reference_to
from core.workspace import git
from storage.db.database import Database
from storage.queries import folders, sessions, witness
from storage.tables import Turn
from storage.values import Outcome, Usage

log = structlog.get_logger()

REREAD_SECONDS = 60
"""The history is read this often, in case a turn's end is never announced."""
UNSEEN_READS = 5
UNSEEN_SECONDS = 1
"""A turn is over if this many reads, this far apart, find it in no history and find nothing running on its thread."""


class Follower:
    def __init__(
        self, db: Database, config: LiveConfig, runtime: RuntimeManager, guard: Guard, tracer: Tracer, extras: Extras
    ) -> None:
        self._db, self._config, self._runtime, self._guard, self._tracer = db, config, runtime, guard, tracer
        self._sandboxes = extras.sandboxes
        self._extras = extras

    async def follow(self, turn: Turn, connection: Connection, changed: asyncio.Event | None = None) -> None:
        """Wait for the history, and not an event, to show the turn as ended. The first read waits for `changed`."""
        lost, unseen = connection.runtime_id != turn.runtime_id, 0
        seconds = REREAD_SECONDS
        while True:
            if changed:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await changed.wait()
            changed = connection.next_change(turn.thread_id)
            running = [] if lost else await connection.running_calls(turn.thread_id)
            view = next((it for it in await turns_since(turn, connection) if it.native_id == turn.native_id), None)
            if view:
                await self._extras.carry(turn, view, connection.take_failed_servers(turn.thread_id))
            if lost or (view and view.ended):
                break
            seconds = REREAD_SECONDS if view else UNSEEN_SECONDS
            unseen = 0 if view or await connection.is_active(turn.thread_id) else unseen + 1
            if unseen == UNSEEN_READS:
                announced = connection.take_announced_end(turn.thread_id)
                return await self.finish(turn, outcome.without_history(turn.native_id, announced, running))
        connection.take_announced_end(turn.thread_id)
        # A runtime that is being stopped ends its turns as interrupted.
        lost = lost or not await self._runtime.serves(turn.runtime_id)
        return await self._conclude(turn, view, lost, running)

    async def salvage(self, turn: Turn) -> None:
        """End a turn that cannot be followed, as when its runtime is lost. It may have answered before that."""
        view = None
        with contextlib.suppress(AgentError):
            newest = await self._runtime.agent.read_newest_turn(turn.thread_id)
            view = newest if newest and (turn.id in newest.input_ids or newest.native_id == turn.native_id) else None
        if view and not turn.native_id:
            turn = await self._db.write(turn_actions.mark_started, turn, view.native_id)
        if view:
            await self._extras.carry(turn, view)
        await self._conclude(turn, view, lost=True, running=[])

    async def finish(self, turn: Turn, result: Outcome) -> None:
        settings = await self._config.current()
        named = await images.of_answer(self._db, self._sandboxes, turn, result.answer) if result.answer else []
        await self._db.write(turn_actions.finish, turn, result, settings, named)
        log.info("turn_ended", turn=turn.id, status=result.status, failure=result.failure)
        if turn.writable:
            await reviews.recheck(self._db, self._config.settings, turn.folder)

    async def _conclude(self, turn: Turn, view: TurnView | None, lost: bool, running: Sequence[str]) -> None:
        quiet, used, _ = await asyncio.gather(self._no_command_runs(turn), self._usage(turn), self._collect(turn, view))
        if quiet:
            await self._tracer.close(turn.thread_id)
        head = await self._leave_folder(turn, quiet)
        witnessed, agent = await self._db.read(witness.calls, turn, [turn.native_id or ""]), self._runtime.agent
        result = outcome.of(view, turn.request_id, lost, running)
        result = replace(result, plan=self._runtime.activity(turn.thread_id).recap.plan)
        if lost:
            result = outcome.with_effects(result, view, witnessed, agent.kind_of)
        if view and result.failure and not (view.calls or view.answer or witnessed or used):
            result = replace(result, untouched=not await self._db.read(witness.torn, [turn]))
        await self.finish(
            turn, replace(result, head=head, usage=used, open_steps=outcome.open_steps(witnessed, agent.kind_of))
        )

    async def _leave_folder(self, turn: Turn, quiet: bool) -> str | None:
        """Disarm what the turn has planted for git, and return the commit at which it left its folder."""
        if turn.writable:
            await self._guard.check(turn.folder, close=quiet)
        return await git.head(self._config.settings, Path(turn.folder))

    async def _no_command_runs(self, turn: Turn) -> bool:
        """This is asked again after the turn's end was read, since a command may have begun just before that end."""
        with contextlib.suppress(AgentError):
            running = await (await self._runtime.attach(start=False)).running_calls(turn.thread_id)
            return not running and not await self._db.read(folders.has_terminal, turn.folder)
        return False

    async def _usage(self, turn: Turn) -> Usage | None:
        thread_log = await self._db.read(sessions.rollout_of, turn.session_id)
        return await self._runtime.agent.read_usage(reference_to(turn), thread_log)

    async def _collect(self, turn: Turn, view: TurnView | None) -> None:
        with contextlib.suppress(OSError):  # The answer must still be sent. The readback will hold the work.
            await self._runtime.spool.collect()
            await self._tracer.store(turn.thread_id, view.calls if view else ())


async def turns_since(turn: Turn, connection: Connection) -> Sequence[TurnView]:
    """Read the turns back to this one. Return none where a refusal only means that the turn is not on record."""
    try:
        return await connection.turns_since(reference_to(turn))
    except Refused as error:
        missing = isinstance(error, ThreadMissing)
        if connection.runtime_id != turn.runtime_id and (missing or turn.native_id):
            return []
        if (missing and turn.after_native_id is None) or (turn.native_id and isinstance(error, HistoryGone)):
            return []
        raise
