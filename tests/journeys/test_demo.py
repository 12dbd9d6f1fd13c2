"""`carryon demo`, run as a user runs it."""

import asyncio
import contextlib
import os
import re
import signal
import sys
from subprocess import PIPE

import aiohttp
import psutil

from bot.demo.model import Say, run
from tests.journeys.world import until


@contextlib.asynccontextmanager
async def demo(world, *options):
    """Yields the chat page's address and the output so far. Ends it with Ctrl-C, which must leave nothing."""
    (scratch := world.folder / "tmp").mkdir()
    env = world.service.env | {"CODEX_HOME": str(world.home), "TMPDIR": str(scratch)}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", "bot", "demo", *options, stdout=PIPE, env=env, start_new_session=True
    )
    try:
        output = (await process.stdout.readuntil(b"leaves nothing running")).decode()
        yield re.search(r"http://\S+", output)[0], output
        started = psutil.Process(process.pid).children(recursive=True)
        assert "codex" in [child.name() for child in started]
    finally:
        os.killpg(process.pid, signal.SIGINT)
        await process.communicate()
    assert process.returncode == 0
    assert [child for child in started if child.is_running() and child.status() != "zombie"] == []
    assert list(scratch.glob("carryon-demo-*")) == []


async def converse(page, text, answer):
    async with aiohttp.ClientSession(raise_for_status=True) as http:
        await http.post(f"{page}messages", json={"text": text})

        async def answered():
            return answer in await (await http.get(f"{page}messages")).text()

        await until(answered)


async def test_the_demo_plays_its_story_then_takes_messages(own_world):
    async with demo(own_world) as (page, output):
        assert "simulated" in output
        assert output.count("✓") == 5
        assert "- Add greet.sh" in output
        await converse(page, "/continue", "The changelog now notes the migration.")


async def test_with_a_project_the_page_drives_the_users_own_codex(own_world):
    chat = own_world.chat()
    chat.expect(run("echo x > made"), Say("I made the file."))
    async with demo(own_world, "--project", str(chat.path)) as (page, output):
        assert "Only Lark is simulated" in output
        await converse(page, "Make a file.", "I made the file.")
    assert chat.read("made") == "x\n"
