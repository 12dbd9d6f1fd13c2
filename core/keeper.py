"""Looking after the runtime: its processes, idle threads and worktrees, and its replacement when outdated."""

import asyncio
import contextlib
import time
from functools import partial

import structlog
from sqlalchemy.exc import OperationalError

from config.live import LiveConfig
from core import worktrees
from core.codex import custody
from core.codex.launch import CannotStart
from core.codex.rpc import CodexError
from core.codex.runtime import Runtime
from storage import runtimes, sessions, tables
from storage.database import Database

log = structlog.get_logger()

ROUND_SECONDS = 1
CHORES_SECONDS = 30


class Keeper:
    def __init__(self, db: Database, config: LiveConfig, runtime: Runtime) -> None:
        self._db, self._config, self._runtime = db, config, runtime
        self._known: int | None = None
        self._chores_at, self._swept_at = float("-inf"), time.monotonic()

    async def run(self) -> None:
        while True:
            try:
                await self._round()
            except (CodexError, OperationalError) as error:
                log.warning("step_postponed", worker="keeper", error=str(error))
            except Exception:
                log.exception("keeper_failed")
            await asyncio.sleep(ROUND_SECONDS)

    async def _round(self) -> None:
        row = await self._db.glance(runtimes.current)
        if (current := row.id if row else None) != self._known:  # `carryon runtime stop` wakes nobody in here
            await self._db.write(runtimes.look_again)
            self._known = current
        if not row:
            return
        idle_seconds = self._config.settings.deadlines.idle_thread_seconds
        if chores := time.monotonic() - self._chores_at > min(CHORES_SECONDS, idle_seconds):
            self._chores_at = time.monotonic()
        if not (row.in_service and custody.process_of(row).alive):
            if chores or not row.diagnostic:
                await self._runtime.clear_away()
            return
        needed = await self._db.glance(runtimes.needed_for, row.id)
        if chores or needed:
            await custody.capture(self._db, row)
        if chores and (needed or not await self._replace_if_outdated(row)):
            await self._unload_idle(idle_seconds)
        if time.monotonic() - self._swept_at > idle_seconds:
            self._swept_at = time.monotonic()
            await worktrees.sweep(self._db, self._config.settings, await self._runtime.attach(start=False))

    async def _replace_if_outdated(self, row: tables.Runtime) -> bool:
        with contextlib.suppress(CannotStart):  # an old runtime that works is better than none
            launch = self._runtime.launch()
            if row.launch_sha256 == launch.sha256:
                return False
            await launch.trusting_hooks()  # to see that the new one would start
            if not await self._runtime.retire_if_idle(row, "outdated"):
                await self._runtime.attach()
                return True
        return False

    async def _unload_idle(self, idle_seconds: float) -> None:
        async def unwanted(thread_id: str) -> bool:
            since = await self._db.read(sessions.idle_since, thread_id)
            return since is not None and time.time() - since > idle_seconds

        threads = await self._runtime.attach(start=False)
        for thread_id in await threads.loaded():
            if await threads.unload_if_idle(thread_id, partial(unwanted, thread_id)):
                log.info("thread_unloaded", thread=thread_id)
