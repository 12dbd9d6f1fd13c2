"""Forks through a proxy that delays, drops or fails single replies. Each test counts calls and loaded threads."""

import asyncio
import contextlib
import signal
from dataclasses import replace

import pytest

from bot.demo.model import Say, Wait, report
from config.live import LiveConfig
from core.agents import registry
from core.agents.codex.connection import CodexConnection
from core.agents.errors import ForkAlreadyAdopted, ForkInputChanged, ForkNotSent
from core.agents.types import ForkSpec
from core.forks.worker import FAILURES_BEFORE_RECONNECTING
from core.sandbox.sandboxes import Sandboxes
from tests.journeys.proposals import PLAN, plan, typed
from tests.journeys.proxy import CodexProxy
from tests.journeys.steps import DONE
from tests.journeys.world import ADMIN, processes_in, until


def counts(chat):
    """Forks, conversion calls and unsubscribes."""
    proxy = chat.world.proxy
    return len(proxy.calls("thread/fork")), len(chat.conversions), len(proxy.calls("thread/unsubscribe"))


async def forks_loaded(world):
    async with world.another_client() as codex:
        read = [await codex.call("thread/read", threadId=thread) for thread in await world.loaded()]
    return [each["thread"]["id"] for each in read if each["thread"]["ephemeral"]]


async def released(chat, request):
    story = await chat.story(request, lambda story: story["fork"] and story["fork"]["clean_up"] == "done")
    assert await forks_loaded(chat.world) == []
    return story["fork"]


async def test_a_healthy_conversion_forks_calls_and_unsubscribes_once(proxied):
    chat = proxied.chat()
    request = await plan(chat)
    assert (await released(chat, request))["outcome"] == "converted"
    assert counts(chat) == (1, 1, 1)
    assert (await chat.audit(request))["usage"]["input_tokens"] == 2000


@pytest.mark.parametrize(("change", "outcome"), [({}, "converted"), ({"network": True}, "changed")])
async def test_a_late_fork_is_adopted_by_the_retry_but_not_for_other_input(proxied, change, outcome):
    chat, waits = proxied.chat(), len(proxied.log("fork_late"))
    proxied.deadlines(interrupt=1.5)
    late = proxied.proxy.spoil("thread/fork", "delay")
    request = await plan(chat)
    await until(lambda: late.hits)
    chat.set(**change)
    proxied.deadlines(interrupt=15)
    await until(lambda: len(proxied.log("fork_late")) > waits)
    if change:
        await chat.hears(request, "settings changed meanwhile")
    late.gate.set()
    assert (await released(chat, request))["outcome"] == outcome
    assert counts(chat) == (1, 0 if change else 1, 1)


async def test_a_fork_whose_reply_is_dropped_is_found_on_a_new_connection(proxied):
    chat = proxied.chat()
    proxied.deadlines(interrupt=0.2)
    proxied.proxy.spoil("thread/fork", "delay")
    failures = len(proxied.log("fork_not_released")) + FAILURES_BEFORE_RECONNECTING
    request = await plan(chat)
    await chat.hears(request, "did not answer in time")
    await until(lambda: len(proxied.log("fork_not_released")) >= failures)
    proxied.deadlines(interrupt=15)  # On a busy machine, the search on the new connection needs longer than 0.2 s.
    await released(chat, request)
    assert counts(chat)[:2] == (1, 0)


async def test_a_refused_fork_owes_nothing(proxied):
    chat = proxied.chat()
    proxied.proxy.spoil("thread/fork", "refuse")
    assert (await released(chat, await plan(chat)))["outcome"] == "failed"
    assert counts(chat) == (1, 0, 0)


async def test_a_conversion_is_interrupted_and_confirmed_before_stopped_is_said(proxied):
    chat, converting = proxied.chat(), Wait()
    request = await plan(chat, converting, typed(PLAN))
    await until(converting.reached.is_set)
    interrupt = proxied.proxy.spoil("turn/interrupt", "hold", times=1)
    stop = await chat.say("/stop")
    await until(lambda: interrupt.hits)
    await chat.settle()
    assert (counts(chat), "Stopped:" in str(chat.answers(stop))) == ((1, 1, 0), False)
    interrupt.gate.set()
    await chat.hears(stop, "Stopped:")
    assert ((await released(chat, request))["outcome"], counts(chat)) == ("cancelled", (1, 1, 1))


async def test_a_conversion_whose_start_is_in_doubt_is_ended_and_never_repeated(proxied):
    chat, converting = proxied.chat(), Wait()
    late = proxied.proxy.spoil("thread/fork", "delay")
    request = await plan(chat, converting, typed(PLAN))
    await until(lambda: late.hits)
    proxied.proxy.spoil("turn/start", "cut", times=1)
    late.gate.set()
    assert (await released(chat, request))["outcome"] == "lost"
    assert (counts(chat)[0], len(proxied.proxy.calls("turn/start"))) == (1, 2)


async def test_a_failed_unsubscribe_keeps_the_result_and_blocks_the_source_until_resume(proxied):
    chat, proxy = proxied.chat(), proxied.proxy
    proxied.deadlines(interrupt=300)
    proxy.spoil("thread/unsubscribe", "refuse", times=2)
    request = await plan(chat)
    await chat.hears(request, "A clash of names.")
    await chat.hears(request, "temporary copy")
    later = await chat.ask("Next.", DONE)
    await chat.hears(later, "This is queued")
    await chat.story(request, lambda story: story["fork"]["failures"] == 2)
    await chat.hears(await chat.say("/status"), "temporary copy")
    assert (await chat.audit(request))["fork"]["clean_up"] == "owed"
    assert "Clean-up owed" in (await proxied.cli("audit", "show", request.id)).stdout
    assert ((await chat.audit(later))["state"], len(await forks_loaded(proxied))) == ("queued", 1)

    slow = proxy.spoil("thread/unsubscribe", "hold")
    await chat.hears(await chat.say("/resume"), "Trying again to close")
    await chat.hears(await chat.say("/handoff"), "to a terminal until a temporary copy")
    await chat.hears(again := await chat.say("/resume"), "Trying again to close")
    slow.gate.set()
    await chat.hears(again, "is closed")
    await chat.reaches(later, "done")
    await released(chat, request)
    assert counts(chat) == (1, 1, 3)


async def test_waiting_for_a_fork_spends_no_continuation(proxied):
    chat = proxied.chat()
    proxied.configure(delay_seconds=3000)
    first = await chat.ask("Go.", report("The rest."), Say("Half done."))
    pending = await chat.hears(first, "Not finished yet")
    late = proxied.proxy.spoil("thread/fork", "delay")
    await chat.say("/fork")
    await until(lambda: late.hits)
    await chat.click(pending, "Continue now")
    await chat.held(first, "session_busy")
    chat.expect(DONE)
    late.gate.set()
    assert len((await chat.reaches(first, "done"))["turns"]) == 2


async def test_a_fork_that_is_stopped_before_it_is_sent_is_never_made(proxied):
    chat = proxied.chat()
    await chat.reaches(await chat.ask("Go.", DONE), "done")
    (thread,) = chat.project.threads
    looking = proxied.proxy.spoil("thread/turns/list", "delay", times=1, thread=thread)
    request = await chat.say("/fork")
    await until(lambda: looking.hits)
    await chat.hears(await chat.say("/stop"), "Stopped:\n• /fork")
    looking.gate.set()
    await released(chat, request)
    assert counts(chat) == (0, 0, 0)


async def test_an_abandoned_fork_releases_only_its_own_subscription(proxied):
    chat, proxy = proxied.chat(), proxied.proxy
    await chat.reaches(await chat.ask("Go.", DONE), "done")
    before, late = await proxied.loaded(), proxy.spoil("thread/fork", "delay", times=1)
    abandoned = await chat.say("/fork")
    await until(lambda: late.hits)
    healthy = await chat.say("/fork")
    await released(chat, healthy)
    branch = (await chat.reaches(await chat.ask("There.", DONE, thread_id=healthy.thread_id), "done"))["turns"][0]
    await chat.hears(await chat.say("/stop"), "Stopped:\n• /fork")
    (stray,) = await proxied.loaded() - before - {branch["native_thread_id"]}
    proxy.sent.clear()
    late.gate.set()
    await released(chat, abandoned)
    assert proxy.calls("thread/unsubscribe") == [{"threadId": stray}]
    assert await proxied.loaded() == before | {branch["native_thread_id"]}


@contextlib.asynccontextmanager
async def own_connection(world):
    """The forks of a connection that the test drives itself, and an order for one."""
    chat = world.chat()
    (turn,) = (await chat.reaches(await chat.ask("Go.", DONE), "done"))["turns"]
    config = LiveConfig(world.service.config_file)
    sandbox = await Sandboxes(config, registry.create(config, "codex"), None).for_project(chat.project.name)
    async with world.another_client(lambda message: connection.hear(message)) as rpc:
        connection = CodexConnection(0, rpc, config, hook="")
        yield (
            connection.forks,
            ForkSpec(turn["native_thread_id"], turn["native_turn_id"], sandbox, None, None, "Go.", {}),
        )


async def yes(_):
    return True


async def test_after_a_cancellation_one_of_two_callers_adopts_the_late_fork(proxied):
    async with own_connection(proxied) as (forks, order):
        late = proxied.proxy.spoil("thread/fork", "delay")
        first = asyncio.create_task(forks.adopt("key", order, yes))
        await until(lambda: late.hits)
        first.cancel()
        for other in ({"prompt": "Else."}, {"model": "other"}, {"schema": {"type": "object"}}):
            with pytest.raises(ForkInputChanged):
                await forks.adopt("key", replace(order, **other), yes)
        both = asyncio.gather(*(forks.adopt("key", order, yes) for _ in range(2)), return_exceptions=True)
        late.gate.set()
        thread, loser = await both
        assert (isinstance(loser, ForkAlreadyAdopted), await forks_loaded(proxied)) == (True, [thread])

        slow = proxied.proxy.spoil("thread/unsubscribe", "hold")
        impatient, *others = [asyncio.create_task(forks.release("key", thread, 60)) for _ in range(3)]
        await until(lambda: slow.hits)
        impatient.cancel()
        slow.gate.set()
        await asyncio.gather(*others)
        assert (late.hits, slow.hits) == (1, 1)


async def test_a_caller_that_leaves_just_before_the_send_forks_nothing(proxied):
    async with own_connection(proxied) as (forks, order):

        async def leave(_):
            caller.cancel()
            await asyncio.wait([caller])
            return True

        caller = asyncio.create_task(forks.adopt("key", order, leave))
        await asyncio.wait([caller])
        await until(lambda: not forks.has("key"))
        with pytest.raises(ForkNotSent):
            await forks.adopt("key", order, lambda _: asyncio.sleep(0, False))
        assert proxied.proxy.calls("thread/fork") == []


async def test_killed_at_each_step_nothing_leaks_and_nothing_is_converted_again(own_world):
    world = own_world
    async with CodexProxy.in_front_of(world) as proxy:
        stalled = []
        for method, how, outcome in [
            ("thread/fork", "lose", "lost"),
            ("thread/fork", "delay", "lost"),
            ("thread/unsubscribe", "lose", "converted"),
        ]:
            chat, spoil = world.chat(), proxy.spoil(method, how, times=1)
            stalled.append((chat, await plan(chat), outcome))
            await until(lambda: spoil.hits)  # noqa: B023
        chat, converting = world.chat(), Wait()
        stalled.append((chat, await plan(chat, converting, typed(PLAN)), "lost"))
        await until(converting.reached.is_set)
        await world.restart()
        for chat, request, _ in stalled:
            await chat.story(request, lambda story: story["state"] == "done" and story["fork"]["clean_up"] == "done")
        for chat, request, outcome in stalled:
            assert (await released(chat, request))["outcome"] == outcome
            await chat.hears(request, "A clash of names." if outcome == "converted" else "could not add a Run button")
            assert len(chat.replies(request)) == 2
        assert [len(chat.conversions) for chat, _, _ in stalled] == [0, 0, 1, 1]
        assert len(proxy.calls("thread/fork")) == 4


async def test_an_owed_clean_up_keeps_the_runtime_until_that_is_proven_gone(own_world):
    world = own_world
    async with CodexProxy.in_front_of(world) as proxy:
        chat = world.chat()
        world.deadlines(interrupt=300)
        proxy.spoil("thread/unsubscribe", "refuse")
        request = await plan(chat)
        await chat.hears(request, "temporary copy")
        assert "keeps running for a fork" in await world.service.stop()
        await world.service.start()
        later, old = await chat.ask("Next.", DONE), await world.service.runtime()
        await chat.hears(later, "This is queued")
        await chat.hears(await chat.say("/restart", sender=ADMIN), "all its old processes have ended")
        await chat.reaches(later, "done")
        assert ((await chat.audit(request))["fork"]["released_by"], old.alive) == ("runtime_stopped", False)
        assert "has been stopped" in await world.service.stop(signal.SIGTERM)
        assert (len(chat.conversions), processes_in(world.folder)) == (1, [])
