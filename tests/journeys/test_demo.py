"""`carryon demo`, run as a user runs it. Its page is used in Chromium, at the width of a desktop and of a phone."""

import aiohttp
import pytest
from playwright.async_api import expect

from bot.demo import words
from bot.demo.model import Say, run
from tests.journeys.demo import Visitor, demo
from tests.journeys.world import AGENTS, World, until
from tests.support.browser import DESKTOP, PHONE, fits_its_width, needs_chromium, open_page

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
async def running():
    """Each test that shares this demo uses a chat of its own, which has its own project."""
    async with World.create() as world, demo(world) as started:
        yield started


async def converse(page, text, answer):
    async with aiohttp.ClientSession(raise_for_status=True) as http:
        await http.post(f"{page}messages", json={"text": text})

        async def answered():
            return answer in str(await (await http.get(f"{page}messages")).json())

        await until(answered)


async def visitor(page, language):
    await page.locator("#banner:not(:empty)").wait_for()
    if await page.locator("html").get_attribute("lang") != language:
        await page.locator("#language").click()
    await expect(page).to_have_title(words.of(language)["page"]["title"])
    return Visitor(page, language)


@pytest.mark.parametrize("name", AGENTS)
async def test_with_a_project_the_page_drives_the_users_own_login(own_world, name):
    chat = own_world.chat()
    chat.expect(run("echo x > made"), Say("I made the file."))
    async with demo(own_world, "--project", str(chat.path), "--agent", name, program=name) as (page, output):
        assert "Only Lark is simulated" in output
        await converse(page, "Make a file.", "I made the file.")
    assert chat.read("made") == "x\n"


async def test_the_story_plays_in_chinese_on_claude_code_and_not_on_the_provider_that_the_shell_names(own_world):
    """The world's own model stands for that provider."""
    said = words.of("zh")
    async with demo(own_world, "--agent", "claude", "--language", "zh", program="claude") as (page, output):
        assert ("Carryon、Claude Code、" in output, output.count("✓"), "Codex" in output) == (True, 7, False)
        await converse(page, f"/plan {said['request']['licence']}", said["plan"]["assumptions"][0])
        await converse(page, said["request"]["clean"], said["answer"]["clean_question"])
        await converse(page, "1", "rm -rf build/out")
        await converse(page, "/approve", "已清理")
        await converse(page, said["request"]["greet"], "全部完成")
        await converse(page, "/review", "greet.sh:1")
        await converse(page, said["request"]["send"], "'file': ")
        await converse(page, said["request"]["build"], "构建完成")
        await converse(page, said["request"]["serve"], "一个模拟的服务器")
        await converse(page, "/ps", "sleep 90")
    assert own_world.model.calls == []


def test_the_story_is_printed_without_markup(running):
    _, output = running
    assert ("simulated" in output, output.count("✓"), "+ - Add greet.sh" in output) == (True, 7, True)
    assert "@You" in output
    assert [mark for mark in ("<at", "```", "**") if mark in output] == []


@needs_chromium
async def test_on_a_desktop_a_new_user_is_led_through_a_continuation_a_hold_and_an_approval(running):
    url, output = running
    async with open_page(url, DESKTOP) as page:
        you = await visitor(page, "en")
        await expect(page.locator("#banner")).to_contain_text("Lark and the model are simulated")
        await page.get_by_text("Try this first").wait_for()
        await page.locator("#files details").first.wait_for()
        assert await page.locator("#log article, #files .state").count() == 0

        await page.locator("#first").dblclick()
        await you.gets("greet_done")
        await you.suggest("greet")
        await you.gets("greet_already")
        assert (await you.sent("greet").count(), await you.added_to("CHANGELOG.md")) == (2, ["- Add greet.sh"])

        await you.suggest("migrate")
        await you.log.get_by_text("data.txt").wait_for()
        await you.press("button.goal")
        await you.gets("migrate_done")
        await you.gets("fix_done")

        await you.suggest("clean")
        await you.button("Keep it").wait_for()
        await you.suggest("send")
        await page.get_by_text("when you have answered the question").wait_for()
        await you.button("Keep it").dblclick()
        allow, decline = (you.button(you.bot(f"choice.{choice}")) for choice in ("allow", "decline"))
        await you.log.locator("pre", has_text="rm -rf build/out").wait_for()
        looks = "button => getComputedStyle(button).color + getComputedStyle(button).backgroundColor"
        assert await allow.evaluate(looks) != await decline.evaluate(looks)
        await decline.click()
        await you.gets("clean_declined")
        async with page.expect_download() as download:
            await you.log.get_by_role("link", name="CHANGELOG.md").click()
        changelog = (await (await download.value).path()).read_text()
        assert changelog == "# Changelog\n- Add greet.sh\n- Migrate the data\n"

        await you.suggest("/fork")
        await you.control("back_direct").wait_for()
        await you.suggest("recall")
        await you.log.get_by_role("listitem").filter(has_text=you.words["request"]["migrate"]).wait_for()
        await you.control("back_direct").click()
        await you.log.get_by_role("button", name="Open topic").wait_for()

        audit = await page.get_by_role("link", name="Audit trail").get_attribute("href")
        assert audit in output
        assert you.words["request"]["clean"] in await (await page.request.get(audit)).text()


@needs_chromium
async def test_on_a_phone_the_group_has_topics_and_speaks_chinese(running):
    async with open_page(running[0], PHONE) as page:
        you = await visitor(page, "zh")
        await you.control("group").click()
        await you.log.get_by_text(you.words["people"]["bug_report"]).wait_for()
        await you.suggest("colleague")
        await you.gets("fix_done")
        await you.control("project").click()
        await expect(page.locator("#files ins")).to_have_text("echo $(($1 + $2))")
        await page.locator("#project .close").click()

        await you.suggest("/plan licence")
        await you.press("button.run_plan")
        await you.gets("licence_done")
        await you.suggest("build")
        await you.press("button.stop")
        await expect(you.button(you.bot("button.stop"))).to_have_count(0)
        await you.suggest("serve")
        await you.gets("serve_done")

        await you.control("back_group").click()
        await page.locator("#input").fill(you.words["request"]["recall"])
        await you.control("send").click()
        await you.gets("recall_nothing")
        assert await you.log.locator("article").count() == 2
        assert await fits_its_width(page)
