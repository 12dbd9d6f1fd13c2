"""`carryon serve`: wiring the parts together, starting them in order, and shutting down."""

import asyncio
import contextlib
import ctypes
import gc
import importlib
import platform
import signal
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import structlog
from sqlalchemy.exc import DatabaseError

from bot.admin import open_store
from bot.chat import workers
from bot.chat.catch_up_worker import CatchUpWorker
from bot.chat.listening import Listening
from bot.lark import advice, events
from bot.lark.api import LarkApi
from bot.lark.errors import LarkError
from bot.lark.intake import Intake
from bot.lark.sources import LarkSources
from bot.runs import scripts
from bot.service import http, logs, retention
from bot.words import Words
from config.live import LiveConfig
from core.agents import registry
from core.agents.base import Agent
from core.engine import Engine
from core.requests import after_restore
from core.sandbox import boundary
from storage.db.database import Database

log = structlog.get_logger()

THREADS = 64
"""They start only when needed. With asyncio's own few, some slow jobs would hold up every chat's replies."""
_M_ARENA_MAX = -8


async def serve(config_file: Path) -> None:
    """Run until SIGTERM or Ctrl-C."""
    logs.to_stderr()
    _share_one_heap()
    config = LiveConfig(config_file)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    # What was imported is never traced again.
    await run(config, registry.create_all(config), stop, lambda _: gc.freeze())


def _share_one_heap() -> None:
    """By default glibc gives each thread a heap of its own, and each heap keeps the most that it ever held."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


async def run(
    config: LiveConfig,
    agents: Mapping[str, Agent],
    stop: asyncio.Event,
    on_listening: Callable[[str], None] | None = None,
) -> None:
    """Run the service until `stop` is set. `on_listening` is given the webhook's URL once events are taken."""
    settings = config.settings
    if needed := boundary.config_folder_is_needed(settings, config.path):
        log.warning(
            "config_file_denied_alone",
            cause=f"commands need {needed}, which is in the config's folder",
            risk="a running command could read the file once an editor has replaced it",
            fix="move the config into a folder of its own",
        )
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(open_store.sole_owner(settings.data_dir, "Stop it, or set another data_dir."))
        db = await stack.enter_async_context(contextlib.aclosing(open_store.open_to_serve(settings)))
        restored_at = await db.write(after_restore.settle)
        if settings.metrics.listen:
            await stack.enter_async_context(http.for_metrics(db, settings.metrics))
        api = await stack.enter_async_context(contextlib.aclosing(LarkApi(settings.lark)))
        engine = Engine(db, config, agents, LarkSources(db, config, api))
        await engine.start()
        stack.push_async_callback(_leave_runtimes, engine)
        intake = Intake(db, api, config)
        await stack.enter_async_context(scripts.listening(db, config))
        url = await stack.enter_async_context(http.public(db, config, intake))
        listening = Listening(db, settings.data_dir / "listening")
        catch_up = CatchUpWorker(db, api, intake, listening.missed)
        await listening.again()
        if on_listening:
            on_listening(f"{url}/lark/events")
        everywhere = [engine.run(), _receive(intake, config, listening), retention.run(db, config), _greet_lark(api)]
        await _run_until(stop, db, everywhere + workers.for_chats(db, config, api, catch_up, restored_at))


async def _run_until(stop: asyncio.Event, db: Database, loops: list[Coroutine[None, None, None]]) -> None:
    """Run the loops until `stop` is set, or until the database is no longer the one that they started on."""
    watching = asyncio.create_task(db.watch())
    watching.add_done_callback(lambda _: stop.set())
    async with asyncio.TaskGroup() as tasks:
        running = [watching, *map(tasks.create_task, loops)]
        await stop.wait()
        for task in running:
            task.cancel()
    if watching.done() and not watching.cancelled():
        watching.result()


async def _receive(intake: Intake, config: LiveConfig, listening: Listening) -> None:
    if config.settings.lark.transport == "webhook":
        return await listening.follow_webhook()
    # This module brings in the SDK, which is slow to import.
    await asyncio.to_thread(importlib.import_module, "bot.lark.long_connection")
    from bot.lark.long_connection import LongConnection

    async def take_in(envelope: events.Envelope) -> dict[str, object]:
        return await intake.take_in(envelope, Words.of(config.settings.language))

    return await listening.follow_socket(LongConnection(config.settings.lark, take_in, listening.again).run)


async def _greet_lark(api: LarkApi) -> None:
    """Load the SDK and try the credentials now, not when the first answer is waiting."""
    try:
        log.info("lark_connected", bot=await api.bot_id())
    except LarkError as error:
        fix = advice.on(error) or "Run `carryon doctor`."
        log.error("lark_not_connected", error=str(error), fix=fix, effect="messages are kept, and replies retried")


async def _leave_runtimes(engine: Engine) -> None:
    try:
        if said := await engine.shut_down():
            print(said, flush=True)
    except DatabaseError:
        print("The agents are left running, since the database cannot say whether they are needed.", flush=True)
