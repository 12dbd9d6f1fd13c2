"""Runs `carryon` in a fork of a process that has done its imports, which otherwise take most of a journey's time.

It is the real command, in a process and session of its own. The shared world, the demo and `init` at a terminal are
started the ordinary way.
"""

import asyncio
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    ["bot.cli", "bot.service.app", "bot.lark.sdk", "bot.setup.doctor", "core.agents.codex.agent", __name__]
)


class Forked:
    """As much of `asyncio.subprocess.Process` as `Service` uses."""

    @classmethod
    async def start(cls, words, env, errors, typed=os.devnull):
        self, (ours, theirs) = cls(), _forks.Pipe(duplex=False)
        self._process = _forks.Process(target=_carryon, args=([*map(str, words)], env, typed, theirs, errors))
        await asyncio.to_thread(self._process.start)
        self.pid, self.returncode, self.stdout = self._process.pid, None, asyncio.StreamReader()
        with ours, theirs:
            pipe = os.fdopen(os.dup(ours.fileno()), "rb")
        await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(self.stdout), pipe)
        return self

    async def wait(self):
        while self._process.exitcode is None:
            await asyncio.sleep(0.01)
        self.returncode = self._process.exitcode

    async def communicate(self):
        said = await self.stdout.read()
        await self.wait()
        return said, None

    def send_signal(self, number):
        if self._process.exitcode is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


async def run(words, env, typed=""):
    with tempfile.TemporaryDirectory() as folder:
        keys, errors = Path(folder, "typed"), Path(folder, "errors")
        keys.write_text(typed)
        process = await Forked.start(words, env, errors, keys)
        try:
            said, _ = await process.communicate()
        finally:
            process.kill()
        return subprocess.CompletedProcess(words, process.returncode, said.decode(), errors.read_text())


def _carryon(words, env, typed, output, errors):
    from bot.cli import app

    gc.freeze()  # Tracing the imported objects would copy every page that they are on.
    os.setsid()
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    os.dup2(os.open(typed, os.O_RDONLY), 0)
    os.dup2(output.fileno(), 1)
    os.dup2(os.open(errors, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    output.close()
    sys.stdin = os.fdopen(0)
    app(words, prog_name="carryon")
