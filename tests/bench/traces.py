"""What the witness and the traces add to a turn of short commands, against a Codex that has no hooks."""

import asyncio
import contextlib
import statistics
import subprocess
import time
from dataclasses import replace

from bot.demo.model import Say, run
from config.live import LiveConfig
from core.agents.codex.connection import CodexConnection
from core.agents.codex.launch import Launch
from core.agents.codex.rpc import RpcConnection
from core.runtime import cleanup
from tests.bench.stage import Figure, ask, stage
from tests.bench.turns import sender
from tests.journeys.chat import git
from tests.waiting import until

COMMANDS, TURNS, LISTINGS = 20, 7, 5
SMALL, LARGE, FILES_IN_A_FOLDER = 2_000, 100_000, 10


async def measure():
    ours, theirs, _, _ = await _in_repository(SMALL)
    yield Figure(f"A turn of {COMMANDS} commands among {SMALL:,} files", ours, theirs, "ms", at_most=1.5)
    ours, theirs, plain, with_ctimes = await _in_repository(LARGE)
    note = f"The turn: {ours:,.0f} against {theirs:,.0f} ms. One listing with ctimes: {with_ctimes:,.0f} ms."
    name = f"Time added to a command among {LARGE:,} files, against one find"
    yield Figure(name, (ours - theirs) / COMMANDS, plain, "ms", at_most=1, note=note)


async def _in_repository(files):
    """Return the median milliseconds of our turn, the straight turn, a plain listing and one with ctimes."""
    script = [*(run(f"echo {number} > note.txt") for number in range(COMMANDS)), Say("Done.")]
    async with stage(lambda call: script) as world:
        chat = world.chat()
        _fill(chat.path, files)
        await world.service.start()
        async with _without_hooks(world) as codex:
            straight = await sender(world, codex, chat)
            # The two take turns, so that both meet the same noise. The first pair loads the threads, and is left out.
            times = [(await _ours(chat), await straight()) for _ in range(1 + TURNS)][1:]
        # Each of our commands was measured, and none of the others reached the witness.
        assert world.rows("SELECT count(*) FROM traces WHERE changed = 1") == [(COMMANDS * (1 + TURNS),)]
        assert list((world.service.data_dir / "witness").iterdir()) == []
        turns = (1000 * statistics.median(each) for each in zip(*times, strict=True))
        return *turns, _find(chat.path), _find(chat.path, "-printf", r"%p %s %C@\n")


async def _ours(chat):
    seconds = await ask(chat)
    await until(lambda: not chat.world.rows("SELECT 1 FROM requests WHERE state = 'running'"))
    return seconds


def _fill(project, files):
    for number in range(files // FILES_IN_A_FOLDER):
        (folder := project / f"package{number // 100}" / f"module{number % 100}").mkdir(parents=True)
        for name in range(FILES_IN_A_FOLDER):
            (folder / f"file{name}.py").write_text("pass\n")
    git(project, "add", ".")
    git(project, "commit", "--quiet", "--message", "Add the code")


def _find(folder, *words):
    def seconds():
        began = time.perf_counter()
        subprocess.run(["find", folder, *words], stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began

    return 1000 * statistics.median(seconds() for _ in range(LISTINGS))


class _Unwitnessed(CodexConnection):
    async def _prepare_to_load(self):
        assert (await self._rpc.call("hooks/list", cwds=["/"]))["data"][0]["hooks"] == []


@contextlib.asynccontextmanager
async def _without_hooks(world):
    """Yield a connection to a second Codex, which has all of Carryon's flags but the hooks."""
    config, socket = LiveConfig(world.service.config_file), world.folder / "straight.sock"
    launch = Launch.plan(config.settings, config.path, hook="exit 2")
    launch = await replace(launch, env=launch.env | {"HOME": world.service.env["HOME"]}).completed()
    launch = replace(launch, flags={key: value for key, value in launch.flags.items() if not key.startswith("hooks.")})
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    process = await asyncio.create_subprocess_exec(*launch.argv(f"unix://{socket}"), env=launch.env, cwd="/", **quiet)
    codex = None

    async def hear(message):
        if codex:
            codex.hear(message)

    try:
        await until(socket.exists)
        codex = _Unwitnessed(0, await RpcConnection.open(socket, hear), config, hook="")
        yield codex
        await codex.close()
    finally:
        process.kill()
        await process.wait()
        cleanup.remove_socket(socket)
