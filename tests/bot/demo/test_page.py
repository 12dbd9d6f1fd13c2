import threading

import aiohttp
import pytest
from yarl import URL

from bot.demo.page import ChatPage
from tests.lark_client import md

MARKUP = "<b>bold</b> **stars**"


@pytest.fixture
async def page(sim):
    def files():
        return {"thread.txt": threading.current_thread().name}

    async with ChatPage(
        sim,
        sender="ou_you",
        chat="oc_demo",
        banner="Lark is simulated.",
        suggestions=["/status"],
        files=files,
    ) as chat_page:
        yield chat_page


@pytest.fixture
async def browser(page):
    async with aiohttp.ClientSession(page.url) as session:
        yield session


async def read(browser, path):
    async with browser.get(path) as response:
        assert response.status == 200
        return await response.json()


async def status(browser, method, path, **request):
    async with browser.request(method, path, **request) as response:
        return response.status


async def bot_answers(bot, msg_type, content):
    question = await bot.sim.say("a question", sender="ou_you", chat="oc_demo")
    assert (await bot.reply(question.id, content, msg_type))["code"] == 0


@pytest.mark.parametrize("prefix", ["/", "/wrong/", "/口令/"])
async def test_every_route_needs_the_token(sim, page, browser, prefix):
    mine = await sim.say("mine", sender="ou_you", chat="oc_demo")
    routes = [("GET", path) for path in ("", "chat.js", "chat.css", "setup", "files", "messages")]
    routes += [("POST", "messages"), ("PUT", f"messages/{mine.id}"), ("DELETE", f"messages/{mine.id}")]
    for method, path in routes:
        assert await status(browser, method, URL(page.url).with_path(prefix + path), json={"text": "x"}) == 404
    assert [(m.text, m.recalled) for m in sim.messages()] == [("mine", False)]


@pytest.mark.parametrize("path", ["", "chat.js", "chat.css"])
async def test_the_page_may_load_nothing_from_elsewhere(browser, path):
    async with browser.get(path) as response:
        assert response.status == 200
        assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert response.headers["Referrer-Policy"] == "no-referrer"


async def test_banner_suggestions_and_files_are_offered(browser):
    setup = await read(browser, "setup")
    assert setup == {"banner": "Lark is simulated.", "suggestions": ["/status"], "workspace": True, "audit": None}
    ((name, thread),) = await read(browser, "files")
    assert name == "thread.txt"
    assert thread != threading.current_thread().name


async def test_a_message_is_sent_edited_and_recalled(sim, browser):
    assert await status(browser, "POST", "messages", json={"text": "你好"}) == 201
    (message,) = sim.messages("oc_demo")
    assert (message.sender, message.text) == ("ou_you", "你好")

    assert await status(browser, "PUT", f"messages/{message.id}", json={"text": "hello"}) == 204
    (view,) = await read(browser, "messages")
    assert (view["blocks"], view["changed"]) == ([{"text": "hello"}], True)

    assert await status(browser, "DELETE", f"messages/{message.id}") == 204
    assert await read(browser, "messages") == [{"id": message.id, "from_bot": False, "recalled": True}]
    assert [delivery.message_id for delivery in sim.deliveries] == [message.id, message.id]


async def test_only_own_standing_messages_in_this_chat_can_be_changed(sim, browser):
    theirs = await sim.say("theirs", sender="ou_other", chat="oc_demo")
    elsewhere = await sim.say("elsewhere", sender="ou_you", chat="oc_other")
    recalled = await sim.say("recalled", sender="ou_you", chat="oc_demo")
    await sim.recall(recalled.id)
    for target in (theirs.id, elsewhere.id, recalled.id, "om_unknown"):
        for method in ("PUT", "DELETE"):
            assert await status(browser, method, f"messages/{target}", json={"text": "x"}) == 400
    assert [view["id"] for view in await read(browser, "messages")] == [theirs.id, recalled.id]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\xff",
        b"[]",
        b'{"text": 1}',
        b'{"text": " "}',
        b'{"text": "\\ud800"}',
        b'{"text": "%s"}' % (b"x" * 160_000),
    ],
    ids=lambda body: repr(body[:20]),
)
async def test_bad_input_is_refused(sim, browser, body):
    assert await status(browser, "POST", "messages", data=body) == 400
    assert not sim.messages()


async def test_markdown_is_rendered_without_html_images_or_local_links(sim, bot, browser):
    source = f"{MARKUP} ![x](https://example.com/x.png) [a](javascript:void(0)) [b](./b.md)\n\n|n|\n|-:|\n|1|"
    sim.quirks.foreign_images_refused = False
    await bot_answers(bot, "post", md(source))
    _, answer = await read(browser, "messages")
    html = answer["blocks"][0]["html"]
    assert answer["quote"] == "a question"
    assert "&lt;b&gt;bold&lt;/b&gt; <strong>stars</strong>" in html
    assert '<td class="right">' in html
    assert "<img" not in html
    assert html.count("href=") == html.count('href="https://example.com') == 1


async def test_markup_in_text_nodes_and_cards_stays_text(bot, browser):
    plain = {"tag": "plain_text", "content": MARKUP}
    header, body = {"title": plain, "template": "green"}, {"elements": [{"tag": "div", "text": plain}]}
    await bot_answers(bot, "post", {"zh_cn": {"content": [[{"tag": "text", "text": MARKUP}]]}})
    await bot_answers(bot, "interactive", {"schema": "2.0", "header": header, "body": body})
    _, post, _, card = await read(browser, "messages")
    assert post["blocks"] == card["blocks"] == [{"text": MARKUP}]
    assert card["header"] == {"title": MARKUP, "colour": "green"}
