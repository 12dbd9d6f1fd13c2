"""`carryon demo`, run as a user runs it."""

import asyncio
import contextlib
import os
import re
import shutil
import signal
import sys
from subprocess import PIPE

import aiohttp
import psutil
import pytest
from playwright.async_api import async_playwright

from bot.demo import agent
from bot.demo.model import Say, run
from tests.journeys.images import png
from tests.journeys.world import AGENTS, until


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
            output = (await process.stdout.readuntil(b"leaves nothing running")).decode()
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


async def converse(page, text, answer):
    async with aiohttp.ClientSession(raise_for_status=True) as http:
        await http.post(f"{page}messages", json={"text": text})

        async def answered():
            return answer in await (await http.get(f"{page}messages")).text()

        await until(answered)


async def picture(page, name):
    if folder := os.environ.get("CARRYON_SCREENSHOTS"):
        await page.screenshot(path=f"{folder}/{name}")


@pytest.mark.parametrize("name", AGENTS)
async def test_with_a_project_the_page_drives_the_users_own_login(own_world, name):
    chat = own_world.chat()
    chat.expect(run("echo x > made"), Say("I made the file."))
    async with demo(own_world, "--project", str(chat.path), "--agent", name, program=name) as (page, output):
        assert "Only Lark is simulated" in output
        await converse(page, "Make a file.", "I made the file.")
    assert chat.read("made") == "x\n"


async def test_the_demo_plays_its_story_on_claude_code_and_not_on_the_provider_that_the_shell_names(own_world):
    """The world's own model stands for that provider."""
    async with demo(own_world, "--agent", "claude", program="claude") as (page, output):
        assert ("Carryon, Claude Code," in output, output.count("✓"), "Codex" in output) == (True, 7, False)
        await converse(page, f"/plan {agent.LICENCE}", "You want the MIT licence.")
    assert own_world.model.calls == []


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
async def test_the_demo_plays_its_story_and_its_page_shows_cards_buttons_and_files(own_world):
    """CARRYON_SCREENSHOTS=docs renews the pictures there."""
    async with demo(own_world) as (url, output), async_playwright() as playwright:
        assert ("simulated" in output, output.count("✓"), "- Add greet.sh" in output) == (True, 7, True)
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(viewport={"width": 1000, "height": 1240})
        errors = []
        page.on("pageerror", errors.append)
        await page.goto(url)
        chat = page.get_by_role("log")
        await chat.get_by_text("Will not be continued").wait_for()
        await chat.get_by_text("and the test passes").wait_for()
        await chat.get_by_text("data.txt").wait_for()
        await picture(page, "demo.png")

        async with page.expect_popup() as opened:
            await page.get_by_role("link", name="Audit trail").click()
        audit = await opened.value
        await audit.get_by_role("link", name=agent.MIGRATE).click()
        await audit.get_by_text("Held: effect_failed").wait_for()
        assert await page.get_by_role("link", name="Audit trail").get_attribute("href") in output
        await audit.set_viewport_size({"width": 1000, "height": 965})
        await picture(audit, "audit-story.png")
        await audit.close()

        await page.get_by_role("button", name=agent.SEND).click()
        async with page.expect_download() as download:
            await chat.get_by_role("link", name="CHANGELOG.md").click()
        assert "- Add greet.sh" in (await (await download.value).path()).read_text()
        await page.get_by_role("button", name=agent.CLEAN).click()
        await chat.get_by_role("button", name="Keep it").click()
        await chat.get_by_role("button", name="Decline").click()
        await chat.get_by_text("Declined").wait_for()
        await chat.get_by_role("button", name="Continue", exact=True).click()
        await chat.get_by_text("The changelog now notes the migration.").wait_for()

        markup = {"name": "<b>x.txt", "mimeType": "text/html", "buffer": b"<b>"}
        await page.set_input_files("#picker", [{"name": "a.png", "mimeType": "image/png", "buffer": png(9)}, markup])
        await page.wait_for_selector("img.picture")
        await until(lambda: page.locator("img.picture").evaluate("image => image.naturalWidth === 9"))
        await chat.get_by_role("link", name="<b>x.txt").wait_for()
        assert errors == []
