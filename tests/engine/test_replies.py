"""Answers arrive once, whole, and are read back."""

import asyncio
import json

import pytest

from bot.demo.lark import Fault, Quirks
from bot.demo.model import Say, report, run
from tests.waiting import until

RICH = """\
# Result

Changed **two** files, see [the docs](https://example.invalid/docs?a=1&b=2), [notes](./notes.md) and `a_b.py`:

1. First, at https://example.invalid/x
   - nested *item*
2. Second ~~draft~~

| File | Lines |
|:--|--:|
| `a.py` | [3](https://example.invalid/3) |

> A quote &amp; an escaped \\*star

---

```python
def f(x):
    return -x * 2  # <at user_id="all"></at>
```
"""


@pytest.mark.parametrize(
    ("quirks", "verdict"),
    [
        ({}, "exact"),
        ({"invisible_reads": 2, "enriches_messages": True, "mentions_in_code": True}, "exact"),
        ({"tables_rewritten_in_v2": True, "edge_whitespace_trimmed": True}, "equivalent"),
        ({"content_v2": False}, "equivalent"),
        ({"content_v2": False, "split_text_runs": True, "mentions_in_code": True}, "equivalent"),
    ],
)
async def test_an_answer_verifies_however_lark_returns_it(chat, quirks, verdict):
    chat.lark.quirks = Quirks(**quirks)
    (reply,) = (await chat.reaches(await chat.ask("Go.", Say(RICH)), "done"))["replies"]
    assert reply["verdict"] == verdict
    assert reply["read_back"]["message_id"] == reply["message_id"]


async def test_text_from_people_or_the_model_mentions_nobody(chat):
    chat.lark.quirks.mentions_in_text_nodes = chat.lark.quirks.mentions_in_code = True
    tag = '<AT user_id="all">x</at> {0} {remaining}'
    request = await chat.ask(tag, report(tag, blocked_on=tag), Say(tag))
    await chat.hears(request, "Unfinished: needs you")
    await chat.hears(await chat.say("/status"), "{remaining}")
    assert [[it.id for it in sent.mentions] for sent in chat.lark.messages(chat.id) if sent.from_bot] == [
        [],
        [chat.user],
        [],
    ]


@pytest.mark.parametrize(
    "fault",
    [
        {"code": 230020, "times": 2},
        {"code": 99991400},
        {"status": 502, "times": 5},
        {"drop": True, "after": True},
        {"code": 99991672, "times": 2},
    ],
    ids=["chat limit", "app limit", "outage", "lost response", "scope, then mended"],
)
async def test_a_failed_send_is_retried_under_one_uuid_and_the_turn_is_not(chat, fault):
    (chat.path / "effects").unlink(missing_ok=True)
    chat.lark.inject(Fault("reply", chat=chat.id, **fault))
    request = await chat.ask("Go.", run("echo x >> effects"), Say("Done."))
    story = await chat.reaches(request, "done")

    uuids = [call.uuid for call in chat.lark.calls if call.api == "reply" and call.message_id == request.id]
    assert uuids == [story["replies"][0]["uuid"]] * (fault.get("times", 1) + 1)
    assert (chat.answers(request), chat.read("effects")) == (["Done."], "x\n")


async def lark_is_down_for_two_hours(world, chat, arrived):
    """The hours pass on Lark's clock, and in Carryon's rows. Its token expires meanwhile."""
    await chat.reaches(await chat.ask("Earlier.", Say("Done.")), "done")
    lost = world.lark.inject(Fault("reply", drop=True, after=arrived, times=None))
    request = await chat.ask("Go.", Say("Done."))
    await until(lambda: world.rows("SELECT 1 FROM replies WHERE lane = ? AND attempts", chat.id))
    frozen = world.lark.inject(Fault("list", gate=asyncio.Event()))
    world.rows("UPDATE replies SET trying_since = trying_since - 7200 WHERE lane = ?", chat.id)
    await until(lambda: frozen.hits)
    world.lark.advance(7200)
    world.lark.faults.remove(lost)
    return request, frozen.gate


@pytest.mark.parametrize("arrived", [True, False])
async def test_a_send_in_doubt_for_over_an_hour_is_looked_for_before_it_is_repeated(world, chat, arrived):
    request, back = await lark_is_down_for_two_hours(world, chat, arrived)
    meanwhile = await chat.ask("And this.", Say("That too."))
    back.set()
    await chat.reaches(request, "done")
    await chat.reaches(meanwhile, "done")
    assert (chat.answers(request), chat.answers(meanwhile)) == (["Done."], ["That too."])


async def test_a_send_in_doubt_that_cannot_be_looked_for_holds_up_no_other(world):
    chat = world.chat(group=True)
    request, back = await lark_is_down_for_two_hours(world, chat, arrived=True)
    world.lark.scopes.remove("im:message.group_msg")
    back.set()
    await chat.hears(request, "cannot tell whether")
    await chat.settle()
    assert chat.answers(request).count("Done.") == 1


async def test_an_expired_token_is_replaced(chat):
    await chat.settle()
    chat.lark.expire_tokens()
    await chat.reaches(await chat.ask("Go.", Say("Done.")), "done")


def _content(item):
    item["body"]["content"] = item["body"]["content"].replace("10", "100")


@pytest.mark.parametrize(
    ("fault", "verdict", "problem"),
    [
        ({"rewrite": _content}, "different", "content"),
        ({"rewrite": lambda item: item.update(chat_id="oc_other")}, "different", "chat"),
        ({"rewrite": lambda item: item.update(parent_id="om_other")}, "different", "parent"),
        ({"rewrite": lambda item: item.update(message_id="om_other")}, "different", "id"),
        ({"rewrite": lambda item: item["sender"].update(id="cli_other")}, "different", "sender"),
        ({"rewrite": lambda item: item.update(deleted=True)}, "missing", "deleted"),
        ({"code": 230110}, "missing", "230110"),
        ({"code": 230027}, "unreadable", "230027"),
    ],
)
async def test_a_mismatch_is_shown_and_never_sent_again(chat, fault, verdict, problem):
    chat.lark.inject(Fault("get", chat=chat.id, **fault))
    request = await chat.ask("Go.", Say("It costs 10."))
    (reply,) = (await chat.reaches(request, "unverified"))["replies"]
    await chat.hears(request, f"carryon audit show {request.id}")
    assert (reply["verdict"], reply["problem"]) == (verdict, problem)
    assert chat.answers(request).count("It costs 10.") == 1


async def test_an_answer_that_lark_refuses_is_kept_and_the_chat_is_told(world, chat):
    chat.lark.inject(Fault("reply", chat=chat.id, code=230028))
    request = await chat.ask("Go.", Say("A screened answer."))
    await chat.reaches(request, "unverified")
    await chat.hears(request, "would not take the answer")
    assert "A screened answer." in (await world.cli("audit", "show", request.id)).stdout


async def test_a_card_that_cannot_be_updated_gets_a_successor(world, chat):
    world.configure(delay_seconds=3600)
    request = await chat.ask("Go.", report("More."), Say("Half."))
    await chat.hears(request, "Not finished yet")
    chat.lark.inject(Fault("patch", chat=chat.id, code=230031))
    await chat.say("/stop")
    await chat.hears(request, "It was stopped.")


async def test_audit_show_tells_the_story_to_people_and_programs(world, chat):
    request = await chat.ask("Go \x1b[2J[bold]now.", run("echo x > f"), report("More."), Say("Half."))
    chat.expect(Say("Done."))
    story = await chat.reaches(request, "done")

    assert json.loads((await world.cli("audit", "show", request.id, "--json")).stdout) == story
    shown = (await world.cli("audit", "show", request.id)).stdout
    expected = ["Go \\x1b[2J[bold]now.", "Bash: echo x > f", "Half.", "Continued automatically", "work-1", "Done."]
    positions = [shown.index(words) for words in expected]
    assert positions == sorted(positions)
    unknown = await world.cli("audit", "show", "om_unknown")
    assert (unknown.returncode, unknown.stdout) == (1, "")
    assert unknown.stderr.startswith("om_unknown is not on record")


async def test_an_answer_whose_source_is_gone_stays_in_its_topic(world):
    chat = world.chat(group=True)
    await chat.reaches(await chat.ask("First.", Say("One."), thread_id="omt_gone"), "done")
    request, gate = await chat.begin("Second.", then=[Say("Two.")], thread_id="omt_gone")
    await world.lark.recall(request.id, notify=False)
    gate.set()
    await chat.reaches(request, "done")
    await until(lambda: "is gone" in world.lark.thread("omt_gone")[-1].text)
    assert world.lark.thread("omt_gone")[-2].text == "Two."
    assert {message.thread_id for message in world.lark.messages(chat.id)} == {"omt_gone"}
