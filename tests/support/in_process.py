"""A world whose service runs in the test's own process, on two fake agents. It has the same surface as `World`."""

import asyncio
import contextlib
import contextvars
import io
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import structlog
from typer.testing import CliRunner

from bot import cli
from bot.demo.service import Service
from bot.service import app, logs
from config.live import LiveConfig
from core.agents import registry
from tests.journeys.world import AGENTS, World
from tests.support.fake_agent import FakeAgent, FakeModel

_log_file = contextvars.ContextVar("log_file", default=None)


class _OwnLog:
    """Several services may run at once, so each line goes to the file of the one whose task has written it."""

    def info(self, line):
        if path := _log_file.get():
            with path.open("a", errors="backslashreplace") as file:
                file.write(f"{line}\n")

    warning = error = info


@contextlib.contextmanager
def hosting(home):
    """Give this process the log format and the environment that a service has in a process of its own."""
    before = structlog.get_config()
    with mock.patch("logging.basicConfig"), mock.patch("logging.captureWarnings"), mock.patch("sys.excepthook"):
        logs.to_stderr()
    structlog.configure(logger_factory=lambda *_: _OwnLog(), cache_logger_on_first_use=False)
    try:
        with bare_environment(home), mock.patch.object(logs, "drop"):
            yield
    finally:
        structlog.configure(**before)


def bare_environment(home):
    return mock.patch.dict(os.environ, {"PATH": os.environ["PATH"], "HOME": str(home)}, clear=True)


class InProcessService(Service):
    def __init__(self, folder, lark, settings, agents):
        super().__init__(folder, lark, settings)
        self.agents, self._running, self._stopping = agents, None, None

    async def __aexit__(self, *error):
        await super().__aexit__(*error)
        for agent in self.agents.values():
            await agent.aclose()

    async def start(self):
        self.save()
        self.log.touch()
        self._stopping, listening = asyncio.Event(), asyncio.get_running_loop().create_future()
        self._running = asyncio.create_task(self._run(listening.set_result))
        await asyncio.wait([self._running, listening], return_when=asyncio.FIRST_COMPLETED)
        if not listening.done():
            await self.stop()
        by_webhook = self.settings["lark"].get("transport", "webhook") == "webhook"
        self.lark.webhook = self.webhook = listening.result() if by_webhook else None

    async def _run(self, on_listening):
        _log_file.set(self.log)
        await app.run(LiveConfig(self.config_file), self.agents, self._stopping, on_listening)

    async def stop(self):
        """Stop as on SIGTERM, and return the last words. Only a process of its own can be killed."""
        running, self._running = self._running, None
        with contextlib.redirect_stdout(io.StringIO()) as said:
            if running:
                self._stopping.set()
                await running
        return said.getvalue()


class InProcessWorld(World):
    model_type = FakeModel

    @staticmethod
    def new_service(folder, lark, model, settings, forked):
        (folder / "claude").mkdir()
        agents = {name: FakeAgent(model, folder / name, folder / "data" / registry.spool(name)) for name in AGENTS}
        for name, agent in agents.items():
            agent.label = registry.label(name)
        return InProcessService(folder, lark, settings, agents)

    @property
    def agent(self):
        return self.service.agents["codex"]

    @property
    def crashes(self):
        return super().crashes + [error for agent in self.service.agents.values() for error in agent.errors]

    async def restart(self):
        await self.service.stop()
        await self.service.start()

    async def cli(self, *words):
        words = [*map(str, words), "--config", str(self.service.config_file)]
        with ThreadPoolExecutor(1) as thread:  # A command runs an event loop of its own.
            ran = await asyncio.get_running_loop().run_in_executor(
                thread, lambda: CliRunner().invoke(cli.app, words, catch_exceptions=False)
            )
        return subprocess.CompletedProcess(words, ran.exit_code, ran.stdout, ran.stderr)
