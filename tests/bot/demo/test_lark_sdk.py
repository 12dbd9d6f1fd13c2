"""Lark's own SDK against the simulator: its client makes calls, and its dispatcher checks and parses the events."""

import __future__

import asyncio
import json
import re
import sys
from dataclasses import dataclass, field
from importlib import import_module, util
from types import SimpleNamespace

import pytest
from aiohttp import web

from bot.demo.lark import Delivery
from tests.lark_client import card, content_of
from tests.waiting import until


@dataclass
class Receiver:
    """A webhook whose events are checked and parsed by the SDK's own dispatcher."""

    events: list = field(default_factory=list)
    bodies: list = field(default_factory=list)
    refusals: int = 0


def dispatcher_for_messages():
    """The SDK's dispatcher module, without its imports of the 7,000 modules of Lark's other products.

    Only the methods that register their events need those, and those methods' annotations, which are left unevaluated.
    """
    spec = util.find_spec("lark_oapi.event.dispatcher_handler")
    source = re.sub(r"(?m)^from lark_oapi\.api\.(?!im\.).*$", "", spec.loader.get_source(spec.name))
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    exec(compile(source, spec.origin, "exec", __future__.annotations.compiler_flag), vars(module))
    return module


@pytest.fixture(scope="module")
def lark():
    """The part of `lark_oapi` that deals with messages. Importing all of it takes ten seconds or more."""
    import_module("bot.lark.sdk")  # which keeps the packages from importing all that is in them
    from lark_oapi.api.im import v1
    from lark_oapi.api.im.service import ImService
    from lark_oapi.core.model import Config, RawRequest

    dispatcher = dispatcher_for_messages().EventDispatcherHandler
    return SimpleNamespace(im=v1, ImService=ImService, Config=Config, RawRequest=RawRequest, Dispatcher=dispatcher)


@pytest.fixture
async def receiver(sim, lark):
    receiver = Receiver()
    dispatcher = (
        lark.Dispatcher.builder(sim.encrypt_key, sim.verification_token)
        .register_p2_im_message_receive_v1(receiver.events.append)
        .register_p2_im_message_recalled_v1(receiver.events.append)
        .register_p2_customized_event("im.message.updated_v1", receiver.events.append)
        .build()
    )

    async def receive(request):
        raw = lark.RawRequest()
        raw.uri, raw.headers, raw.body = request.path, dict(request.headers), await request.read()
        receiver.bodies.append(raw.body)
        if len(receiver.bodies) <= receiver.refusals:
            return web.Response(status=503)
        answer = dispatcher.do(raw)
        return web.Response(status=answer.status_code, body=answer.content)

    application = web.Application()
    application.router.add_post("/events", receive)
    runner = web.AppRunner(application)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    sim.webhook = f"http://127.0.0.1:{runner.addresses[0][1]}/events"
    yield receiver
    await runner.cleanup()


async def test_the_sdk_can_reply_read_and_patch(sim, lark):
    im, config = lark.im, lark.Config()
    config.app_id, config.app_secret, config.domain = sim.app_id, sim.app_secret, sim.url
    question = await sim.say("hello")

    def converse():
        messages = lark.ImService(config).v1.message  # what a Client has as `im`
        body = im.ReplyMessageRequestBody.builder().msg_type("interactive").content(json.dumps(card("one")))
        reply = im.ReplyMessageRequest.builder().message_id(question.id).request_body(body.build())
        sent = messages.reply(reply.build()).data.message_id
        body = im.PatchMessageRequestBody.builder().content(json.dumps(card("two")))
        messages.patch(im.PatchMessageRequest.builder().message_id(sent).request_body(body.build()).build())
        return messages.get(im.GetMessageRequest.builder().message_id(sent).build()).data.items[0]

    item = await asyncio.to_thread(converse)

    assert (item.parent_id, item.sender.id, item.updated) == (question.id, sim.app_id, True)
    assert [(call.api, call.code) for call in sim.calls] == [
        ("token", 0),
        ("reply", 0),
        ("patch", 0),
        ("get", 0),
    ]
    assert sim.replies_to(question.id)[0].text == "Working\ntwo"


async def test_the_sdk_accepts_sealed_events_and_refuses_unsigned_ones(sim, receiver):
    assert await sim.check_url()
    message = await sim.say("你好", chat="oc_g", group=True, mention_bot=True)
    assert await sim.redeliver(message.id) == 200
    await sim.recall(message.id)
    status, _ = await sim.push(sim.event(message.id), signed=False)

    first, again, recall = receiver.events
    assert json.loads(first.event.message.content) == {"text": "@_user_1 你好"}
    assert first.event.message.mentions[0].id.open_id == sim.bot_open_id
    assert first.header.event_id != again.header.event_id
    assert again.event.message.message_id == recall.event.message_id == message.id
    assert status == 500


@pytest.mark.parametrize("afresh", [True, False])
async def test_an_event_is_retried_until_acknowledged(sim, receiver, afresh):
    sim.redelivery_delays, sim.quirks.retries_signed_afresh, receiver.refusals = (0, 0, 0, 0), afresh, 2
    message = await sim.say("hello")
    await until(lambda: Delivery(message.id, 200) in sim.deliveries)
    assert [delivery.status for delivery in sim.deliveries] == [503, 503, 200]
    assert len(set(receiver.bodies)) == (3 if afresh else 1)


async def test_an_edit_shows_as_paragraphs(sim, bot, receiver):
    sim.quirks.edit_events = True
    message = await sim.say("one")
    sim.edit(message.id, "two\nthree")
    item = await bot.item(message.id)
    assert (content_of(item), item["updated"]) == ({"text": "<p>two</p><p>three</p>"}, True)
    await until(lambda: receiver.events[-1].header.event_type == "im.message.updated_v1")
