"""The chat page's behaviour in Chromium. The test plays the bot, so that it decides when each card comes."""

import asyncio

import pytest
from playwright.async_api import expect

from bot.demo import cast, suggestions, words
from bot.lark import messages
from tests.journeys.demo import Visitor
from tests.journeys.images import png
from tests.lark_client import md
from tests.support.browser import DESKTOP, PHONE, fits_its_width, needs_chromium, open_page
from tests.waiting import until

pytestmark = [pytest.mark.slow, needs_chromium]

# This clicks a button in the first frame in which it is drawn, as a second tap on the one before it would.
CLICK_AT_ONCE = """label => new Promise(resolve => {
  const look = () => {
    const button = [...document.querySelectorAll(".buttons button")].find(it => it.textContent === label);
    button ? resolve(button.click()) : requestAnimationFrame(look);
  };
  look();
})"""


@pytest.fixture(params=[DESKTOP, PHONE], ids=["desktop", "phone"])
async def you(request, page):
    async with open_page(page.url, request.param) as tab:
        await tab.locator("#welcome").wait_for()
        yield Visitor(tab)


def card(text, *buttons):
    made = [messages.Button(label, {"pick": label}, style) for label, style in buttons]
    return messages.card("A card", "orange", [messages.Code(text)], made).content


async def test_a_new_card_takes_no_click_and_a_pressed_button_takes_no_second(sim, bot_answers, you, monkeypatch):
    clicks, answered = [], asyncio.Event()

    async def click(_card, label, **_):
        clicks.append(label)
        await answered.wait()
        return {"toast": {"type": "info", "content": "That was answered already."}}

    monkeypatch.setattr(sim, "click", click)
    approval = card("rm -rf build", ("Allow", "primary_filled"), ("Decline", "danger"))
    await asyncio.gather(you.page.evaluate(CLICK_AT_ONCE, "Allow"), bot_answers("interactive", approval))
    allow, decline = you.button("Allow"), you.button("Decline")
    await expect(you.log.locator("pre")).to_have_text("rm -rf build")
    looks = "button => getComputedStyle(button).backgroundColor"
    assert await allow.evaluate(looks) != await decline.evaluate(looks)

    await decline.dblclick()
    assert (await allow.is_disabled(), await decline.is_disabled()) == (True, True)
    await until(lambda: clicks)
    answered.set()
    await you.page.get_by_role("alert").get_by_text("That was answered already.").wait_for()
    assert clicks == ["Decline"]


async def test_every_suggestion_can_be_reached_and_a_double_click_sends_one(sim, you):
    await you.page.locator("#first").dblclick()
    await you.sent("greet").wait_for()
    await you.show_suggestions()
    for key in (key for section in suggestions.DIRECT.values() for key in section):
        await you.suggestion(key).scroll_into_view_if_needed()
        await expect(you.suggestion(key)).to_be_in_viewport(ratio=0.95)
    await you.suggestion("fix").dblclick()
    await you.sent("fix").wait_for()
    await you.suggest("/status")
    await you.log.get_by_text("/status").wait_for()
    requests = words.of("en")["request"]
    assert [message.text for message in sim.messages()] == [requests["greet"], requests["fix"], "/status"]


async def test_a_file_that_is_too_large_is_named_and_the_chat_follows_past_an_image(bot_answers, you, tmp_path):
    files = {"big.zip": bytes(31_000_000), "a.png": png(9, 900), "<b>x.txt": b"<b>", "empty.txt": b""}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    await bot_answers("post", md("\n\n".join(["A long answer."] * 30)))
    await you.page.set_input_files("#picker", [tmp_path / name for name in files])
    problems = await you.page.get_by_role("alert").inner_text()
    assert [name for name in files if f"{name} was not sent" in problems] == ["big.zip", "empty.txt"]
    await you.log.get_by_role("link", name="<b>x.txt").wait_for()
    await you.page.locator("img.picture").evaluate("image => image.decode()")

    await bot_answers("post", md(f"`{'x' * 300}`\n\nThe last words."))
    await you.log.get_by_text("The last words.").wait_for()
    await expect(you.log.get_by_text("The last words.")).to_be_in_viewport()
    assert await fits_its_width(you.page)


async def test_typed_markup_stays_text_through_an_edit_and_a_recall(sim, you):
    box, markup = you.page.locator("#input"), "<img src=x> **stars**"
    await box.fill(markup)
    await box.press("Enter")
    await box.press("Enter")
    await you.log.get_by_text(markup).hover()
    await you.control("edit").click()
    await box.fill("<b>new</b>")
    await you.control("save").click()
    await you.log.get_by_text("<b>new</b>").hover()
    await you.control("recall").click()
    await you.log.get_by_text(you.words["page"]["recalled"]).wait_for()
    (message,) = sim.messages(cast.DIRECT)
    assert [version["text"] for version in message.versions] == [markup, "<b>new</b>"]
