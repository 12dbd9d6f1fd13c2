"""One agent's runtime on this host: re-attached to if it lives, started if not, and left running while needed."""

import asyncio
import contextlib
import signal
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import structlog

from config.live import LiveConfig
from core.agents.base import Agent, AgentHost, Connection
from core.agents.errors import AgentError, CannotStart, Disconnected, Refused, Unresponsive
from core.agents.types import Activity, RuntimeSetup
from core.runtime import actions as runtime_actions
from core.runtime import cleanup, witness
from core.runtime.files import RuntimeFiles
from core.runtime.process import Child, Domain
from core.runtime.process_tree import GRACE_SECONDS, Diagnostic
from storage import tables
from storage.db.database import Database
from storage.queries import runtimes

log = structlog.get_logger()

START_SECONDS = 30
LAST_LOOK_SECONDS = 5


class Unproven(AgentError):
    """The last runtime is lost, and may have left processes. No other starts until they are proven gone."""


class RuntimeManager:
    def __init__(
        self,
        db: Database,
        config: LiveConfig,
        name: str,
        agent: Agent,
        spool: witness.Spool,
        host_for: Callable[[int], AgentHost],
    ) -> None:
        """`host_for` takes a runtime's id, and returns what handles that runtime's messages."""
        self._db, self._config, self.agent, self.spool, self._host_for = db, config, agent, spool, host_for
        self.name, self._files = name, RuntimeFiles(config.settings.data_dir, name)
        self._hook = witness.command(spool.folder)
        self.link_changed = asyncio.Event()
        """It is set when a connection opens or closes. Events that were missed in between are not sent again."""
        self._connection: Connection | None = None
        self._child: Child | None = None
        self._attaching, self._replacing = asyncio.Lock(), asyncio.Lock()
        self._closing = False

    async def start(self, wanted: bool) -> None:
        """Take over what an earlier Carryon has left, and start a runtime if one is `wanted` and none serves.

        Raise `CannotStart` if this machine cannot run the agent. One that hangs or is lost does not raise.
        """
        row = await self._db.read(runtimes.current, self.name)
        await cleanup.end_strays(self._files, row)
        if row and not self.agent.guarantees.survives_restart:
            await self._db.write(runtime_actions.retire, row.id, "restart", if_idle=False)
            row = None
        if not (row and _serves(row)):
            await self.clear_away()
            if wanted:
                with contextlib.suppress(Unproven, Unresponsive):
                    await self.attach()

    async def attach(self, start: bool = True) -> Connection:
        """Return the connection. This raises `CannotStart` only if the earlier runtime, if any, is gone."""
        async with self._attaching:
            row = await self._db.read(runtimes.current, self.name)
            if row and _serves(row):
                if self._connection and not self._connection.closed.done():
                    return self._connection
                if await asyncio.to_thread(Path(row.socket).exists):
                    return await self._connect(row)
                # Something has cleared out the temporary folder. A turn may still end, but is never heard of.
                log.error("runtime_socket_gone", pid=row.pid, effect="it is stopped, and another is started")
                await self._db.write(runtime_actions.retire, row.id, "socket_gone", if_idle=False)
            if row and (row.diagnostic or not (await self._clean_up(row)).gone):
                raise Unproven(f"the processes of {self.agent.label} (pid {row.pid}) are not proven gone")
            if self._closing or not start:
                raise Disconnected(f"no {self.agent.label} is running")
            await self._disconnect()
            return await self._start_new()

    async def clear_away(self) -> None:
        """Clean up after a runtime that is lost or retired, or try again. It starts nothing."""
        async with self._attaching:
            if (row := await self._db.read(runtimes.current, self.name)) and not _serves(row):
                await self._clean_up(row)

    async def serves(self, runtime_id: int) -> bool:
        return _serves(await self._db.read(runtimes.get, runtime_id))

    async def is_over(self, runtime_id: int) -> bool:
        return (await self._db.read(runtimes.get, runtime_id)).ended_at is not None

    def activity(self, thread_id: str) -> Activity:
        return self._connection.activity(thread_id) if self._connection else Activity()

    async def replace_if_outdated(self) -> bool:
        """Replace an idle runtime if a new one would be started otherwise, as with another login."""
        async with self._replacing:
            row = await self._db.read(runtimes.current, self.name)
            if not (row and _serves(row)) or await self._db.read(runtimes.needed_for, row.id) is not None:
                return False
            with contextlib.suppress(CannotStart):  # An old runtime that works is better than none.
                if row.launch_sha256 == (await self._setup()).digest:
                    return False
                await self.agent.process_spec(self._hook, self._files.new_socket())
                if not await self.retire_if_idle(row, "outdated"):
                    await self.attach()
                    return True
            return False

    async def retire_if_idle(self, row: tables.Runtime, by: str) -> str | None:
        """Return what it is still needed for, if anything."""
        if needed := await self._db.read(runtimes.needed_for, row.id) or await self._busy_with():
            return needed
        return (
            None if await self._db.write(runtime_actions.retire, row.id, by, if_idle=True) else "a turn that just began"
        )

    async def shut_down(self) -> str:
        """End the runtime unless something needs it, and return a sentence that says which it was."""
        self._closing, name = True, self.agent.label
        try:
            if not (row := await self._db.read(runtimes.current, self.name)):
                return f"No {name} runtime was running." if self.name in self._config.settings.agents_in_use else ""
            if (serving := _serves(row)) and not self.agent.guarantees.survives_restart:
                await self._db.write(runtime_actions.retire, row.id, "shutdown", if_idle=False)
                serving = False
            if serving and (needed := await self.retire_if_idle(row, "shutdown")):
                await cleanup.capture(self._db, row)
                return f"{name} (pid {row.pid}) keeps running for {needed}. The next `carryon serve` attaches to it."
            if (await self._clean_up(row)).gone:
                return f"{name} was idle, and has been stopped." if serving else f"{name} had ended, and is cleaned up."
            return f"The processes of {name} (pid {row.pid}) are not proven gone. See `carryon runtime status`."
        finally:
            await self._disconnect()

    async def _busy_with(self) -> str | None:
        """Return what the runtime itself shows, which may include other clients' work."""
        with contextlib.suppress(AgentError, TimeoutError):
            async with asyncio.timeout(LAST_LOOK_SECONDS):
                connection = await self.attach(start=False)
                for thread_id in await connection.loaded_threads():
                    if busy := await connection.busy_with(thread_id):
                        return busy
                return None
        return "whatever it may be running, since it does not answer"

    async def _start_new(self) -> Connection:
        setup = await self._setup()
        socket, output = self._files.new_socket(), self._files.log
        await witness.check_hook(self.spool.folder, setup.env)
        spec = await self.agent.process_spec(self._hook, socket)
        child = self._child = Child(list(spec.argv), dict(spec.env), spec.cwd, output)
        row = tables.Runtime(
            **asdict(child.process),
            agent=self.name,
            domain=asdict(Domain.here()),
            socket=str(socket),
            launch_sha256=setup.digest,
        )
        try:
            await self._db.write(runtime_actions.mark_started, row)
        except BaseException:
            child.release(run=False)
            raise
        child.release()
        try:
            async with asyncio.timeout(START_SECONDS):
                while child.process.alive and not socket.exists():
                    await asyncio.sleep(0.01)
            connection = await self._connect(row)
            await connection.verify(secret=output)
        except (AgentError, TimeoutError) as error:
            ours = (await self._clean_up(row)).seconds > GRACE_SECONDS
            if child.exit_code == -signal.SIGKILL and not ours:  # Something else killed it, so a retry may work.
                raise Unresponsive(f"{self.agent.label} was killed while it started") from error
            if isinstance(error, Disconnected | Refused | TimeoutError):
                raise CannotStart(self.agent.explain_exit(output.read_text(errors="replace"))) from error
            raise
        await self._db.write(runtime_actions.mark_checked, row.id)
        log.info("runtime_started", agent=self.name, pid=row.pid)
        return connection

    async def _setup(self) -> RuntimeSetup:
        return await asyncio.to_thread(self.agent.setup, self._hook)

    async def _connect(self, row: tables.Runtime) -> Connection:
        self._connection = await self.agent.connect(row.id, Path(row.socket), self._hook, self._host_for(row.id))
        self._connection.closed.add_done_callback(lambda _: self.link_changed.set())
        self.link_changed.set()
        return self._connection

    async def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def _clean_up(self, row: tables.Runtime) -> Diagnostic:
        await self._disconnect()
        ours = self._child if self._child and self._child.process == cleanup.process_of(row) else None
        return await cleanup.clean_up(self._db, row.id, ours.exit_code if ours else None)


def _serves(row: tables.Runtime) -> bool:
    return row.in_service and cleanup.process_of(row).alive
