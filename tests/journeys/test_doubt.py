"""A turn whose start was never confirmed is adopted if Codex has it, and sent only if Codex does not."""

import json

import pytest

from bot.demo.model import Say, report, run
from tests.journeys.proxy import CodexProxy
from tests.journeys.world import until

ONCE = (run("echo x >> effects"), Say("Done."))


async def ran_once(chat, request):
    await chat.reaches(request, "done")
    assert (chat.read("effects"), chat.prompts, chat.answers(request)) == ("x\n", ["Go."], ["Done."])


@pytest.mark.parametrize(("how", "sends"), [("cut", 1), ("cut_first", 2)])
async def test_a_turn_in_doubt_runs_once(proxied, how, sends):
    chat = proxied.chat()
    proxied.proxy.spoil("turn/start", how, times=1)
    request = await chat.ask("Go.", *ONCE)
    await ran_once(chat, request)
    assert [call["clientUserMessageId"] for call in proxied.proxy.calls("turn/start")] == [request.id] * sends


@pytest.mark.parametrize("how", ["cut", "cut_first"])
async def test_a_continuation_in_doubt_runs_once(proxied, how):
    chat = proxied.chat()
    request, gate = await chat.begin("Go.", then=[report("The rest."), Say("Half done.")])
    proxied.proxy.spoil("turn/start", how, times=1)
    chat.expect(*ONCE)
    gate.set()
    await chat.reaches(request, "done")
    assert (chat.read("effects"), len(chat.prompts), chat.answers(request)) == ("x\n", 2, ["Half done.", "Done."])


async def test_a_turn_that_never_reached_a_lost_runtime_is_sent_to_the_next(own_world):
    chat = own_world.chat()
    async with CodexProxy.in_front_of(own_world) as proxy:
        lost = proxy.spoil("turn/start", "lose")
        request = await chat.ask("Go.", *ONCE)
        await until(lambda: lost.hits)
        await own_world.kill_runtime()
        await ran_once(chat, request)


@pytest.mark.parametrize(
    "line",
    [
        lambda: "not JSON",
        lambda: "[" * 100_000,
        lambda: '{"neither": "a call nor a reply"}',
        lambda: json.dumps({"method": "warning", "params": {"message": "x" * 20_000_000}}),
    ],
    ids=["malformed", "nested", "shapeless", "large"],
)
async def test_a_bad_line_from_codex_loses_nothing(proxied, line):
    chat = proxied.chat()
    request, gate = await chat.begin("Go.", then=ONCE)
    await proxied.proxy.send_to_carryon(line())
    gate.set()
    await ran_once(chat, request)
