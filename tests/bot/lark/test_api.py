"""Calls to Lark: none waits for another, each has a deadline, and each failure is a LarkError."""

import asyncio
import json

import pytest
from structlog.testing import capture_logs

from bot.demo.lark import Fault
from bot.lark import messages, transport
from bot.lark.errors import LarkError, TimedOut

HELLO = messages.note("Hello.")


async def hit(fault, times=1):
    async with asyncio.timeout(30):
        while fault.hits < times:
            await asyncio.sleep(0.01)


async def test_calls_that_hang_make_no_other_call_wait(sim, api):
    hung, healthy = [await sim.say("Hi.", chat=chat, notify=False) for chat in ("oc_hung", "oc_healthy")]
    hanging = sim.inject(Fault("reply", chat="oc_hung", gate=asyncio.Event(), times=None))
    calls = [asyncio.create_task(api.reply(hung.id, HELLO, f"u{number}")) for number in range(120)]
    await hit(hanging, len(calls))
    await api.reply(healthy.id, HELLO, "healthy")
    assert not any(call.done() for call in calls)
    for call in calls:
        call.cancel()
    await asyncio.wait(calls)


async def test_a_sign_in_that_hangs_ends_at_its_deadline_for_all_who_wait_for_it(sim, api, monkeypatch):
    monkeypatch.setattr(transport, "CALL_SECONDS", 1)
    hanging = sim.inject(Fault("token", gate=asyncio.Event(), times=None))
    first, *others = [asyncio.create_task(api.bot_id()) for _ in range(5)]
    await hit(hanging)
    first.cancel()
    errors = await asyncio.gather(*others, return_exceptions=True)
    assert ([str(error) for error in errors], hanging.hits) == (["no answer: the call took too long"] * 4, 1)


async def test_an_upload_has_time_by_its_size_even_while_lark_is_silent(sim, api, monkeypatch):
    await api.check_credentials()
    for name in ("CALL_SECONDS", "UPLOAD_SECONDS", "SILENCE_SECONDS"):
        monkeypatch.setattr(transport, name, 0.2)
    storing = sim.inject(Fault("upload", gate=asyncio.Event(), times=None))
    large = asyncio.create_task(api.upload_file("large", bytes(3_000_000)))
    await hit(storing)
    for _ in range(2):
        with pytest.raises(TimedOut):
            await api.upload_file("small", b"x")
    storing.gate.set()
    assert await large in sim.resources


CALLS = {
    "token": lambda api, _: api.check_credentials(),
    "bot_info": lambda api, _: api.bot_id(),
    "reply": lambda api, message: api.reply(message.id, HELLO, "uuid"),
    "create": lambda api, message: api.create(message.chat, HELLO, "uuid"),
    "get": lambda api, message: api.get(message.id),
    "list": lambda api, message: anext(api.since(message.chat, "", 0)),
    "upload": lambda api, _: api.upload_file("a.txt", b"a"),
}


@pytest.mark.parametrize("name", CALLS)
async def test_an_answer_in_an_unknown_form_is_an_error_that_may_pass(sim, api, name):
    message = await sim.say("Hi.", notify=False)
    odd = (None, [], {"has_more": True}, {"items": 1})
    for answer in ([], {}, {"code": [0]}, {"code": 0}, *({"code": 0, "data": it, "bot": it} for it in odd)):
        sim.inject(Fault(name, answer=answer))
        with pytest.raises(LarkError) as raised:
            await CALLS[name](api, message)
        assert raised.value.passing
    await CALLS[name](api, message)


async def test_a_listed_message_in_an_unknown_form_is_logged_and_hides_no_other(sim, api):
    good, odd = [await sim.say(text, notify=False) for text in ("Good.", "Odd.")]
    sim.inject(Fault("list", rewrite=lambda item: item.update(body=1) if item["message_id"] == odd.id else None))
    with capture_logs() as logged:
        assert [item.message_id async for item in api.since("oc_a", "", 0)] == [good.id]
    assert [(line["event"], line["message"]) for line in logged] == [("message_unreadable", odd.id)]


async def test_an_id_cannot_change_the_path_of_a_call(sim, api):
    with pytest.raises(LarkError):
        await api.get("om_1/reply?a=b#c")
    assert (sim.calls[-1].api, sim.calls[-1].message_id) == ("get", "om_1/reply?a=b#c")


async def test_an_answer_over_the_limit_is_not_read(sim, api, monkeypatch):
    message = await sim.say("x" * 5000, notify=False)
    assert json.loads((await api.get(message.id)).content) == {"text": "x" * 5000}
    monkeypatch.setattr(transport, "MAX_ANSWER_BYTES", 4000)
    with pytest.raises(LarkError):
        await api.get(message.id)
