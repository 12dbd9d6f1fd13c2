"""Runs `carryon demo` as a user does, and uses its page."""

import asyncio
import contextlib
import os
import re
import signal
import sys
from subprocess import PIPE

import psutil
import pytest

from bot.demo import words
from bot.words import Words


@contextlib.asynccontextmanager
async def demo(world, *options, program="codex"):
    """Yields the chat page's address and the output so far. Ends it with Ctrl-C, which must leave nothing."""
    (scratch := world.folder / "tmp").mkdir()
    env = world.service.env | {"CODEX_HOME": str(world.home), "TMPDIR": str(scratch)}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", "bot", "demo", *options, stdout=PIPE, env=env, start_new_session=True
    )
    try:
        try:
            output = (await process.stdout.readuntil(b"Ctrl-C")).decode()
        except asyncio.IncompleteReadError as error:
            pytest.fail(error.partial.decode())
        yield re.search(r"http://\S+", output)[0], output
        started = psutil.Process(process.pid).children(recursive=True)
        assert program in [child.name() for child in started]
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGINT)
        await process.communicate()
    assert process.returncode == 0
    assert [child for child in started if child.is_running() and child.status() != "zombie"] == []
    assert list(scratch.glob("carryon-demo-*")) == []


class Visitor:
    """A person at the demo's page. Texts are named by their keys in the catalogues."""

    def __init__(self, page, language="en"):
        self.page, self.log = page, page.get_by_role("log")
        self.words, self.bot = words.of(language), Words.of(language)

    def control(self, key):
        return self.page.get_by_role("button", name=self.words["page"][key], exact=True)

    def suggestion(self, key):
        return self.page.locator(f'#menu [data-key="{key}"]')

    async def show_suggestions(self):
        if await self.control("suggestions").is_visible():
            await self.control("suggestions").click()

    async def suggest(self, key):
        await self.show_suggestions()
        await self.suggestion(key).click()

    def button(self, label):
        return self.log.get_by_role("button", name=label, exact=True)

    async def press(self, key):
        await self.button(self.bot(key)).last.click()

    def answer(self, key):
        """Find an answer of the scripted model by its first line, which the page shows without Markdown's marks."""
        return self.log.get_by_text(re.sub(r"[`*]", "", self.words["answer"][key].splitlines()[0]))

    async def gets(self, key):
        await self.answer(key).last.wait_for()

    def sent(self, task):
        return self.log.locator(".mine").filter(has_text=self.words["request"][task])

    async def added_to(self, name):
        return await self.page.locator("#files details", has_text=name).first.locator("ins").all_text_contents()
