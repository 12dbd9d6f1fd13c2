"""This module runs the real `carryon serve` as a child process that is connected to a simulated Lark."""

import asyncio
import contextlib
import json
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any, Self, TypeVar

import tomli_w

from bot.audit import document
from bot.demo.lark import LarkSimulator
from config.settings import DEFAULT_AGENT, ENV_PREFIX, Store
from core.runtime import cleanup, process_tree
from core.runtime.process import Process
from storage.db.database import Database
from storage.queries import runtimes
from storage.reports import request_history
from storage.tables import Runtime

T = TypeVar("T")

TIMEOUT_SECONDS = 90


class DidNotStart(Exception):
    pass


async def until(condition: Callable[[], Awaitable[T | None]], seconds: float = TIMEOUT_SECONDS) -> T:
    """Wait until a condition returns a true value, and return that value. Raise TimeoutError if it does not."""
    async with asyncio.timeout(seconds):
        while not (found := await condition()):
            await asyncio.sleep(0.04)
    return found


class Service:
    """Use this in an `async with` block. After the block, neither Carryon nor an agent of it is left running."""

    def __init__(self, folder: Path, lark: LarkSimulator, settings: Mapping[str, Any]) -> None:
        self.lark = lark
        self.config_file = folder / "config" / "carryon.toml"
        self.data_dir = folder / "data"
        self.log = folder / "serve.log"
        not_ours = (ENV_PREFIX, "ANTHROPIC_", "CLAUDE")  # A real key or provider must never reach the demo's agent.
        self.env = {name: value for name, value in os.environ.items() if not name.upper().startswith(not_ours)}
        # A proxy could not reach the simulators.
        loopback = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy") or os.environ.get("NO_PROXY")]))
        self.env |= {"no_proxy": loopback, "NO_PROXY": loopback}
        app = {name: getattr(lark, name) for name in ("app_id", "app_secret", "encrypt_key", "verification_token")}
        self.settings: dict[str, Any] = {
            "data_dir": str(self.data_dir),
            "lark": app | {"domain": lark.url},
            "server": {"listen": "127.0.0.1:0"},
            **settings,
        }
        self.process: asyncio.subprocess.Process | None = None
        self.webhook: str | None = None
        self._db: Database | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()
        for row in await self._runtime_rows():
            await process_tree.end(cleanup.tree_of(row))
            await asyncio.to_thread(cleanup.remove_socket, Path(row.socket))
        await self.close_db()

    async def close_db(self) -> None:
        db, self._db = self._db, None
        if db:
            await db.aclose()

    def save(self) -> None:
        """Write `settings` to the config file atomically, as an editor would."""
        self.config_file.parent.mkdir(mode=0o700, exist_ok=True)
        draft = self.config_file.with_suffix(".draft")
        draft.write_text(tomli_w.dumps(self.settings), encoding="utf-8")
        draft.replace(self.config_file)

    def command(self, *words: str) -> list[str]:
        return [sys.executable, "-P", "-m", "bot", *words, "--config", str(self.config_file)]

    async def spawn(self) -> asyncio.subprocess.Process:
        with self.log.open("ab") as log:
            return await asyncio.create_subprocess_exec(
                *self.command("serve"), stdin=DEVNULL, stdout=PIPE, stderr=log, env=self.env, start_new_session=True
            )

    async def start(self) -> None:
        self.save()
        self.process = await self.spawn()
        assert self.process.stdout
        line = (await self.process.stdout.readline()).decode()
        if not line.startswith("Carryon takes"):
            await self.process.wait()
            output = [line for line in self.log.read_text("utf-8").splitlines() if not line.startswith("{")]
            raise DidNotStart("\n".join(output))
        self.lark.webhook = self.webhook = line.split()[-1] if line.endswith("/lark/events\n") else None

    async def stop(self, how: signal.Signals = signal.SIGTERM) -> str:
        """Stop Carryon, and return the rest of its standard output."""
        process, self.process = self.process, None
        if not process:
            return ""
        with contextlib.suppress(ProcessLookupError):
            process.send_signal(how)
        try:
            output, _ = await asyncio.wait_for(process.communicate(), TIMEOUT_SECONDS)
        except TimeoutError:
            process.kill()
            raise
        return output.decode()

    async def audit(self, message_id: str) -> dict[str, Any] | None:
        """Return what `carryon audit show --json` would print."""
        found = await self.db.read(request_history.read, message_id)
        return json.loads(json.dumps(document.of(found))) if found else None

    async def runtime(self, agent: str = DEFAULT_AGENT) -> Process | None:
        return next((cleanup.process_of(row) for row in await self._runtime_rows() if row.agent == agent), None)

    async def _runtime_rows(self) -> list[Runtime]:
        has_store = self.store.database or self.store.database_file.exists()
        return await self.db.read(runtimes.open_here) if has_store else []

    @property
    def store(self) -> Store:
        return Store(data_dir=self.data_dir, database=self.settings.get("database"), host=self.env.get("CARRYON_HOST"))

    @property
    def db(self) -> Database:
        self._db = self._db or Database.open(self.store.place, self.store.here)
        return self._db
