"""`GET /metrics` serves Prometheus. A scrape reads the open rows, the new records and the counts of failures."""

import asyncio

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, Counter, Gauge, Histogram, disable_created_metrics, generate_latest
from sqlalchemy.exc import OperationalError

from core.agents import registry
from storage.db.database import Database
from storage.reports import metrics
from storage.reports.metrics import CountedRecord
from storage.states import MOVES, State, Verdict

disable_created_metrics()  # type: ignore[no-untyped-call]

_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 14400)
_ENDS = [state for state in State if state not in MOVES]
_WORKERS = (
    "inbox",
    "turns",
    "plans",
    "questions",
    "terminals",
    "errands",
    "forks",
    "calls",
    "replies",
    "gaps",
    "schedules",
)
"""These workers can give up on a job. Their series start at zero, so that an alert sees the first rise."""

QUEUE_DEPTH = Gauge("carryon_queue_depth", "What waits for a worker.", ["queue"])
REQUESTS = Gauge("carryon_requests", "Requests that are under way, or ended unverified.", ["state"])
HOLDS = Gauge("carryon_holds", "Open holds.", ["reason"])
RUNTIME_UP = Gauge("carryon_runtime_up", "1 while the agent's runtime is in service on this host.", ["agent"])
PROVIDER_DOWN = Gauge("carryon_provider_down", "1 while this host waits for the agent's provider.", ["agent"])
REPLIES = Counter("carryon_replies", "Reply parts that got their verdict.", ["verdict"])
STUCK = Gauge("carryon_stuck_jobs", "Jobs that keep failing, and have not ended.", ["worker"])
GIVEN_UP = Counter("carryon_jobs_given_up", "Jobs that were given up after a fault.", ["worker"])
START = Histogram("carryon_start_seconds", "From storing a message to the start of its first turn.", buckets=_SECONDS)
END = Histogram("carryon_request_seconds", "From storing a message to its request's end.", ["state"], buckets=_SECONDS)


class MetricsEndpoint:
    def __init__(self, db: Database, counted: int) -> None:
        """The records up to `counted` are from before this process, and are left out."""
        self._db, self._counted = db, counted
        self._scraping = asyncio.Lock()
        self._workers = set(_WORKERS)
        for verdict in Verdict:
            REPLIES.labels(verdict)
        for worker in _WORKERS:
            GIVEN_UP.labels(worker)
        for state in _ENDS:
            END.labels(state)

    async def handle(self, _: web.Request) -> web.Response:
        stuck = self._db.retries.stuck()
        try:
            await self._read_database()
            stuck += await self._db.read(metrics.stalled_lanes)
        except OperationalError:  # The stuck jobs must still show. What cannot be read is left out.
            for gauge in (QUEUE_DEPTH, REQUESTS, HOLDS, RUNTIME_UP, PROVIDER_DOWN):
                gauge.clear()
        self._workers.update(stuck)
        for worker in self._workers:
            STUCK.labels(worker).set(stuck[worker])
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _read_database(self) -> None:
        async with self._scraping:
            await self._count_new_records()
            levels = await self._db.read(metrics.levels)
        for gauge, counts in ((QUEUE_DEPTH, levels.queues), (REQUESTS, levels.requests), (HOLDS, levels.holds)):
            for label, count in counts.items():
                gauge.labels(label).set(count)
        for agent in registry.NAMES:
            RUNTIME_UP.labels(agent).set(agent in levels.serving)
            PROVIDER_DOWN.labels(agent).set(agent in levels.awaiting_provider)

    async def _count_new_records(self) -> None:
        while True:
            events, until = await self._db.read(
                metrics.events, ("reply_checked", "turn_started", "moved", "gave_up"), self._counted
            )
            for event in events:
                _count(event)
            more, self._counted = until - self._counted == metrics.PAGE, until
            if not more:
                return


def _count(event: CountedRecord) -> None:
    match event:
        case CountedRecord("reply_checked", {"verdict": verdict}):
            REPLIES.labels(verdict).inc()
        case CountedRecord("gave_up", {"worker": worker}):
            GIVEN_UP.labels(worker).inc()
        case CountedRecord("turn_started", {"turn": turn}, float(seconds)) if turn == event.request_id:
            START.observe(seconds)
        case CountedRecord("moved", {"now": state}, float(seconds)) if state in _ENDS:
            END.labels(state).observe(seconds)
