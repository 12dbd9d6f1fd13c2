"""A request that waits for Codex holds up no other, and can be cancelled."""

from bot.demo.model import Wait
from tests.journeys.steps import DONE
from tests.journeys.world import until


async def test_stop_ends_a_preparation_so_that_the_next_request_need_not_wait(proxied):
    chat, lost = proxied.chat(), proxied.proxy.spoil("thread/start", "lose", times=1)
    stuck, timed_out = await chat.say("Never."), proxied.log("step_postponed")
    await until(lambda: lost.hits)
    await chat.say("/stop")
    await chat.reaches(await chat.ask("Next.", DONE), "done")
    assert ((await chat.audit(stuck))["state"], proxied.log("step_postponed")) == ("stopped", timed_out)


async def test_a_request_behind_another_clients_turn_is_told_and_then_runs(chat):
    await chat.output_of("true")
    chat.expect(foreign := Wait(), DONE)
    async with chat.world.another_client() as codex:
        words = [{"type": "text", "text": "From elsewhere."}]
        await codex.call("turn/start", threadId=min(chat.project.threads), input=words)
        await until(foreign.reached.is_set)
        request = await chat.ask("Mine.", DONE)
        await chat.hears(request, "using this session in Codex")
        foreign.gate.set()
        await chat.reaches(request, "done")
    assert chat.prompts[-2:] == ["From elsewhere.", "Mine."]
