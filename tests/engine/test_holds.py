"""The holds that come from reports, the chat, the config and the workspace. None costs a call to the model."""

import json

import pytest

from bot.demo.lark import Fault
from bot.demo.model import Fail, Say, Tool, report, run
from tests.journeys.chat import git
from tests.journeys.steps import REPORT
from tests.waiting import until

UNTIL_TOLD = "while [ ! -e go ]; do sleep 0.05; done"


async def assert_held(chat, request, reason, words, turns=1):
    decision = await chat.held(request, reason)
    card = await chat.hears(request, words)
    await chat.settle()
    assert [reply for reply in chat.replies(request) if reply.msg_type == "interactive"] == [card]
    assert (await chat.audit(request))["state"] == "held"
    assert len(chat.prompts) == turns
    return decision


async def reported(chat, *steps, passing=0):
    """A turn that has reported and answered, with its planner held up before it looks at anything."""
    request, gate = await chat.begin("Do both halves.", *steps, then=REPORT)
    source = chat.gate_source(request, passing)
    gate.set()
    await until(lambda: source.hits)
    story = await chat.story(request, lambda story: story["replies"] and story["replies"][0]["verdict"])
    return request, source.gate, story["turns"][0]["native_thread_id"]


# What the agent did


async def test_a_background_terminal_that_then_fails_holds_for_a_person(chat):
    request = await chat.ask("Go.", run(f"{UNTIL_TOLD}; touch x; exit 2", yield_time_ms=250), *REPORT)
    await chat.held(request, "effect_running")
    (chat.path / "go").touch()
    await assert_held(chat, request, "effect_failed", "```\nwhile")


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
    await assert_held(chat, request, "blocked", "The agent needs: The staging password.")


async def test_an_unsettled_report_holds(chat):
    request = await chat.ask("Go.", report("Deploy.", effects_settled=False), Say("Not sure."))
    await assert_held(chat, request, "effects_unsettled", "not sure")


async def test_a_later_turn_is_told_of_pending_work_and_can_withdraw_it(chat):
    chat.world.configure(delay_seconds=3600)
    request = await chat.ask("Do both halves.", *REPORT)
    await chat.hears(request, "Not finished yet")
    withdraw = [Tool("withdraw_work", {"request_id": name}) for name in ("om_other", request.id)]
    await chat.ask("Forget the second half.", *withdraw, Say("Dropped."))
    await assert_held(chat, request, "withdrawn", "is done, has changed or is no longer needed", turns=2)

    told = json.dumps(chat.model_calls[2].body["input"][-3:])
    assert request.id in told and "Do the second half." in told
    assert "No such request" in chat.model_calls[-1].outputs[-2]


@pytest.mark.parametrize("second", [(report("A third half."), Say("More.")), (Fail(401),)], ids=["reports", "fails"])
async def test_there_is_no_second_continuation(chat, second):
    request = await chat.ask("Go.", *REPORT)
    chat.expect(*second)
    await assert_held(chat, request, "budget_spent", "continued once automatically", turns=2)


async def test_a_turn_that_fails_after_reporting_holds(chat):
    request = await chat.ask("Go.", report("The rest."), Fail(401))
    await assert_held(chat, request, "turn_failed", "failed or was interrupted")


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
    source = chat.gate_source(request)
    if not notify:
        await chat.lark.recall(request.id, notify=False)
    gate.set()
    await until(lambda: source.hits)
    if notify:  # Any earlier, it would have stopped the turn.
        await chat.lark.recall(request.id)
    source.gate.set()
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
    await chat.hears(request, "was taken away")
    assert len(chat.prompts) == 1


async def test_the_same_text_again_supersedes(chat):
    request, gate = await chat.begin("Do both halves.", then=REPORT)
    again = await chat.ask("do both  halves.", Say("All done."))
    gate.set()
    await chat.reaches(again, "done")
    await assert_held(chat, request, "superseded", "was sent again", turns=2)


async def test_work_that_waits_too_long_expires(world, chat):
    request = await chat.ask("Go.", run(UNTIL_TOLD, yield_time_ms=250), *REPORT)
    await chat.held(request, "effect_running")
    world.configure(max_age_hours=1 / 3600)
    await assert_held(chat, request, "expired", "waited too long")
    (chat.path / "go").touch()


async def test_a_hold_for_a_person_stays_when_its_cause_goes(chat):
    request = await chat.ask("Go.", run("touch x && test -e ok"), *REPORT)
    await chat.held(request, "effect_failed")
    (chat.path / "ok").touch()
    await chat.reaches(await chat.ask("Try again.", run("touch x && test -e ok"), Say("It worked.")), "done")
    await assert_held(chat, request, "effect_failed", "failed", turns=2)


# What happened outside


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
    await assert_held(chat, request, "reply_unverified", "could not yet confirm")


async def test_a_folder_that_the_sandbox_leaves_behind_is_no_trace_but_a_file_in_it_is(chat):
    chat.expect(run("mkdir .fake; exit 1"), *REPORT)
    await chat.reaches(await chat.ask("Go.", Say("All done.")), "done")
    await chat.held(await chat.ask("Again.", run("touch .fake/file; exit 1"), *REPORT), "effect_failed")
