"""A goal goes on for as many rounds as its owner has allowed, and no further."""

import pytest

from bot.demo.lark.message import card_buttons
from bot.demo.model import Fail, Say, Wait, report, run
from tests.journeys.steps import DONE, REPORT, limit, plan
from tests.waiting import until

STEP = run("echo step >> effects")


def rounds(chat, count, *steps):
    for _ in range(count):
        chat.expect(*steps)


def cards(chat, request):
    return [reply for reply in chat.replies(request) if reply.msg_type == "interactive"]


async def test_a_goal_has_one_card_and_one_summary_and_each_round_is_on_record(chat):
    rounds(chat, 2, STEP, *REPORT)
    request, gate = await chat.begin("/goal Finish it.", then=[DONE])
    card = await chat.hears(request, "Goal: round 2 of 10")
    assert list(card_buttons(card.content)) == ["Stop"]
    gate.set()
    summary = await chat.hears(request, "The goal is done")
    await until(lambda: "Goal ended" in card.text)

    story = await chat.reaches(request, "done")
    assert ("used: 2 of 10" in summary.text, "• effects" in summary.text, cards(chat, request)) == (True, True, [card])
    assert [turn["id"] for turn in story["turns"]] == [request.id, f"{request.id}/work-1", f"{request.id}/work-2"]
    dispatched = [it["evidence"]["goal"] for it in story["decisions"] if it["action"] == "dispatch"]
    assert [(it["allowed_by"], it["rounds_used"]) for it in dispatched] == [(chat.user, 0), (chat.user, 1)]
    assert chat.prompts[0] == "Finish it."


@pytest.mark.parametrize(
    ("limits", "steps", "turns", "words"),
    [
        ({"goal_rounds": 2}, [STEP], 3, "used all its rounds"),
        ({"goal_tokens": 5000}, [STEP], 2, "used its token budget"),
        ({}, [run("python3 -c pass")], 2, "last two rounds changed nothing"),
        ({}, [run("touch half; exit 1")], 1, "• half"),
    ],
)
async def test_a_goal_that_cannot_finish_ends_with_one_hold(world, chat, limits, steps, turns, words):
    world.configure(**limits)
    rounds(chat, 20, *steps, *REPORT)
    request = await chat.say("/goal Finish it.")
    card = await chat.hears(request, "Unfinished: needs you")
    await chat.settle()
    assert (words in card.text, f"used: {turns - 1} of" in card.text, len(chat.prompts)) == (True, True, turns)
    assert [bool(card_buttons(it.content)) for it in cards(chat, request)][-2:] in ([False, True], [True])


async def test_a_later_config_does_not_widen_a_goal(world, chat):
    world.configure(goal_rounds=1)
    request, gate = await chat.begin("/goal Finish it.", STEP, then=REPORT)
    world.configure(goal_rounds=10)
    rounds(chat, 5, STEP, *REPORT)
    gate.set()
    await chat.held(request, "budget_spent")
    assert len(chat.prompts) == 2


async def test_a_hold_offers_a_goal_to_its_owner(world):
    chat = world.chat(group=True)
    rounds(chat, 2, STEP, *REPORT)
    request = await chat.say("Go.")
    card = await chat.hears(request, "up to 10 more rounds")
    assert "Only the person" in await chat.click(card, "Continue as a goal", sender="ou_admin")
    rounds(chat, 3, STEP, *REPORT)
    chat.expect(DONE)
    await chat.click(card, "Continue as a goal")
    await chat.hears(request, "The goal is done")
    assert len(chat.prompts) == 6


async def test_a_failing_check_is_the_remaining_work(world):
    chat = world.chat(check="echo run >> checks; cat fixed")
    chat.expect(STEP, DONE)
    chat.expect(run("touch fixed"), DONE)
    request = await chat.say("/goal Finish it.")
    await chat.hears(request, "The project's check passed")
    story = await chat.reaches(request, "done")
    assert ("check failed" in chat.prompts[1], "No such file" in chat.prompts[1]) == (True, True)
    assert ([it["exit_code"] for it in story["checks"]], story["turns"][0]["report"]) == ([1, 0], None)

    await chat.reaches(await chat.ask("No goal.", DONE), "done")
    assert chat.read("checks") == "run\nrun\n"


async def test_a_check_keeps_the_folder_and_ends_on_stop(world):
    chat = world.chat(check="touch begun; sleep 600")
    colleague = world.chat(project=chat.project)
    request = await chat.ask("/goal Finish it.", DONE)
    card = await chat.hears(request, "running the project's check")
    await until(lambda: chat.running("sleep"))
    theirs = await colleague.ask("Mine.", DONE)
    assert "Another task is using" in (await colleague.receipt(theirs)).text
    await chat.click(card, "Stop")
    await chat.hears(request, "The goal was stopped")
    assert not chat.running("sleep")
    await colleague.reaches(theirs, "done")


async def test_a_check_that_hangs_has_failed(world):
    chat = world.chat(check="test -e fixed || sleep 600")
    world.deadlines(check=0.5)
    chat.expect(STEP, DONE)
    request, gate = await chat.begin("/goal Finish it.", run("touch fixed"), then=[DONE])
    world.deadlines(check=600)
    gate.set()
    await chat.reaches(request, "done")
    assert "did not finish" in chat.prompts[1]


async def test_a_paused_goal_keeps_its_rounds_and_a_failed_one_ends(chat):
    chat.expect(STEP, *REPORT)
    request, _ = await chat.begin("/goal Finish it.")
    await chat.say("/pause")
    await chat.hears(request, "It is paused")
    chat.expect(STEP, *REPORT)
    chat.expect(working := Wait(), DONE)
    await chat.say("/resume")
    await chat.hears(request, "round 2 of 10")
    working.gate.set()
    await chat.reaches(request, "done")

    await chat.hears(await chat.ask("/goal Again.", Fail(401)), "because a round failed")


async def test_a_goal_whose_message_is_edited_ends(chat):
    request, gate = await chat.begin("/goal Finish it.", STEP, then=[report("More."), Say("Half done.")])
    chat.lark.edit(request.id, "/goal Do not.")
    gate.set()
    await chat.held(request, "source_changed")
    await chat.hears(request, "ended before it was done")


async def test_a_passing_check_does_not_finish_an_open_plan(world):
    chat = world.chat(check="true")
    await chat.held(await chat.ask("/goal Finish it.", plan(Docs="pending"), DONE), "plan_open")


async def test_a_check_that_fails_in_the_last_round_promises_no_other(world):
    chat = world.chat(check="false")
    world.configure(goal_rounds=1, delay_seconds=3600)
    rounds(chat, 2, STEP, DONE)
    request = await chat.say("/goal Finish it.")
    await chat.click(await chat.hears(request, "start the next round"), "Continue now")
    await chat.hears(request, "used all its rounds")


async def test_no_check_runs_for_an_owner_who_has_lost_the_project(world):
    chat = world.chat(check="touch checked")
    request, gate = await chat.begin("/goal Finish it.", then=[DONE])
    chat.revoke()
    gate.set()
    await chat.held(request, "grant_revoked")
    summary = await chat.hears(request, "ended before it was done")
    assert ("check" in summary.text, chat.read("checked")) == (False, None)


async def test_a_round_that_fails_is_held_as_such_and_stop_between_rounds_leaves_it(world):
    chat = world.chat(check="false")
    chat.expect(STEP, DONE)
    failed = await chat.ask("/goal One.", Fail(401))
    await chat.hears(failed, "failed or was interrupted")

    world.configure(delay_seconds=3600)
    await chat.hears(between := await chat.ask("/goal Two.", STEP, *REPORT), "start the next round")
    await chat.hears(await chat.say("/stop"), "unfinished task here is still waiting")
    await chat.reaches(between, "stopped")
    assert (await chat.audit(failed))["state"] == "held"


async def test_a_held_plan_is_offered_no_goal(chat):
    request = await chat.ask("/plan Add a file.", run("true"), limit())
    chat.expect(Fail(401))
    card = await chat.hears(request, "Unfinished: needs you")
    assert (list(card_buttons(card.content)), "goal" in card.text) == (["Continue", "Dismiss"], False)
