"""The service has two HTTP listeners: one for Lark, triggers and health checks, and one for metrics."""

import contextlib
from collections.abc import AsyncIterator

import structlog
from aiohttp import web

from bot.lark import events
from bot.lark.intake import Intake
from bot.lark.webhook import Webhook
from bot.runs.triggers import Triggers
from bot.service.metrics import MetricsEndpoint
from bot.service.readiness import Readiness
from config.live import LiveConfig
from config.settings import Server
from storage.db.database import Database
from storage.reports import metrics

log = structlog.get_logger()


class CannotListen(Exception):
    """The message says why, and how to fix it."""


@contextlib.asynccontextmanager
async def public(db: Database, config: LiveConfig, intake: Intake) -> AsyncIterator[str]:
    settings = config.settings

    async def healthy(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    app = web.Application(client_max_size=events.MAX_EVENT_BYTES)
    app.router.add_get("/healthz", healthy)
    app.router.add_get("/readyz", Readiness(db).handle)
    app.router.add_post("/triggers/{name:.*}", Triggers(db, config).handle)
    if by_webhook := settings.lark.transport == "webhook":
        app.router.add_post("/lark/events", Webhook(intake, config).handle)
    async with _site(app, settings.server, "server.listen") as url:
        how = f"at {url}/lark/events" if by_webhook else f"over a long connection. Its health is at {url}/healthz"
        print(f"Carryon takes Lark's events {how}", flush=True)
        yield url


@contextlib.asynccontextmanager
async def for_metrics(db: Database, where: Server) -> AsyncIterator[None]:
    app = web.Application()
    app.router.add_get("/metrics", MetricsEndpoint(db, await db.read(metrics.newest_record)).handle)
    async with _site(app, where, "metrics.listen") as url:
        log.info("metrics_listening", url=f"{url}/metrics")
        yield


@contextlib.asynccontextmanager
async def _site(app: web.Application, where: Server, key: str) -> AsyncIterator[str]:
    """Serve the application, and yield its URL."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=3)
    await runner.setup()
    try:
        host, port = where.address
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise CannotListen(f"Cannot listen on {where.listen}: {error.strerror}. Change {key}.") from None
        host = f"[{host}]" if ":" in host else host
        yield f"http://{host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
