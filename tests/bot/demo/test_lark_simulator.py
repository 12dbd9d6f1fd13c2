import asyncio
import json

import aiohttp
import pytest

from bot.demo.lark import Fault
from tests.lark_client import MESSAGES, card, content_of, md
from tests.waiting import until


async def test_event_and_item_may_differ_in_bytes_only(sim, bot):
    sim.quirks.event_body_equals_get = False
    message = await sim.say("你好")
    announced, item = sim.event(message.id)["event"]["message"]["content"], await bot.item(message.id)
    assert announced != item["body"]["content"]
    assert json.loads(announced) == content_of(item)


async def test_tokens_are_reused_then_overlap_then_expire(sim, bot):
    first = bot.token
    assert (await bot.log_in())["tenant_access_token"] == first
    sim.advance(5500)
    assert (await bot.log_in())["tenant_access_token"] != first
    bot.token = first
    assert (await bot.call("GET", "/bot/v3/info"))["bot"]["open_id"] == sim.bot_open_id
    sim.advance(1800)
    assert (await bot.call("GET", "/bot/v3/info"))["code"] == 99991663
    await bot.log_in()
    sim.expire_tokens()
    assert (await bot.call("GET", "/bot/v3/info"))["code"] == 99991663
    assert (await bot.log_in("wrong"))["code"] == 10014
    assert (await bot.call("GET", "/bot/v3/info"))["code"] == 99991661


async def test_a_uuid_sends_once_an_hour(sim, bot):
    one, other = await sim.say("one"), await sim.say("other")
    first = (await bot.reply(one.id, uuid="u"))["data"]["message_id"]
    assert (await bot.reply(other.id, uuid="u"))["data"]["message_id"] == first
    sim.advance(3601)
    assert (await bot.reply(one.id, uuid="u"))["data"]["message_id"] != first
    assert (await bot.reply(one.id, uuid="u" * 51))["code"] == 230001


@pytest.mark.parametrize(
    ("msg_type", "content", "code"),
    [
        ("text", {"text": "x" * 100_000}, 0),
        ("text", {"text": "x" * 160_000}, 230025),
        ("post", md("x" * 31_000), 230025),
        ("text", {"text": ""}, 230001),
        ("post", md("no locale")["zh_cn"], 230001),
        ("post", {"zh_cn": {"content": [[{"tag": "md"}]]}}, 230001),
        ("interactive", ["not a card"], 230099),
        ("interactive", {"elements": [{"tag": "hr"}] * 201}, 230099),
    ],
)
async def test_content_is_checked(sim, bot, msg_type, content, code):
    assert (await bot.reply((await sim.say("hi")).id, content, msg_type))["code"] == code


async def test_a_chat_takes_only_so_many_sends_a_second(sim, bot, monkeypatch):
    now = sim.now()
    monkeypatch.setattr(sim, "now", lambda: now)
    question = await sim.say("hi")
    assert [(await bot.reply(question.id))["code"] for _ in range(6)] == [0, 0, 0, 0, 0, 230020]
    now += 1.5
    body = {"receive_id": "oc_a", "msg_type": "text", "content": '{"text":"hi"}'}
    assert (await bot.call("POST", MESSAGES, body, receive_id_type="chat_id"))["code"] == 0


async def test_recalled_and_unknown_messages(sim, bot):
    message = await sim.say("oops")
    await sim.recall(message.id, notify=False)
    item = await bot.item(message.id)
    assert item["deleted"] and "body" not in item
    assert (await bot.listing())["data"]["items"][0]["body"]["content"] == "This message was recalled"
    assert (await bot.reply(message.id))["code"] == 230011
    assert (await bot.reply("om_unknown"))["code"] == 99992354
    sim.quirks.recalled_get_is_error = True
    assert (await bot.get(message.id))["code"] == 230110


@pytest.mark.parametrize("parent_is_root", [True, False])
async def test_threads_keep_their_replies(sim, bot, parent_is_root):
    sim.quirks.thread_parent_is_root = parent_is_root
    root = await sim.say("root")
    thread = (await bot.reply(root.id, reply_in_thread=True))["data"]["thread_id"]
    inside = await sim.say("inside", thread_id=thread)
    reply = (await bot.reply(inside.id))["data"]
    assert (reply["thread_id"], reply["root_id"]) == (thread, root.id)
    assert reply["parent_id"] == (root.id if parent_is_root else inside.id)
    assert [m.id for m in sim.replies_to(inside.id)] == [reply["message_id"]]
    assert [item["message_id"] for item in (await bot.listing())["data"]["items"]] == [root.id]
    assert len((await bot.listing(thread, "thread"))["data"]["items"]) == 4


async def test_a_listing_is_paged_and_ranged_in_seconds(sim, bot):
    await sim.say("too early")
    sim.advance(600)
    query = {"start_time": int(sim.now()), "page_size": 2, "sort_type": "ByCreateTimeDesc"}
    for text in "abc":
        await sim.say(text)
    first = (await bot.listing(**query))["data"]
    last = (await bot.listing(**query, page_token=first["page_token"]))["data"]
    assert [content_of(item)["text"] for item in first["items"] + last["items"]] == ["c", "b", "a"]
    assert (first["has_more"], last["has_more"]) == (True, False)


async def test_groups_need_their_scope(sim, bot):
    sim.scopes.remove("im:message.group_msg")
    await sim.say("among ourselves", chat="oc_g", group=True)
    question = await sim.say("hi", chat="oc_g", group=True, mention_bot=True)
    reply = (await bot.reply(question.id))["data"]["message_id"]
    assert [delivery.message_id for delivery in sim.deliveries] == [question.id]
    assert (await bot.get(reply))["code"] == (await bot.listing("oc_g"))["code"] == 230027
    sim.quirks.own_replies_need_group_scope = False
    assert [(await bot.get(target))["code"] for target in (reply, question.id)] == [0, 230027]


async def test_markdown_comes_back_lossy_and_as_sent(sim, bot):
    source = (
        "# Title\n> **bold** `code`\n\n* one\n  1. two\n\n[file](./x.md) at https://example.com/a.\n\n"
        "|a|b|\n|:-|-:|\n|1|2|\n\n```py\nx = 1\n```\n"
    )
    sent = await bot.send(md(source), "post")
    content = content_of(await bot.item(sent.id))
    rows = content["content"]
    assert ["".join(node["text"] for node in row) for row in rows] == [
        "Title",
        "bold code",
        "- one",
        "    1. two",
        "file at https://example.com/a.",
        "|a|b|\n| --- | --- |\n|1|2|",
        "x = 1\n",
    ]
    assert rows[1][0]["style"] == ["bold"]
    assert [node["href"] for node in rows[4] if node["tag"] == "a"] == ["https://example.com/a"]
    assert content["content_v2"] == [[{"tag": "md", "text": source}]]
    assert sent.text == source

    sim.quirks.tables_rewritten_in_v2 = sim.quirks.edge_whitespace_trimmed = True
    rewritten = content_of(await bot.item(sent.id))["content_v2"][0][0]["text"]
    assert rewritten == source.replace("|:-|-:|", "| --- | --- |").strip()
    sim.quirks.content_v2 = False
    assert "content_v2" not in content_of(await bot.item(sent.id))


async def test_text_runs_may_be_split_and_linked(sim, bot):
    sim.quirks.split_text_runs = True
    sent = await bot.send({"en_us": {"content": [[{"tag": "text", "text": "go to http://a.example"}]]}}, "post")
    (row,) = content_of(await bot.item(sent.id))["content"]
    assert [(n["tag"], n["text"]) for n in row] == [
        ("text", "go "),
        ("text", "to "),
        ("a", "http://a.example"),
    ]


@pytest.mark.parametrize(
    ("msg_type", "content", "in_code", "mentioned"),
    [
        ("text", {"text": '<at user_id="ou_b">B</at> hi'}, False, ["ou_b"]),
        ("post", md('**<AT user_id="all"></AT>**'), False, ["all"]),
        ("post", md('＜at user_id="all"></at> &lt;at user_id="all">'), True, []),
        ("post", md('`<at user_id="all"></at>`'), False, []),
        ("post", md('`<at user_id="all"></at>`'), True, ["all"]),
        ("interactive", card("<at id=all></at>"), True, []),
        ("interactive", {"elements": [{"tag": "markdown", "content": "<at id=all></at>"}]}, False, ["all"]),
    ],
)
async def test_at_tags_become_mentions(sim, bot, msg_type, content, in_code, mentioned):
    sim.quirks.mentions_in_code = in_code
    sent = await bot.send(content, msg_type)
    assert [mention.id for mention in sent.mentions] == mentioned
    listed = [mention["id"] for mention in (await bot.item(sent.id)).get("mentions", [])]
    assert listed == [who for who in mentioned if who != "all"]


async def test_a_card_reads_back_only_when_asked_for_and_updates_only_when_shared(sim, bot):
    sent = await bot.send(card("step one"), "interactive")
    assert "step one" not in (await bot.item(sent.id))["body"]["content"]
    assert content_of(await bot.item(sent.id, card_msg_content_type="user_card_content")) == card("step one")
    assert await bot.patch(sent.id, card("step two", shared=False)) == 230001
    assert await bot.patch(sent.reply_to, card("step two")) == 230001
    assert await bot.patch(sent.id, card("step two")) == 0
    sim.advance(15 * 86400)
    await bot.log_in()
    assert await bot.patch(sent.id, card("step three")) == 230031
    assert sent.versions == [card("step one"), card("step two")]


async def test_a_new_reply_can_be_invisible_at_first(sim, bot):
    sim.quirks.invisible_reads = 2
    sent = await bot.send()
    assert [(await bot.get(sent.id))["code"] for _ in range(3)] == [99992354, 99992354, 0]


async def test_faults_hit_only_matching_calls(sim, bot):
    here, there = await sim.say("hi"), await sim.say("hi", chat="oc_b")
    sim.inject(Fault(api="reply", code=230020, times=2, chat="oc_b"))
    codes = [(await bot.reply(target.id))["code"] for target in (here, there, there, there)]
    assert codes == [0, 230020, 230020, 0]


async def test_faults_bring_their_status_and_headers(sim, bot):
    sim.inject(Fault(api="bot_info", code=99991400))
    sim.inject(Fault(api="bot_info", status=502))
    async with bot.request("GET", "/bot/v3/info") as limited, bot.request("GET", "/bot/v3/info") as broken:
        assert (limited.status, limited.headers["x-ogw-ratelimit-reset"]) == (429, "1")
        assert (broken.status, broken.content_type) == (502, "text/html")


@pytest.mark.parametrize("after", [True, False])
async def test_a_dropped_call_may_have_taken_effect(sim, bot, after):
    question = await sim.say("hi")
    sim.inject(Fault(api="reply", drop=True, after=after))
    with pytest.raises(aiohttp.ServerDisconnectedError):
        await bot.reply(question.id)
    assert len(sim.replies_to(question.id)) == after


async def test_a_gate_holds_a_call(sim, bot):
    question = await sim.say("hi")
    fault = sim.inject(Fault(api="reply", gate=asyncio.Event()))
    call = asyncio.create_task(bot.reply(question.id))
    await until(lambda: fault.hits)
    assert not sim.replies_to(question.id)
    fault.gate.set()
    assert (await call)["code"] == 0


async def test_a_rewrite_alters_one_readback_only(sim, bot):
    sent = await bot.send()
    sim.inject(Fault(api="get", rewrite=lambda item: item.update(chat_id="oc_other")))
    assert [(await bot.item(sent.id))["chat_id"] for _ in range(2)] == ["oc_other", "oc_a"]
