"""Looking after an agent's runtime: its processes, idle threads and worktrees, and its replacement when outdated."""

import time
from collections.abc import Awaitable, Callable
from functools import partial

import structlog

from config.live import LiveConfig
from core import retry
from core.agents.base import Connection
from core.runtime import actions as runtime_actions
from core.runtime import cleanup
from core.runtime.manager import RuntimeManager
from core.sandbox.sandboxes import Sandboxes
from core.sessions import availability
from core.workspace import worktrees
from storage.db.database import Database
from storage.queries import runtimes
from storage.tables import Runtime

log = structlog.get_logger()

ROUND_SECONDS = 1
CHORES_SECONDS = 30


class Supervisor:
    def __init__(self, db: Database, config: LiveConfig, runtime: RuntimeManager, sandboxes: Sandboxes) -> None:
        self._db, self._config, self._runtime, self._sandboxes = db, config, runtime, sandboxes
        self._known: int | None = None
        self._chores_at, self._swept_at = float("-inf"), time.monotonic()

    async def run(self) -> None:
        await retry.repeat(self._db, "keeper", self._round, ROUND_SECONDS, key=self._runtime.name)

    async def _round(self) -> None:
        row = await self._db.read(runtimes.current, self._runtime.name)
        if (current := row.id if row else None) != self._known:  # `carryon runtime stop` wakes no worker here.
            await self._db.write(runtime_actions.look_again)
            self._known = current
        if not row:
            return
        idle_seconds = self._config.settings.deadlines.idle_thread_seconds
        if chores := time.monotonic() - self._chores_at > min(CHORES_SECONDS, idle_seconds):
            self._chores_at = time.monotonic()
        if not (row.in_service and cleanup.process_of(row).alive):
            if chores or not row.diagnostic:
                await self._runtime.clear_away()
            return
        needed = await self._db.read(runtimes.needed_for, row.id)
        if chores or needed:
            await cleanup.capture(self._db, row)
        if chores:
            await self._chore("tidy", partial(self._tidy, row, idle_seconds))
        if time.monotonic() - self._swept_at > idle_seconds:
            self._swept_at = time.monotonic()
            await self._chore("worktrees", self._sweep)

    async def _chore(self, name: str, chore: Callable[[], Awaitable[object]]) -> None:
        """A chore that fails waits for its next time, and does not hold up the others."""
        await retry.attempt(self._db, "keeper", f"{self._runtime.name}/{name}", chore)

    async def _tidy(self, row: Runtime, idle_seconds: float) -> None:
        """A runtime that no project names any more is stopped once it has no thread left."""
        wanted = row.agent in self._config.settings.agents_in_use
        if wanted and await self._runtime.replace_if_outdated():
            return
        connection = await self._runtime.attach(start=False)
        for thread_id in (loaded := await connection.loaded_threads()):
            await self._chore(thread_id, partial(self._unload_if_idle, connection, thread_id, idle_seconds))
        if not wanted and not loaded:
            await self._runtime.retire_if_idle(row, "unused")

    async def _sweep(self) -> None:
        connection = await self._runtime.attach(start=False)
        await worktrees.sweep(self._db, self._sandboxes, self._runtime.name, await connection.loaded_threads())

    async def _unload_if_idle(self, connection: Connection, thread_id: str, idle_seconds: float) -> None:
        async def unwanted() -> bool:
            since = await self._db.read(availability.idle_since, thread_id)
            return since is not None and time.time() - since > idle_seconds

        if await connection.unload_if_idle(thread_id, unwanted):
            log.info("thread_unloaded", thread=thread_id)
