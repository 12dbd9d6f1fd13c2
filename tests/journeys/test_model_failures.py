"""A model's failure ends as a plain reply that says what to do."""

import json
import socket
import time

import pytest

from bot.demo.model import Fail, Say, Script, patch, run
from tests.journeys.steps import DONE, limit
from tests.journeys.world import until


@pytest.mark.parametrize(
    ("failure", "advice"),
    [
        (Fail(401, {"message": "Bad key sk-12345"}), "carryon login"),
        (Fail(429), "Wait a minute"),
        (Fail(429, {"type": "usage_limit_reached", "plan_type": "plus"}), "usage limit"),
        (Fail(200, {"code": "rate_limit_exceeded", "message": "Slow down."}), "Wait a minute"),
        (Fail(200, {"code": "context_length_exceeded", "message": "Too long."}), "Send /compact, then ask again"),
        (Fail(400, {"code": "context_length_exceeded", "message": "Too long."}), "Send /compact, then ask again"),
        (Fail(500), "error of its own"),
        (Fail(400, {"message": "An odd complaint."}), "An odd complaint."),
    ],
)
async def test_a_failure_says_what_to_do_and_the_session_goes_on(regular, failure, advice):
    regular.world.configure(wait_for_provider=False)
    earlier = len(regular.prompts)
    request = await regular.ask("Go.", failure)
    story = await regular.reaches(request, "failed")
    reply = await regular.hears(request, advice)

    assert "sk-12345" not in reply.text and "127.0.0.1" not in reply.text
    assert (story["turns"][0]["status"], story["replies"], len(regular.prompts)) == ("failed", [], earlier + 1)
    await regular.reaches(await regular.ask("Again.", Say("Done.")), "done")


async def test_an_unreachable_provider_is_waited_for(own_world):
    with socket.socket() as closed:  # bound, so that nobody else gets the port, but not listening
        closed.bind(("127.0.0.1", 0))
        config = own_world.home / "config.toml"
        address = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        config.write_text(config.read_text().replace(own_world.model.url, address))
        await own_world.service.start()
        chat = own_world.chat()
        request = await chat.say("Go.")
        await chat.hears(request, "cannot be reached")
        own_world.configure(wait_for_provider=False)
        await chat.reaches(request, "failed")
        await chat.hears(request, "could not be reached")


async def test_a_usage_limit_is_waited_out_until_its_reset_and_across_a_crash(own_world):
    await own_world.service.start()
    direct, code, reset = own_world.chat(), own_world.chat("code"), time.time() + 3 * 3600
    request, gate = await code.begin("Go.", patch("*** Add File: a.py\n+x"), then=[limit(reset)])
    refused = await direct.ask("Go.", limit(reset))
    card = await direct.hears(refused, time.strftime("%Y-%m-%d %H:%M", time.localtime(reset)))
    gate.set()
    await code.hears(request, "• a.py")
    await own_world.restart()

    direct.expect(run("echo once >> effects"), DONE)
    code.expect(DONE)
    await direct.click(card, "Retry now")
    stories = [await chat.reaches(it, "done") for chat, it in ((direct, refused), (code, request))]
    assert [[turn["id"].partition("/")[2] for turn in it["turns"]] for it in stories] == [
        ["", "retry-1"],
        ["", "work-1"],
    ]
    assert (direct.prompts, direct.read("effects")) == (["Go.", "Go."], "once\n")
    assert "cut off part-way" in code.prompts[1]
    await own_world.check_records()


@pytest.mark.parametrize("failure", [Fail(429), Fail(503), Fail(200, {"code": "rate_limit_exceeded"})])
async def test_a_passing_failure_is_retried_within_seconds(either, failure):
    either.expect(failure)
    await either.reaches(await either.ask("Go.", DONE), "done")


async def after_a_failed_turn(chat):
    """Returns its thread, which Codex now shows as being in error."""
    await chat.reaches(await chat.ask("Remember apples.", DONE), "done")
    return (await chat.reaches(await chat.ask("Go.", Fail(401)), "failed"))["turns"][0]["native_thread_id"]


async def goes_on(chat, *steps, **how):
    await chat.reaches(await chat.ask("Again.", *steps, DONE, **how), "done")
    assert "apples" in json.dumps(chat.model_calls[-1].body["input"])


async def test_after_a_failed_turn_a_changed_sandbox_applies_and_a_fork_keeps_its_history(world):
    chat = world.chat(group=True)
    await after_a_failed_turn(chat)
    await chat.reaches(fork := await chat.say("/fork"), "done")
    chat.set(sandbox="read-only")
    await goes_on(chat, run("echo x > effects"))
    assert chat.read("effects") is None
    await goes_on(chat, thread_id=fork.thread_id)


async def test_after_a_failed_turn_the_thread_can_be_handed_off(world, chat):
    thread = await after_a_failed_turn(chat)
    await chat.hears(await chat.say("/handoff"), "go on with this session in a terminal")
    assert thread not in await world.loaded()
    await goes_on(chat)


async def test_a_thread_that_a_crash_left_archived_is_taken_up_again(world, chat):
    thread = await after_a_failed_turn(chat)
    async with world.another_client() as codex:
        await codex.call("thread/archive", threadId=thread)
    await goes_on(chat)


async def test_after_a_failed_turn_a_first_login_and_the_idle_unload_work(own_world):
    await own_world.service.start()
    await after_a_failed_turn(chat := own_world.chat())
    own_world.deadlines(idle_thread=1)
    await until(lambda: own_world.log("thread_unloaded"))
    own_world.deadlines(idle_thread=3600)
    await goes_on(chat)

    await chat.reaches(await chat.ask("Go.", Fail(401)), "failed")
    (own_world.home / "auth.json").write_text('{"auth_mode": "apikey", "OPENAI_API_KEY": "made-up"}')
    await goes_on(chat)


async def test_a_provider_that_never_answers_is_named_once_and_the_turn_goes_on(world):
    waiting, working, scripting = world.chat(), world.chat(), world.chat("code")
    for chat in (waiting, working, scripting):  # so that the three turns begin together, however long a thread takes
        await chat.reaches(await chat.ask("Hello.", DONE), "done")
    slow = await working.ask("Go.", run("until test -e end; do sleep .1; done", yield_time_ms=30_000), DONE)
    parked = await scripting.ask("Go.", Script("await new Promise(done => setTimeout(done, 25000))"), DONE)
    await until(lambda: working.model_calls[1:] and scripting.model_calls[1:])
    request, gate = await waiting.begin("Go.", then=[DONE])
    world.deadlines(silence=20)
    said = await waiting.hears(request, "provider (scripted) has sent nothing")
    assert "may still be thinking" in said.text
    world.deadlines(silence=900)
    gate.set()
    (working.path / "end").touch()
    await waiting.reaches(request, "done")
    await working.reaches(slow, "done")
    await scripting.hears(await scripting.say("/stop"), "Stopped:")
    assert (len(waiting.replies(request)), working.answers(slow), scripting.replies(parked)) == (2, ["Done."], [])


async def test_a_provider_that_codex_keeps_retrying_is_named_once(own_world):
    config = own_world.home / "config.toml"
    config.write_text(config.read_text().replace("stream_max_retries = 0", "stream_max_retries = 100"))
    await own_world.service.start()
    chat = own_world.chat()
    request, gate = await chat.begin("Go.", then=[Fail(500)])
    gate.set()
    await until(lambda: len(chat.model_calls) > 1)
    own_world.deadlines(silence=6)
    await chat.hears(request, "provider (scripted) are failing")
    own_world.deadlines(silence=900)
    assert (await chat.audit(request))["state"] == "running"
    await chat.hears(await chat.say("/stop"), "Stopped:")
    assert len(chat.replies(request)) == 1
