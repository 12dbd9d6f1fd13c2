"""`carryon serve`: wiring the parts together, starting them in order, and shutting down."""

import asyncio
import contextlib
import gc
import signal
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path

import structlog
from aiohttp import web
from sqlalchemy.exc import DatabaseError

from bot import logs, records, retention
from bot.catchup import CatchUp
from bot.desk import Desk
from bot.lark import events
from bot.lark.api import LarkApi
from bot.lark.errors import LarkError
from bot.lark.sources import LarkSources
from bot.lark.webhook import Webhook
from bot.metrics import Metrics
from bot.readiness import Readiness
from bot.replies import Replies
from bot.words import Words
from config.live import LiveConfig
from config.settings import Server
from core.codex import sandbox
from core.engine import Engine
from core.pump import K, Pump
from storage import gaps, gauges, inbox, outbox, restores
from storage.database import Database, Topic, Tx

log = structlog.get_logger()


class CannotServe(Exception):
    """The message says why, and how to fix it."""


async def serve(config_file: Path) -> None:
    """Run until SIGTERM or Ctrl-C."""
    logs.to_stderr()
    # The writer gives up the interpreter at every statement, and by default waits 5 ms to get it back.
    sys.setswitchinterval(0.0005)
    config = LiveConfig(config_file)
    settings = config.settings
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    if needed := sandbox.config_folder_is_needed(settings, config.path):
        log.warning(
            "config_file_denied_alone",
            cause=f"commands need {needed}, which is in the config's folder",
            risk="a running command could read the file once an editor has replaced it",
            fix="move the config into a folder of its own",
        )
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(records.sole_owner(settings.data_dir, "Stop it, or set another data_dir."))
        db = await stack.enter_async_context(contextlib.aclosing(records.open_to_serve(settings)))
        restored_at = await db.write(restores.settle)
        if settings.metrics.listen:
            await stack.enter_async_context(_showing_metrics(db, settings.metrics))
        api = LarkApi(settings.lark)
        stack.callback(api.close)
        engine = Engine(db, config, LarkSources(db, config, api))
        if settings.local_projects or not settings.database:  # a host with no projects needs no Codex
            await engine.runtime.start()
        stack.push_async_callback(_leave_runtime, engine)
        await stack.enter_async_context(_listening(db, config))
        catch_up = CatchUp(db, api, settings.data_dir / "listening")
        await catch_up.listening_again()

        def if_leading(agenda: Callable[[Tx], Mapping[K, float]]) -> Callable[[Tx], Mapping[K, float]]:
            return lambda tx: agenda(tx) if db.leading else {}

        async with asyncio.TaskGroup() as tasks:
            watching = asyncio.create_task(db.watch())
            watching.add_done_callback(lambda _: stop.set())
            workers = [
                watching,
                tasks.create_task(engine.run()),
                tasks.create_task(
                    Pump(db, Topic.INBOX, if_leading(inbox.agenda), Desk(db, config, api, restored_at).step).run()
                ),
                tasks.create_task(
                    Pump(db, Topic.REPLIES, if_leading(outbox.agenda), Replies(db, config, api).step).run()
                ),
                tasks.create_task(Pump(db, Topic.GAPS, if_leading(gaps.agenda), catch_up.step).run()),
                tasks.create_task(_receive(db, config, catch_up)),
                tasks.create_task(retention.run(db, config)),
                tasks.create_task(_greet_lark(api)),
            ]
            gc.freeze()  # what was imported need never be traced again
            await stop.wait()
            for worker in workers:
                worker.cancel()
        if watching.done() and not watching.cancelled():
            watching.result()


@contextlib.asynccontextmanager
async def _listening(db: Database, config: LiveConfig) -> AsyncIterator[None]:
    settings = config.settings

    async def healthy(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    app = web.Application(client_max_size=events.MAX_EVENT_BYTES)
    app.router.add_get("/healthz", healthy)
    app.router.add_get("/readyz", Readiness(db).handle)
    if by_webhook := settings.lark.transport == "webhook":
        app.router.add_post("/lark/events", Webhook(db, config).handle)
    async with _site(app, settings.server, "server.listen") as url:
        how = f"at {url}/lark/events" if by_webhook else f"over a long connection. Its health is at {url}/healthz"
        print(f"Carryon takes Lark's events {how}", flush=True)
        yield


@contextlib.asynccontextmanager
async def _showing_metrics(db: Database, where: Server) -> AsyncIterator[None]:
    app = web.Application()
    app.router.add_get("/metrics", Metrics(db, await db.read(gauges.newest_record)).handle)
    async with _site(app, where, "metrics.listen") as url:
        log.info("metrics_listening", url=f"{url}/metrics")
        yield


@contextlib.asynccontextmanager
async def _site(app: web.Application, where: Server, key: str) -> AsyncIterator[str]:
    """Gives its URL."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=3)
    await runner.setup()
    try:
        host, port = where.address
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise CannotServe(f"Cannot listen on {where.listen}: {error.strerror}. Change {key}.") from None
        host = f"[{host}]" if ":" in host else host
        yield f"http://{host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def _receive(db: Database, config: LiveConfig, catch_up: CatchUp) -> None:
    if config.settings.lark.transport == "webhook":
        return await catch_up.follow_webhook()
    from bot.lark.socket import Socket  # here, since it brings the SDK with it

    async def take_in(envelope: events.Envelope) -> dict[str, object]:
        return await events.take_in(db, envelope, Words.of(config.settings.language))

    return await Socket(config.settings.lark, take_in, catch_up.listening_again, catch_up.still_listening).run()


async def _greet_lark(api: LarkApi) -> None:
    """Load the SDK and try the credentials now, not when the first answer is waiting."""
    try:
        log.info("lark_connected", bot=await api.bot_id())
    except LarkError as error:
        fix = "check lark.app_id, lark.app_secret and lark.domain, and that the app has its bot switched on"
        log.error("lark_not_connected", error=str(error), fix=fix, effect="messages are kept, and replies retried")


async def _leave_runtime(engine: Engine) -> None:
    try:
        print(await engine.runtime.shut_down(), flush=True)
    except DatabaseError:
        print("Codex is left running, since the database cannot say whether it is needed.", flush=True)
