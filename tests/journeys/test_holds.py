"""Each hold reason, by its real cause, and with no model call beyond the turns that people asked for."""

import asyncio
import json

import pytest

from bot.demo.lark import Fault
from bot.demo.model import Fail, Say, Script, Tool, patch, report, run
from tests.journeys.chat import git
from tests.journeys.steps import REPORT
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
    # Codex leaves it out only if it fails within a moment. On a busy machine that can take several tries.
    for _ in range(20):
        chat = world.chat(mode)
        request = await chat.ask("Go.", run(HIDDEN), *REPORT)
        await assert_held(chat, request, "effect_failed", HIDDEN)
        assert chat.read("f") == "1\n"
        async with world.another_client() as codex:
            history = await codex.call("thread/turns/list", threadId=chat.model_calls[0].thread_id, itemsView="full")
        if "commandExecution" not in json.dumps(history):
            return
    pytest.fail("Codex kept the command in its history every time")


async def test_a_failing_command_holds(either):
    request = await either.ask("Go.", run("touch begun; exit 3"), *REPORT)
    await assert_held(either, request, "effect_failed", "touch begun; exit 3")


@pytest.mark.parametrize(
    ("policy", "command", "continued"),
    [
        ("strict", "rg nothing .", False),
        ("lenient", "touch begun; exit 3", True),
        ("lenient", HIDDEN, True),
        ("lenient", "timeout 0.1 sleep 9", False),
        ("lenient", "kill -9 $$", False),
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


async def test_a_background_terminal_that_then_fails_holds_for_a_person(chat):
    request = await chat.ask("Go.", run(f"{UNTIL_TOLD}; exit 2", yield_time_ms=250), *REPORT)
    await chat.held(request, "effect_running")
    (chat.path / "go").touch()
    await assert_held(chat, request, "effect_failed", "This one: while")


async def test_a_later_turns_failing_command_holds(chat):
    request, gate, _ = await reported(chat)
    later = await chat.ask("Try this.", run("touch x; false"), Say("It failed."))
    await chat.reaches(later, "done")
    gate.set()
    await assert_held(chat, request, "effect_failed", "touch x; false", turns=2)


# What the agent said


async def test_a_blocked_report_holds_without_waiting_for_the_delay(world, chat):
    world.configure(delay_seconds=3600)
    request = await chat.ask("Go.", report("Deploy.", blocked_on="The staging password."), Say("I need more."))
    await assert_held(chat, request, "blocked", "Needs: The staging password.")


async def test_an_unsettled_report_holds(chat):
    request = await chat.ask("Go.", report("Deploy.", effects_settled=False), Say("Not sure."))
    await assert_held(chat, request, "effects_unsettled", "not sure")


async def test_a_later_turn_is_told_of_pending_work_and_can_withdraw_it(either):
    either.world.configure(delay_seconds=3600)
    request = await either.ask("Do both halves.", *REPORT)
    await either.hears(request, "Work remains")
    withdraw = [Tool("withdraw_work", {"request_id": name}) for name in ("om_other", request.id)]
    await either.ask("Forget the second half.", *withdraw, Say("Dropped."))
    await assert_held(either, request, "withdrawn", "finished, changed or cancelled", turns=2)

    told = json.dumps(either.model_calls[2].body["input"][-3:])
    assert request.id in told and "Do the second half." in told
    assert "No such request" in either.model_calls[-1].outputs[-2]


@pytest.mark.parametrize("second", [(report("A third half."), Say("More.")), (Fail(500),)], ids=["reports", "fails"])
async def test_there_is_no_second_continuation(chat, second):
    request = await chat.ask("Go.", *REPORT)
    chat.expect(*second)
    await assert_held(chat, request, "budget_spent", "has been used", turns=2)


async def test_a_turn_that_fails_after_reporting_holds(chat):
    request = await chat.ask("Go.", report("The rest."), Fail(500))
    await assert_held(chat, request, "turn_failed", "did not complete")


# What people did


async def test_edited_source_holds(chat):
    request, gate = await chat.begin("Do both halves.", then=REPORT)
    chat.lark.edit(request.id, "Do only the first half.")
    gate.set()
    assert (await assert_held(chat, request, "source_changed", "edited"))["released_by"] == "closed"


@pytest.mark.parametrize(("notify", "as_error"), [(True, False), (False, False), (False, True)])
async def test_recalled_source_holds(chat, notify, as_error):
    chat.lark.quirks.recalled_get_is_error = as_error
    request, gate = await chat.begin("Do both halves.", then=REPORT)
    await chat.lark.recall(request.id, notify=notify)
    gate.set()
    await chat.held(request, "source_recalled")

    # Nothing can be sent in reply to it any more, so the answer and the notice go to the chat.
    await until(lambda: any("was recalled" in message.text for message in chat.lark.messages(chat.id)))
    story = await chat.audit(request)
    assert [reply["verdict"] for reply in story["replies"]] == ["exact"]
    assert len(chat.prompts) == 1


@pytest.mark.parametrize("change", ["user", "path", "sandbox"])
async def test_revoked_grant_holds(world, chat, change):
    request, gate = await chat.begin("Do both halves.", then=REPORT)
    project = world.settings["projects"][chat.project.name]
    if change == "user":
        chat.grant["users"] = ["ou_someone_else"]
    else:
        project[change] = {"path": str(chat.path / ".codex"), "sandbox": "read-only"}[change]
    world.service.save()
    gate.set()
    await chat.held(request, "grant_revoked")
    await chat.hears(request, "may no longer use")
    assert len(chat.prompts) == 1


async def test_the_same_text_again_supersedes(chat):
    request, gate = await chat.begin("Do both halves.", then=REPORT)
    again = await chat.ask("do both  halves.", Say("All done."))
    gate.set()
    await chat.reaches(again, "done")
    await assert_held(chat, request, "superseded", "asked again", turns=2)


async def test_work_that_waits_too_long_expires(world, chat):
    request = await chat.ask("Go.", run(UNTIL_TOLD, yield_time_ms=250), *REPORT)
    await chat.held(request, "effect_running")
    world.configure(max_age_hours=1 / 3600)
    await assert_held(chat, request, "expired", "waited too long")
    (chat.path / "go").touch()


async def test_a_hold_for_a_person_stays_when_its_cause_goes(chat):
    request = await chat.ask("Go.", run("test -e ok && touch x"), *REPORT)
    await chat.held(request, "effect_failed")
    (chat.path / "ok").touch()
    await chat.reaches(await chat.ask("Try again.", run("test -e ok && touch x"), Say("It worked.")), "done")
    await assert_held(chat, request, "effect_failed", "failed", turns=2)


# What happened outside


async def test_a_foreign_turn_holds(chat):
    request, gate, thread = await reported(chat)
    chat.expect(Say("Hello, stranger."))
    async with chat.world.another_client() as codex:
        await codex.call("turn/start", threadId=thread, input=[{"type": "text", "text": "From elsewhere."}])
        await until(lambda: len(chat.prompts) == 2)
        await chat.world.newest_turn_completes(thread)
    gate.set()
    await assert_held(chat, request, "foreign_input", "outside this chat", turns=2)


async def test_foreign_input_that_steers_our_own_turn_holds(chat):
    request, gate = await chat.begin("Go.", then=[run("true"), run("true"), *REPORT])
    async with chat.world.another_client() as codex:
        (thread,) = chat.project.threads
        steer = {"input": [{"type": "text", "text": "Also this."}], "expectedTurnId": chat.model_calls[0].turn_id}
        await codex.call("turn/steer", threadId=thread, **steer)
    gate.set()
    await assert_held(chat, request, "foreign_input", "outside this chat")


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
    decision = await assert_held(chat, request, "inventory_changed", "between my two checks")
    assert decision["evidence"]["planned_sha256"] not in (None, decision["inventory_sha256"])


@pytest.mark.parametrize(("command", "holds"), [("echo x > other", True), ("cat .codex/config.toml", False)])
async def test_another_session_that_writes_in_the_folder_holds(world, chat, command, holds):
    request, gate, _ = await reported(chat)
    other = world.chat(project=chat.project)
    await other.reaches(await other.ask("Meanwhile.", run(command), Say("Done.")), "done")
    chat.expect(Say("All done."))
    gate.set()
    if holds:
        await assert_held(chat, request, "workspace_changed", "outside this session", turns=2)
    else:
        await chat.reaches(request, "done")


async def test_a_commit_from_outside_holds(chat):
    request, gate, _ = await reported(chat)
    git(chat.path, "commit", "--allow-empty", "--message", "By hand")
    gate.set()
    await assert_held(chat, request, "workspace_changed", "outside this session")


# What cannot be checked


async def test_an_unreachable_source_holds_until_it_can_be_read(chat):
    request, gate = await chat.begin("Go.", then=REPORT)
    outage = chat.lark.inject(Fault("get", status=502, times=None, message_id=request.id))
    gate.set()
    assert (await chat.held(request, "evidence_unavailable"))["evidence"]["gaps"] == ["source_unreachable"]
    chat.expect(Say("All done."))
    chat.lark.faults.remove(outage)
    await chat.reaches(request, "done")


async def test_evidence_that_stays_unavailable_goes_to_a_person(world, chat):
    world.configure(patience_seconds=1)
    request, gate = await chat.begin("Go.", then=REPORT)
    chat.lark.inject(Fault("get", status=502, times=None, message_id=request.id))
    gate.set()
    await chat.held(request, "evidence_unavailable", "person")
    await assert_held(chat, request, "evidence_unavailable", "/continue")


async def test_a_missing_scope_goes_to_a_person_with_the_remedy(world):
    chat = world.chat(group=True)
    world.lark.scopes.discard("im:message.group_msg")
    request = await chat.ask("Go.", *REPORT)
    await chat.held(request, "evidence_unavailable", "person")
    await until(lambda: any(m.msg_type == "interactive" and "group_msg" in m.text for m in chat.replies(request)))
    assert len(chat.prompts) == 1


async def test_a_broken_config_edit_holds_until_it_is_mended(world, chat):
    request, gate = await chat.begin("Go.", then=REPORT)
    errors = len(world.log("config_broken"))
    with world.service.config_file.open("a") as file:
        file.write("\n[continuation\n")
    gate.set()
    assert (await chat.held(request, "evidence_unavailable"))["evidence"]["gaps"] == ["config_broken"]
    await chat.reaches(await chat.ask("Still there?", Say("Yes.")), "done")
    assert str(world.service.config_file) in world.log("config_broken")[errors]["error"]

    chat.expect(Say("All done."))
    world.service.save()
    await chat.reaches(request, "done")


async def test_a_partial_reply_that_reads_back_wrong_holds(chat):
    request, gate = await chat.begin("Go.", then=REPORT)

    def garble(item):
        item["body"]["content"] = item["body"]["content"].replace("Half done", "Nothing done")

    chat.lark.inject(Fault("get", chat=chat.id, times=None, rewrite=garble))
    gate.set()
    await chat.held(request, "reply_unverified", "person")
    await assert_held(chat, request, "reply_unverified", "not been able to verify")
