"""The audit page in Chromium. With CARRYON_SCREENSHOTS=docs, these tests also take the pictures of docs/audit.md."""

import contextlib
import re

import pytest

from bot.audit.web import pages
from tests.engine.audit.scenes import markup
from tests.engine.audit.working_day import HALF_DONE
from tests.journeys.audit.store import RAW, TOKEN
from tests.support.browser import DESKTOP, PHONE, fits_its_width, needs_chromium, open_page, screenshot

pytestmark = [pytest.mark.slow, needs_chromium]
both_widths = pytest.mark.parametrize("width", [DESKTOP, PHONE])


@contextlib.asynccontextmanager
async def opened(store, width, height=740):
    async with store.site() as site, open_page(site.link, width, height) as page:
        yield page


async def follow(page, link):
    async with page.expect_navigation():
        await link.first.click()
    assert await fits_its_width(page)


async def search(page, words):
    await page.get_by_role("searchbox").fill(words)
    async with page.expect_navigation():
        await page.keyboard.press("Enter")
    assert await fits_its_width(page)


async def on_the_first_screen(page, selector):
    box = await page.locator(selector).first.bounding_box()
    return box["y"] + box["height"] <= page.viewport_size["height"]


@both_widths
async def test_the_page_opens_on_what_needs_a_person_with_who_why_and_what_releases_it(day, width):
    async with opened(day.store, width) as page:
        assert await fits_its_width(page) and await on_the_first_screen(page, ".needs li")
        await screenshot(page, "audit-list.png" if width == DESKTOP else "audit-phone.png")
        await follow(page, page.get_by_role("link", name="All 6 that need a person"))
        assert await page.locator(".needs .tag").all_inner_texts() == [
            "Waits for approval",
            "Waits for an answer",
            "Asks for access",
            "Waits for a background command",
            "Held",
            "Paused",
        ]
        hold = page.locator(".needs li", has_text="Rename the orders table")
        for words in ("The team lead", "A command or an edit failed", HALF_DONE, "presses Continue or Dismiss"):
            assert words in await hold.inner_text()
        await follow(page, page.get_by_role("link", name="ou_stranger"))
        assert "Let me in, please." in await page.locator(".refused").inner_text()


@both_widths
async def test_each_count_opens_a_list_of_that_length(day, width):
    async with opened(day.store, width) as page:
        legend = await page.locator(".legend a").all_inner_texts()
        assert {"held 1", "continued 1", "closed 1", "dismissed 1", "effect_failed 1"} <= set(legend)
        for place, entry in enumerate(legend):
            await follow(page, page.locator(".legend a").nth(place))
            assert await page.locator(".requests li").count() == int(entry.split()[1])
            assert await on_the_first_screen(page, ".requests li")
            await follow(page, page.get_by_title("Remove this filter"))


@both_widths
async def test_a_search_leads_to_a_request_and_its_links_to_the_related_ones(day, width):
    async with opened(day.store, width) as page:
        await search(page, "月度")
        assert await page.locator(".requests mark").all_inner_texts() == ["月度"]
        assert await on_the_first_screen(page, ".requests li")
        await search(page, "deploy the shop")
        await follow(page, page.get_by_role("link", name="Continues an earlier request"))
        assert "a person continued it as a new request" in await page.locator(".standing").inner_text()
        await follow(page, page.get_by_role("link", name=day.dismissed))
        assert await page.get_by_role("heading", name=re.compile("^Dismissed by")).count() == 1
        await search(page, day.will_continue)
        await follow(page, page.locator(".waits a"))
        assert await page.locator("h1").inner_text() == "Start the preview."


@both_widths
async def test_a_story_shows_what_never_ran_and_what_differs_and_folds_a_long_message(day, width):
    async with opened(day.store, width, height=1300) as page:
        await search(page, day.held)
        assert await page.locator(".event", has_text="never ran").locator("pre").inner_text() == "rm -rf backups"
        if width == DESKTOP:
            await screenshot(page, "audit-story.png")
        await search(page, day.reparented)
        assert await page.locator("del, ins").all_inner_texts() == [day.reparented, "om_elsewhere"]
        await search(page, day.relinked)
        assert await page.locator("ins").first.inner_text() == "https://b.example/x"
        await search(page, day.long)
        assert "The last line." not in await page.locator("main").inner_text()
        await page.get_by_text(re.compile(r"All [\d,]+ characters")).click()
        assert "The last line." in await page.locator("main").inner_text()


async def test_on_a_phone_the_page_shows_markup_as_text_and_loads_nothing_else(made, store_copy, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_SIZE", 4)
    store_copy.execute(
        "UPDATE sessions SET project = '<img src=x>&' || project, chat_id = '\"><img src=x>' || chat_id",
        "UPDATE requests SET owner = '<script>' || owner",
    )
    async with store_copy.site() as site, open_page(str(site.url.with_query(since=made.since)), PHONE) as page:
        loaded, complaints = set(), []
        page.on("request", lambda request: loaded.add((request.resource_type, request.url.startswith(str(site.url)))))
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))

        async def text():
            assert await page.locator("img, script, main i, .timeline b").count() == 0
            assert await fits_its_width(page)
            shown = await page.locator("body").text_content()
            assert not RAW.search(shown)
            return shown

        await page.get_by_label("Token").fill(TOKEN)
        await follow(page, page.get_by_role("button", name="Sign in"))
        await follow(page, page.get_by_role("link", name="Older"))
        assert "<img src=x>&project" in await text()
        assert await page.locator(".requests li").count() == 2
        await page.get_by_text("Filters").click()
        await page.locator("select[name=reason]").select_option("blocked")
        await follow(page, page.get_by_role("button", name="Apply"))
        assert await page.locator(".legend a").all_inner_texts() == ["held 1", "blocked 1"]
        assert (await page.locator("rect.held").bounding_box())["height"] > 50
        await search(page, '"><img')
        assert "onerror" in await text()
        await follow(page, page.locator(".requests .ask"))
        await page.evaluate("document.querySelectorAll('details').forEach((it) => it.open = true)")
        shown = await text()
        for field in ("request", "question", "because", "command", "steer", "remaining", "blocked", "reply"):
            assert markup(field).partition("\x1b")[0] in shown
        assert await page.get_by_text("seen only by the witness").count() == 1

        await search(page, made.garbled)
        await text()
        assert [await page.locator(tag).all_inner_texts() for tag in ("del", "ins")] == [["ten"], ["<i>nine</i>"]]
        await follow(page, page.get_by_role("link", name="Needs a person"))
        assert "onerror" in await text()
        await page.goto(str(site.url.with_query(project='"><img src=x>')))
        assert "'\"><img src=x>' is not on record" in await text()
        await follow(page, page.get_by_role("button", name="Sign out"))
        assert await page.get_by_label("Token").is_visible()
        assert loaded == {("document", True)}
        assert [line for line in complaints if not re.search("status of 40[01]", line)] == []
