import threading

import aiohttp
import pytest
from yarl import URL

from bot.demo import cast
from bot.lark import messages
from tests.lark_client import md
from tests.waiting import until

MARKUP = "<b>bold</b> **stars**"
QUESTION = messages.card("Question", "blue", ["Keep the log?"], [messages.Button("Keep it", {"pick": 0})]).content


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


async def shown(browser, query=""):
    return (await read(browser, f"messages?{query}"))["messages"]


@pytest.mark.parametrize("prefix", ["/", "/wrong/", "/口令/"])
async def test_every_route_needs_the_token(sim, page, browser, prefix):
    mine = await sim.say("mine", sender="ou_you", chat="oc_demo")
    routes = [("GET", path) for path in ("", "chat.js", "chat.css", "setup", "files", "messages")]
    routes += [("POST", "messages"), ("PUT", f"messages/{mine.id}"), ("DELETE", f"messages/{mine.id}")]
    routes += [("POST", "suggestions"), ("POST", "attachments"), ("PUT", "language")]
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
    assert (setup["banner"], setup["workspace"], setup["audit"]) == ("Lark is simulated (en).", True, None)
    assert [menu[0]["suggestions"][0]["key"] for menu in setup["menus"].values()] == ["greet", "colleague"]
    (file,) = await read(browser, "files")
    assert file["name"] == "thread.txt"
    assert file["lines"] != [["+", threading.current_thread().name]]


async def test_another_language_changes_the_page_and_the_colleagues_message(sim, browser):
    await cast.report_bug(sim, "en")
    assert await status(browser, "PUT", "language", json={"text": "fr"}) == 400
    assert await status(browser, "PUT", "language", json={"text": "zh"}) == 204
    setup, (report,) = await read(browser, "setup"), await shown(browser, "chat=group")
    assert (setup["banner"], setup["words"]["send"]) == ("Lark is simulated (zh).", "发送")
    assert (report["author"], "不通过" in report["blocks"][0]["text"], report["changed"]) == ("一位同事", True, False)


async def test_the_group_lists_its_topics_and_each_topic_has_its_own_messages(sim, browser):
    await cast.report_bug(sim, "en")
    (report,) = sim.messages(cast.GROUP)
    inside = f"chat=group&topic={report.thread_id}"
    assert await status(browser, "POST", f"messages?{inside}", json={"text": "Fix it."}) == 201
    assert await status(browser, "POST", "messages?chat=group&mention=false", json={"text": "Lunch?"}) == 201
    assert [view["topic"]["replies"] for view in await shown(browser, "chat=group")] == [1, 0]
    assert [view["mine"] for view in await shown(browser, inside)] == [False, True]
    assert [bool(message.mentions) for message in sim.messages(cast.GROUP)] == [False, True, False]
    for query in ("chat=other", "chat=group&topic=omt_unknown", f"topic={report.thread_id}"):
        assert await status(browser, "GET", f"messages?{query}") == 404


async def test_a_suggestion_waits_until_an_open_question_is_answered(sim, bot, bot_answers, browser):
    card = await bot_answers("interactive", QUESTION)
    for text in ("Send it.", "Send it.", "Never mind."):
        assert await status(browser, "POST", "suggestions", json={"text": text}) == 202
    assert await status(browser, "POST", "suggestions", json={"text": "/status"}) == 201
    kept, cancelled = (await read(browser, "messages"))["waiting"]
    assert await status(browser, "DELETE", f"suggestions/{cancelled['id']}") == 204
    assert (await read(browser, "messages"))["waiting"] == [kept]

    assert await bot.patch(card.id, messages.card("Answered", "green", ["Keep it"]).content) == 0
    await until(lambda: sim.messages()[-1].text == "Send it.")
    assert [message.text for message in sim.messages()[2:]] == ["/status", "Send it."]


async def test_a_reply_quotes_its_message_only_when_another_came_between(sim, bot, browser):
    first, second = [await sim.say(text, sender=cast.YOU, chat=cast.DIRECT) for text in ("first", "second")]
    for message in (first, second):
        await bot.reply(message.id)
    assert [view["quote"] for view in (await shown(browser))[2:]] == ["first", None]


async def test_a_message_is_sent_edited_and_recalled(sim, browser):
    assert await status(browser, "POST", "messages", json={"text": "你好"}) == 201
    (message,) = sim.messages("oc_demo")
    assert (message.sender, message.text) == ("ou_you", "你好")

    assert await status(browser, "PUT", f"messages/{message.id}", json={"text": "hello"}) == 204
    (view,) = await shown(browser)
    assert (view["blocks"], view["changed"]) == ([{"text": "hello"}], True)

    assert await status(browser, "DELETE", f"messages/{message.id}") == 204
    assert await shown(browser) == [
        {"id": message.id, "from_bot": False, "mine": True, "recalled": True, "topic": None}
    ]
    assert [delivery.message_id for delivery in sim.deliveries] == [message.id, message.id]


async def test_only_own_standing_messages_in_this_chat_can_be_changed(sim, browser):
    theirs = await sim.say("theirs", sender="ou_other", chat="oc_demo")
    elsewhere = await sim.say("elsewhere", sender="ou_you", chat="oc_other")
    recalled = await sim.say("recalled", sender="ou_you", chat="oc_demo")
    await sim.recall(recalled.id)
    for target in (theirs.id, elsewhere.id, recalled.id, "om_unknown"):
        for method in ("PUT", "DELETE"):
            assert await status(browser, method, f"messages/{target}", json={"text": "x"}) == 400
    assert [view["id"] for view in await shown(browser)] == [theirs.id, recalled.id]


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


async def test_markdown_is_rendered_without_html_images_or_local_links(sim, bot_answers, browser):
    source = f"{MARKUP} ![x](https://example.com/x.png) [a](javascript:void(0)) [b](./b.md)\n\n|n|\n|-:|\n|1|"
    sim.quirks.foreign_images_refused = False
    await bot_answers("post", md(source))
    _, answer = await shown(browser)
    html = answer["blocks"][0]["html"]
    assert "&lt;b&gt;bold&lt;/b&gt; <strong>stars</strong>" in html
    assert '<td class="right">' in html
    assert "<img" not in html
    assert html.count("href=") == html.count('href="https://example.com') == 1


async def test_markup_in_text_nodes_and_cards_stays_text(bot_answers, browser):
    plain = {"tag": "plain_text", "content": MARKUP}
    header, body = {"title": plain, "template": "green"}, {"elements": [{"tag": "div", "text": plain}]}
    await bot_answers("post", {"zh_cn": {"content": [[{"tag": "text", "text": MARKUP}]]}})
    await bot_answers("interactive", {"schema": "2.0", "header": header, "body": body})
    _, post, _, card = await shown(browser)
    assert post["blocks"] == card["blocks"] == [{"text": MARKUP}]
    assert card["header"] == {"title": MARKUP, "colour": "green"}
