"""The holds that come from what Codex did, each by its real cause, and with no model call beyond those asked for."""

import asyncio
import json

import pytest

from bot.demo.lark import Fault
from bot.demo.model import Say, Script, patch, report, run
from tests.journeys.steps import REPORT, SERVER, plan
from tests.journeys.world import until

HIDDEN = 'echo 1 > f; echo "Permission denied"; exit 1'
UNTIL_TOLD = "while [ ! -e go ]; do sleep 0.05; done"


async def assert_held(chat, request, reason, words, turns=1):
    decision = await chat.held(request, reason)
    card = await chat.hears(request, words)
    await chat.settle()
    assert [reply for reply in chat.replies(request) if reply.msg_type == "interactive"] == [card]
    assert (await chat.audit(request))["state"] == "held"
    assert len(chat.prompts) == turns
    return decision


def findings(decision):
    return [finding["what"] for finding in decision["evidence"]["readback"]["findings"]]


async def reported(chat, *steps, passing=0):
    """A turn that has reported and answered, with its planner held up before it looks at anything."""
    request, gate = await chat.begin("Do both halves.", *steps, then=REPORT)
    source = chat.gate_source(request, passing)
    gate.set()
    await until(lambda: source.hits)
    story = await chat.story(request, lambda story: story["replies"] and story["replies"][0]["verdict"])
    return request, source.gate, story["turns"][0]["native_thread_id"]


# What the agent did


@pytest.mark.parametrize("mode", ["direct", "code"])
async def test_a_command_left_out_of_the_history_holds(world, mode):
    # Codex leaves it out only if it fails within a moment. A busy machine may never be that quick.
    for _ in range(8):
        chat = world.chat(mode)
        request = await chat.ask("Go.", run(HIDDEN), *REPORT)
        await assert_held(chat, request, "effect_failed", HIDDEN)
        assert chat.read("f") == "1\n"
        async with world.another_client() as codex:
            history = await codex.call("thread/turns/list", threadId=chat.model_calls[0].thread_id, itemsView="full")
        if "commandExecution" not in json.dumps(history):
            card = await chat.hears(request, "Its last output:\nPermission denied")
            assert ("Exit code: 1" in card.text) == (mode == "direct")
            return
    pytest.skip("the work held each time, but Codex never left the command out of its history")


async def test_a_failing_command_holds(either):
    request = await either.ask("Go.", run("touch begun; exit 3"), *REPORT)
    await assert_held(either, request, "effect_failed", "touch begun; exit 3")


@pytest.mark.parametrize(
    ("policy", "command", "continued"),
    [
        ("strict", "rg nothing .", False),
        ("lenient", "touch begun; exit 3", True),
        ("lenient", HIDDEN, True),
        ("lenient", "touch begun; timeout 0.1 sleep 9", False),
        ("lenient", "touch begun; kill -9 $$", False),
        ("lenient", "timeout 0.1 sleep 9", True),
    ],
)
async def test_a_project_chooses_which_failures_are_excused(world, policy, command, continued):
    chat = world.chat(failed_commands=policy)
    request = await chat.ask("Go.", run(command), *REPORT)
    chat.expect(Say("All done."))
    if continued:
        await chat.reaches(request, "done")
    else:
        await assert_held(chat, request, "effect_failed", command)


async def test_a_patch_that_fails_part_way_holds_even_when_lenient(world):
    chat = world.chat(failed_commands="lenient")
    (chat.path / "file").touch()
    request = await chat.ask("Go.", patch("*** Add File: a\n+x\n*** Add File: file/b\n+x"), *REPORT)
    await assert_held(chat, request, "effect_failed", "Add File: file/b")
    assert chat.read("a") == "x\n"


async def test_a_parked_script_holds(world):
    chat = world.chat("code")
    parked = Script("await yield_control(); await new Promise(done => setTimeout(done, 600000))")
    request = await chat.ask("Go.", parked, *REPORT)
    assert findings(await assert_held(chat, request, "effect_unknown", "cannot tell")) == ["script_parked"]


async def test_a_script_that_was_parked_some_turns_ago_still_holds(world):
    chat = world.chat("code")
    await chat.reaches(await chat.ask("Nothing.", Say("Done.")), "done")
    await chat.reaches(await chat.ask("Park.", Script("await yield_control(); text('x')"), Say("Done.")), "done")
    await chat.reaches(await chat.ask("Nothing again.", Say("Done.")), "done")
    decision = await chat.held(await chat.ask("Go.", report("The rest."), Say("Half done.")), "effect_unknown")
    assert findings(decision) == ["script_parked"]


async def test_a_refusal_that_a_script_swallows_proves_nothing(world):
    chat = world.chat("code", approvals="never")
    request = await chat.ask("Go.", Script("try { await tools.exec_command({cmd: 'rm -rf x'}) } catch {}"), *REPORT)
    assert findings(await assert_held(chat, request, "effect_unknown", "rm -rf x")) == ["call_unaccounted"]


async def test_a_background_terminal_holds_until_it_has_ended(either):
    either.world.configure(quiet_seconds=0)
    request = await either.ask("Go.", run(f"{UNTIL_TOLD}; echo first >> effects", yield_time_ms=250), *REPORT)
    await assert_held(either, request, "effect_running", "still running")

    either.expect(run("echo second >> effects"), Say("All done."))
    (either.path / "go").touch()
    await either.reaches(request, "done")
    assert either.read("effects") == "first\nsecond\n"


async def test_open_steps_in_a_plan_get_a_button_and_no_continuation(either):
    request = await either.ask("Go.", plan(Code="completed", Docs="pending"), Say("The code is done."))
    await assert_held(either, request, "plan_open", "Still to do: Docs")
    finished = await either.ask("Other.", plan(Code="in_progress"), plan(Code="completed"), Say("Done."))
    await either.reaches(finished, "done")


async def test_a_command_that_is_meant_to_stay_holds_nothing(either):
    either.world.configure(quiet_seconds=0)
    request = await either.ask("Go.", SERVER, *REPORT)
    either.expect(Say("All done."))
    await either.click(await either.hears(request, "```\nsleep 600"), "Keep it running")
    await either.reaches(request, "done")
    assert either.running("sleep")
    await either.hears(await either.say("/kill"), "Ended")


async def test_a_colleagues_test_run_holds_nothing_and_their_edit_does(either):
    colleague = either.world.chat(project=either.project)
    for command, continued in (("mkdir -p __pycache__; touch __pycache__/x; false", True), ("touch edited", False)):
        request, gate, _ = await reported(either)
        await colleague.reaches(await colleague.ask("Test it.", run(command), Say("Done.")), "done")
        either.expect(Say("All done."))
        gate.set()
        await (either.reaches(request, "done") if continued else either.held(request, "workspace_changed"))


# What happened outside


async def test_a_foreign_turn_holds(chat):
    request, gate, thread = await reported(chat)
    chat.expect(Say("Hello, stranger."))
    async with chat.world.another_client() as codex:
        await codex.call("turn/start", threadId=thread, input=[{"type": "text", "text": "From elsewhere."}])
        await until(lambda: len(chat.prompts) == 2)
        await chat.world.newest_turn_completes(thread)
    gate.set()
    await assert_held(chat, request, "foreign_input", "from outside the chat", turns=2)


async def test_foreign_input_that_steers_our_own_turn_holds(chat):
    request, gate = await chat.begin("Go.", then=[run("true"), run("true"), *REPORT])
    async with chat.world.another_client() as codex:
        (thread,) = chat.project.threads
        steer = {"input": [{"type": "text", "text": "Also this."}], "expectedTurnId": chat.model_calls[0].turn_id}
        await codex.call("turn/steer", threadId=thread, **steer)
    gate.set()
    await assert_held(chat, request, "foreign_input", "from outside the chat")


async def test_a_change_between_planning_and_dispatch_holds(chat):
    request, gate = await chat.begin("Do both halves.", then=REPORT)
    # The answer's readback is kept waiting, so that the fetches of the source can be counted from here.
    answer = chat.lark.inject(Fault("reply", chat=chat.id, gate=asyncio.Event()))
    gate.set()
    await chat.held(request, "reply_unverified")
    planning = chat.gate_source(request)
    await until(lambda: planning.hits)
    answer.gate.set()
    await chat.story(request, lambda story: story["replies"][0]["verdict"])
    last_check = chat.gate_source(request, passing=1)
    planning.gate.set()
    await until(lambda: last_check.hits)

    # This reaches the model, and leaves no trace in the thread's history.
    item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Slipped in."}]}
    async with chat.world.another_client() as codex:
        await codex.call("thread/inject_items", threadId=next(iter(chat.project.threads)), items=[item])
    last_check.gate.set()
    decision = await assert_held(chat, request, "inventory_changed", "while I was checking")
    assert decision["evidence"]["planned_sha256"] not in (None, decision["inventory_sha256"])
