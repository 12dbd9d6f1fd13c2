"""`GET /readyz` says whether a message that arrived now could be stored and run, and whether any job is stuck."""

import asyncio
import time
from collections import Counter

from aiohttp import web
from sqlalchemy.exc import SQLAlchemyError

from storage.db import health
from storage.db.database import Database
from storage.queries import runtimes
from storage.reports import metrics

CACHE_SECONDS = 1
PROBE_TIMEOUT_SECONDS = 5


class Readiness:
    """Anyone who reaches the webhook can ask, so all who ask within a second share one probe."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._probing = asyncio.Lock()
        self._reason: str | None = None
        self._stalled = Counter[str]()
        self._stale_at = 0.0

    async def handle(self, _: web.Request) -> web.Response:
        async with self._probing:
            if time.monotonic() >= self._stale_at:
                self._reason = await self._probe()
                self._stale_at = time.monotonic() + CACHE_SECONDS
        if stuck := self._db.retries.stuck() + self._stalled:
            body = {"status": "not_ready", "reason": self._reason or "jobs_stuck", "stuck": stuck}
            return web.json_response(body, status=503)
        if self._reason:
            return web.json_response({"status": "not_ready", "reason": self._reason}, status=503)
        return web.json_response({"status": "ok"})

    async def _probe(self) -> str | None:
        try:
            async with asyncio.timeout(PROBE_TIMEOUT_SECONDS):
                await self._db.write(health.touch)
                self._stalled = await self._db.read(metrics.stalled_lanes)
                return next((f"{agent}_unproven" for agent in await self._db.read(runtimes.unproven_here)), None)
        except (SQLAlchemyError, TimeoutError):
            return "database_not_writable"
