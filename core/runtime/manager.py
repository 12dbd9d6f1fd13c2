"""The one runtime of this service: re-attached to if it lives, started if not, and left running while needed."""

import asyncio
import contextlib
import secrets
import signal
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import structlog

from config.live import LiveConfig
from core.agents import errors
from core.agents.codex import checks, features, profiles
from core.agents.codex.activity import Activity
from core.agents.codex.launch import Launch, exited
from core.agents.codex.profiles import Sandbox
from core.agents.codex.rpc import CALL_SECONDS, Incoming, RpcConnection
from core.agents.codex.threads import Threads
from core.agents.errors import AgentError, Disconnected, Refused, Unresponsive
from core.runtime import actions as runtime_actions
from core.runtime import cleanup, witness
from core.runtime.process import Child, Domain
from core.runtime.process_tree import GRACE_SECONDS, Diagnostic
from core.sandbox import shared_folder
from core.sandbox.confined import Confined
from core.sandbox.repository.guard import Guard
from storage import tables
from storage.db.database import Database
from storage.queries import runtimes

log = structlog.get_logger()

Listener = Callable[[int, Incoming], Awaitable[Any]]
"""Takes a runtime's id and a message from it, as a handler of its connection."""

LAST_LOOK_SECONDS = 5


class Unproven(AgentError):
    """The last runtime is lost, and may have left processes. No other starts until they are proven gone."""


class RuntimeManager:
    def __init__(self, db: Database, config: LiveConfig, spool: witness.Spool, listener: Listener) -> None:
        self._db, self._config, self.spool, self._listener = db, config, spool, listener
        self._hook = witness.command(spool.folder)
        self.link_changed = asyncio.Event()
        """Set when a connection opens or closes. Notifications missed in between are not sent again."""
        self._threads: Threads | None = None
        self._child: Child | None = None
        self._attaching = asyncio.Lock()
        self._closing = False
        self._features: tuple[Threads, dict[str, bool]] | None = None
        self.guard = Guard(db, config)

    async def start(self) -> None:
        """Raises `CannotStart` if this machine cannot run Codex. One that hangs or is lost is the chat's to mend."""
        if problem := shared_folder.problem(self._config.settings):
            raise errors.CheckFailed(problem, shared_folder.FIX)
        await shared_folder.sort_earlier_files(self._db, self._config.settings)
        row = await self._db.read(runtimes.current)
        await cleanup.end_strays(self._config.settings.data_dir, row)
        if not (row and _serves(row)):
            await self.clear_away()
            with contextlib.suppress(Unproven, Unresponsive):
                await self.attach()

    async def attach(self, start: bool = True) -> Threads:
        """Raises `CannotStart` only if the earlier runtime, if any, is gone."""
        async with self._attaching:
            row = await self._db.read(runtimes.current)
            if row and _serves(row):
                if self._threads and not self._threads.rpc.listening.done():
                    return self._threads
                if await asyncio.to_thread(Path(row.socket).exists):
                    return await self._connect(row)
                # Something has cleared out the temporary folder. A turn may still end, but is never heard of.
                log.error("runtime_socket_gone", pid=row.pid, effect="it is stopped, and another is started")
                await self._db.write(runtime_actions.retire, row.id, "socket_gone", if_idle=False)
            if row and (row.diagnostic or not (await self._clean_up(row)).gone):
                raise Unproven(f"the processes of Codex (pid {row.pid}) are not proven gone")
            if self._closing or not start:
                raise Disconnected("no Codex is running")
            await self._disconnect()
            return await self._start_new()

    async def clear_away(self) -> None:
        """Clean up after a runtime that is lost or retired, or try again. It starts nothing."""
        async with self._attaching:
            if (row := await self._db.read(runtimes.current)) and not _serves(row):
                await self._clean_up(row)

    async def serves(self, runtime_id: int) -> bool:
        return _serves(await self._db.read(runtimes.get, runtime_id))

    async def is_over(self, runtime_id: int) -> bool:
        return (await self._db.read(runtimes.get, runtime_id)).ended_at is not None

    @property
    def activity(self) -> Activity:
        return self._threads.activity if self._threads else Activity()

    async def prepare_to_load(self, threads: Threads) -> None:
        """A thread keeps the hooks and the list of skills that it is loaded with."""
        await checks.hooks_are_active(threads.rpc, self._hook)
        await asyncio.to_thread(profiles.copy_skills, self._config.settings)

    async def sandbox(self, threads: Threads, project: str, folder: Path) -> Sandbox:
        """Return a project's sandbox once it is proven. Raises CannotConfine, GitFailed or CannotStart."""
        settings = self._config.settings
        confined = await profiles.for_project(settings, self._config.path, project, folder)
        await Confined(settings, confined.access).prove()
        # Each thread gets these too, since its runtime may be from an earlier release that allowed more.
        if not self._features or self._features[0] is not threads:
            self._features = threads, await features.switches(threads.rpc)
        return confined.with_config(self._features[1])

    def launch(self) -> Launch:
        """How a runtime would be started now."""
        return Launch.plan(self._config.settings, self._config.path, self._hook)

    async def retire_if_idle(self, row: tables.Runtime, by: str) -> str | None:
        """Returns what it is still needed for, if anything."""
        if needed := await self._db.read(runtimes.needed_for, row.id) or await self._busy_with():
            return needed
        return (
            None if await self._db.write(runtime_actions.retire, row.id, by, if_idle=True) else "a turn that just began"
        )

    async def shut_down(self) -> str:
        """End the runtime unless something needs it. Returns a sentence that says which it was."""
        self._closing = True
        try:
            if not (row := await self._db.read(runtimes.current)):
                return "No Codex runtime was running."
            if (serving := _serves(row)) and (needed := await self.retire_if_idle(row, "shutdown")):
                await cleanup.capture(self._db, row)
                return f"Codex (pid {row.pid}) keeps running for {needed}. The next `carryon serve` attaches to it."
            if (await self._clean_up(row)).gone:
                return "Codex was idle, and has been stopped." if serving else "Codex had ended, and is cleaned up."
            return f"The processes of Codex (pid {row.pid}) are not proven gone. See `carryon runtime status`."
        finally:
            await self._disconnect()

    async def _busy_with(self) -> str | None:
        """What the runtime itself shows, which may include other clients' work."""
        with contextlib.suppress(AgentError, TimeoutError):
            async with asyncio.timeout(LAST_LOOK_SECONDS):
                threads = await self.attach(start=False)
                for thread_id in await threads.loaded():
                    if busy := await threads.busy_with(thread_id):
                        return busy
                return None
        return "whatever it may be running, since it does not answer"

    async def _start_new(self) -> Threads:
        launch, folder = self.launch(), self._config.settings.data_dir
        await checks.hook_can_write(self.spool.folder, launch.env)
        socket, output = folder / f"codex-{secrets.token_hex(4)}.sock", folder / "codex.log"
        argv = (await launch.completed()).argv(f"unix://{socket}")
        child = self._child = Child(argv, launch.env, launch.cwd, output)
        row = tables.Runtime(
            **asdict(child.process), domain=asdict(Domain.here()), socket=str(socket), launch_sha256=launch.sha256
        )
        try:
            await self._db.write(runtime_actions.mark_started, row)
        except BaseException:
            child.release(run=False)
            raise
        child.release()
        try:
            async with asyncio.timeout(CALL_SECONDS):
                while child.process.alive and not socket.exists():
                    await asyncio.sleep(0.01)
            threads = await self._connect(row)
            await checks.sandbox_confines(threads.rpc, output)
            await checks.hooks_are_active(threads.rpc, self._hook)
            await checks.features_are_allowed(threads.rpc)
        except (AgentError, TimeoutError) as error:
            ours = (await self._clean_up(row)).seconds > GRACE_SECONDS
            if child.exit_code == -signal.SIGKILL and not ours:  # killed from outside, so the next try may well work
                raise Unresponsive("Codex was killed while it started") from error
            if isinstance(error, Disconnected | Refused | TimeoutError):
                raise exited(self._config.settings.codex.home, output.read_text(errors="replace")) from error
            raise
        await self._db.write(runtime_actions.mark_checked, row.id)
        log.info("runtime_started", pid=row.pid)
        return threads

    async def _connect(self, row: tables.Runtime) -> Threads:
        async def handle(message: Incoming) -> Any:
            if self._threads and self._threads.runtime_id == row.id:
                self._threads.hear(message)
            return await self._listener(row.id, message)

        self._threads = Threads(row.id, await RpcConnection.open(Path(row.socket), handle))
        self._threads.rpc.listening.add_done_callback(lambda _: self.link_changed.set())
        self.link_changed.set()
        return self._threads

    async def _disconnect(self) -> None:
        threads, self._threads = self._threads, None
        if threads:
            await threads.rpc.close()

    async def _clean_up(self, row: tables.Runtime) -> Diagnostic:
        await self._disconnect()
        ours = self._child if self._child and self._child.process == cleanup.process_of(row) else None
        return await cleanup.clean_up(self._db, row.id, ours.exit_code if ours else None)


def _serves(row: tables.Runtime) -> bool:
    return row.in_service and cleanup.process_of(row).alive
