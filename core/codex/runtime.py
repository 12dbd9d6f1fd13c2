"""The one runtime of this service: re-attached to if it lives, started if not, and left running while needed."""

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import structlog

from config.live import LiveConfig
from core.codex import checks, witness
from core.codex.launch import Launch, exited
from core.codex.process import Process
from core.codex.rpc import CALL_SECONDS, CodexError, Connection, Disconnected, Refused
from core.codex.threads import Threads
from storage import runtimes, tables, work
from storage.database import Database

log = structlog.get_logger()

ToolHandler = Callable[[str, str, Any], Awaitable[tuple[bool, str]]]
"""Takes a thread's id, a tool's name and its arguments. Returns whether the call is accepted, and what to say."""


class Runtime:
    def __init__(self, db: Database, config: LiveConfig, on_tool: ToolHandler) -> None:
        self._db, self._config, self._on_tool = db, config, on_tool
        self._folder = config.settings.data_dir
        self.spool = witness.Spool(db, self._folder / "witness")
        self._hook = witness.command(self.spool.folder)
        self.link_changed = asyncio.Event()
        """Set when a connection opens or closes. Notifications missed in between are not sent again."""
        self._threads: Threads | None = None
        self._attaching = asyncio.Lock()
        self._closing = False

    async def start(self) -> None:
        """Attach. A runtime that was started with other settings or another Codex is replaced, if it is idle."""
        row = await self._db.read(runtimes.current)
        await self.attach()
        if row and _process(row).alive and row.launch_sha256 != self._launch().sha256:
            if needed := await self._needed_for(row):
                log.warning("runtime_outdated", kept_for=needed, fix="restart Carryon when that is over")
            else:
                await self._end(row)
                await self.attach()

    async def attach(self) -> Threads:
        """Raises `CannotStart` only if the earlier runtime, if any, is gone."""
        async with self._attaching:
            if self._threads and not self._threads.rpc.listening.done():
                return self._threads
            if self._closing:
                raise Disconnected("Carryon is shutting down")
            row = await self._db.read(runtimes.current)
            if row and _process(row).alive:
                self._threads = await self._connect(row)
            else:
                if row:
                    log.warning("runtime_lost", pid=row.pid)
                    await self._forget(row, "lost")
                self._threads = await self._start_new()
            self._threads.rpc.listening.add_done_callback(lambda _: self.link_changed.set())
            self.link_changed.set()
            return self._threads

    async def check_hooks(self, threads: Threads, folder: Path) -> None:
        await checks.hooks_are_active(threads.rpc, self._hook, folder)

    async def shut_down(self) -> str:
        """End the runtime unless something needs it. Returns a sentence that says which it was."""
        row = await self._db.read(runtimes.current)
        if not row or not _process(row).alive:
            return "No Codex runtime was running."
        needed = await self._needed_for(row)
        self._closing = True
        if needed:
            await self._disconnect()
            return f"Codex (pid {row.pid}) keeps running for {needed}. The next `carryon serve` attaches to it."
        return (
            "Codex was idle, and has been stopped."
            if await self._end(row)
            else f"Codex (pid {row.pid}) would not stop."
        )

    def _launch(self) -> Launch:
        return Launch.plan(self._config.settings, self._config.path, self._hook)

    async def _start_new(self) -> Threads:
        launch = self._launch()
        await checks.hook_can_write(self.spool, launch.env)
        socket, output = self._folder / f"codex-{secrets.token_hex(4)}.sock", self._folder / "codex.log"
        argv = (await launch.trusting_hooks()).argv(f"unix://{socket}")
        process = Process.spawn(argv, launch.env, launch.cwd, output)
        row = tables.Runtime(pid=process.pid, birth=process.birth, socket=str(socket), launch_sha256=launch.sha256)
        try:
            await self._db.write(runtimes.started, row)
            async with asyncio.timeout(CALL_SECONDS):
                while process.alive and not socket.exists():
                    await asyncio.sleep(0.01)
            threads = self._threads = await self._connect(row)
            await checks.sandbox_confines(threads.rpc, self._config.settings.database_file)
            await self.check_hooks(threads, launch.cwd)
        except BaseException as error:  # a runtime that has not passed the checks must not be found later
            await self._end(row)
            if isinstance(error, Disconnected | Refused | TimeoutError):
                raise exited(self._config.settings.codex.home, output.read_text(errors="replace")) from error
            raise
        log.info("runtime_started", pid=row.pid)
        return threads

    async def _connect(self, row: tables.Runtime) -> Threads:
        return Threads(row.id, await Connection.open(Path(row.socket), self._handle))

    async def _disconnect(self) -> None:
        threads, self._threads = self._threads, None
        if threads:
            await threads.rpc.close()

    async def _end(self, row: tables.Runtime) -> bool:
        await self._disconnect()
        if gone := await _process(row).end():
            await self._forget(row, "stopped")
        return gone

    async def _forget(self, row: tables.Runtime, how: str) -> None:
        await asyncio.to_thread(Path(row.socket).unlink, missing_ok=True)
        await self._db.write(runtimes.ended, row.id, how)

    async def _needed_for(self, row: tables.Runtime) -> str | None:
        if needed := await self._db.read(runtimes.needed_for, row.id):
            return needed
        with contextlib.suppress(CodexError):
            threads = await self.attach()
            for thread_id in await threads.loaded():
                if await threads.newest_turn(thread_id) and await threads.terminals(thread_id):
                    return "a background terminal"
            return None
        return "whatever it may be running, since it does not answer"

    async def _handle(self, method: str, params: Any) -> Any:
        match method:
            case "item/tool/call":
                accepted, text = await self._on_tool(params["threadId"], params["tool"], params["arguments"])
                return {"success": accepted, "contentItems": [{"type": "inputText", "text": text}]}
            case "turn/completed" | "thread/closed" if self._threads:
                self._threads.changed(params["threadId"], closed=method == "thread/closed")
            case "item/completed" if params["item"]["type"] == "commandExecution":
                await self._db.write(work.nudge_idle_thread, params["threadId"])
            case _:  # approvals and questions among them: nothing leaves the sandbox
                raise Refused(f"Carryon does not answer {method}")
        return None


def _process(row: tables.Runtime) -> Process:
    return Process(row.pid, row.birth)
