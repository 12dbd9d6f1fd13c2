"""This module decides when chats are read for missed messages: after a pause in listening, and as a routine check."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Coroutine
from pathlib import Path

import structlog

from core import retry
from core.inbox import catch_up, checks
from core.replies import outbox
from storage.db.database import Database
from storage.db.retries import PROMPT_SECONDS

log = structlog.get_logger()

LOOK_SECONDS = 10
ASLEEP_SECONDS = 60
RECONNECT_SECONDS = 900
"""A reconnect reads every known chat, so a socket is replaced for its deafness at most this often."""


class Listening:
    def __init__(self, db: Database, began: Path) -> None:
        """`began` is a file whose modification time says when Carryon last began to listen."""
        self._db, self._began = db, began
        self._deaf = asyncio.Event()
        self._quiet_checked_at = self._replaced_at = 0.0

    async def again(self) -> None:
        """Call this whenever events come in again, after a time in which they could not."""
        while pause := await retry.attempt(self._db, "gaps", "open", self._open_ranges):
            await asyncio.sleep(min(pause, PROMPT_SECONDS))

    def missed(self, chat_id: str, count: int) -> None:
        """Take note that a routine check has found messages whose events never came."""
        log.warning("events_missed", chat=chat_id, messages=count, fix="run nothing else on this app's long connection")
        if time.time() - self._replaced_at >= RECONNECT_SECONDS:
            self._replaced_at = time.time()
            self._deaf.set()

    async def follow_webhook(self) -> None:
        """Lark sends an event again if the webhook did not take it, so only a long pause needs a catch-up."""
        while True:
            before = time.time()
            await asyncio.sleep(ASLEEP_SECONDS)
            if time.time() - before > 2 * ASLEEP_SECONDS:  # The machine was asleep.
                await self.again()

    async def follow_socket(self, connect: Callable[[], Coroutine[None, None, None]]) -> None:
        """Keep the long connection, check that it misses nothing, and replace it when it does."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(retry.repeat(self._db, "checks", self._check, LOOK_SECONDS))
            while True:
                connection = tasks.create_task(connect())
                await self._deaf.wait()
                connection.cancel()
                await asyncio.wait([connection])
                self._deaf.clear()

    async def _open_ranges(self) -> None:
        now = time.time()
        if self._began.exists():
            await self._db.write(catch_up.open_all, self._began.stat().st_mtime)
        await self._db.write(outbox.retry_now)  # Lark may be back, or the app's secret may have been corrected.
        with contextlib.suppress(OSError):
            self._began.touch()
            os.utime(self._began, (now, now))

    async def _check(self) -> None:
        if not self._db.leading:
            return
        due = await self._db.read(checks.due, self._quiet_checked_at)
        if due.active or due.quiet:
            began = self._began.stat().st_mtime if self._began.exists() else 0
            await self._db.write(checks.begin, due, began)
        if due.quiet:
            self._quiet_checked_at = time.time()
