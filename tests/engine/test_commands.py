"""The chat commands."""

import pytest

from bot.demo.model import Fail, Say, report, run
from tests.journeys.steps import REPORT
from tests.journeys.world import ADMIN
from tests.waiting import until

FAILING = (run("touch begun; exit 3"), *REPORT)


async def test_stop_closes_pending_work_and_ends_its_terminal(world, chat):
    world.configure(delay_seconds=3600)
    request = await chat.ask("Go.", run("sleep 600", yield_time_ms=250), *REPORT)
    await chat.hears(request, "Not finished yet")
    await until(lambda: chat.running("sleep"))
    await chat.hears(await chat.say("/stop"), "Stopped")

    await until(lambda: not chat.running("sleep"))
    story = await chat.audit(request)
    assert (story["state"], story["decisions"][-1]["reason"]) == ("stopped", "stopped")
    await chat.hears(request, "It was stopped.")
    await chat.hears(await chat.say("/continue"), "no unfinished task to continue")
    assert len(chat.prompts) == 1


async def test_stop_and_new_spare_other_peoples_work_unless_an_admin_asks(world):
    chat = world.chat(group=True)
    chat.grant_to(chat.user, "ou_colleague")
    request, _ = await chat.begin("Go.", then=[Say("Never said.")])

    await chat.hears(await chat.say("/stop", sender="ou_colleague"), "no running or waiting task")
    await chat.hears(await chat.say("/stop all", sender="ou_colleague"), "it affects other people")
    await chat.hears(await chat.say("/new", sender="ou_colleague"), "it affects other people")
    assert (await chat.audit(request))["state"] == "running"
    await chat.hears(await chat.say("/stop all", sender=ADMIN), "Stopped")
    assert (await chat.audit(request))["state"] == "stopped"


async def test_someone_whose_grant_was_taken_back_can_still_stop_and_starts_nothing(chat):
    request, gate = await chat.begin("Go.", then=[Say("Done.")])
    queued = await chat.say("Then this.")
    await chat.settle()
    chat.revoke()
    gate.set()
    await chat.hears(queued, "may no longer use")

    chat.grant_to(chat.user)
    request, _ = await chat.begin("Again.", then=[Say("Never said.")])
    chat.revoke()
    await chat.hears(await chat.say("/stop"), "Stopped")
    assert (await chat.audit(request))["state"] == "stopped"


async def test_continue_is_a_new_request_on_the_same_thread(chat):
    request = await chat.ask("Do both halves.", *FAILING)
    await chat.hears(request, "Unfinished: needs you")
    child = await chat.ask("/continue", run("echo second >> effects"), Say("All done."))
    again = await chat.say("/continue")
    story = await chat.reaches(child, "done")

    await chat.hears(again, "no unfinished task to continue")
    await chat.hears(request, "You asked to continue")
    assert chat.answers(request) == ["Half done.", "All done."]
    assert chat.read("effects") == "second\n"
    assert (story["parent"], story["source_id"]) == (request.id, request.id)
    assert (await chat.audit(request))["continued_by"] == [child.id]
    assert len(chat.project.threads) == 1
    assert "Do the second half." in chat.prompts[1]


async def test_continue_and_the_planner_never_both_win(chat):
    request, gate = await chat.begin("Do both halves.", then=REPORT)
    planner = chat.gate_source(request)
    gate.set()
    await until(lambda: planner.hits)
    child = await chat.ask("/continue", Say("All done."))
    await chat.reaches(child, "done")
    planner.gate.set()
    await chat.reaches(await chat.ask("Anything else?", Say("No.")), "done")

    assert len(chat.prompts) == 3
    assert len((await chat.audit(request))["turns"]) == 1


async def test_continue_asks_which_when_several_are_held(chat):
    for text in ("Task one.", "Task two."):
        await chat.held(await chat.ask(text, report("More.", blocked_on="A word."), Say("Stuck.")), "blocked")
    await chat.hears(await chat.say("/continue"), "1. Task one.\n2. Task two.")
    await chat.hears(await chat.say("/continue 3"), "Which one?")
    await chat.reaches(await chat.ask("/continue 2", Say("Done.")), "done")
    assert "Task two." in chat.prompts[-1]


async def test_a_continue_that_fails_hands_the_work_back(chat):
    request = await chat.ask("Do both halves.", *FAILING)
    await chat.held(request, "effect_failed")
    await chat.reaches(await chat.ask("/continue", Fail(401)), "failed")
    await chat.reaches(await chat.ask("/continue", Say("All done.")), "done")
    assert "Do the second half." in chat.prompts[-1]


async def test_a_recall_cancels_a_queued_request_even_if_it_arrives_first(chat):
    _, gate = await chat.begin("One.", then=[Say("Done.")])
    queued, overtaken = await chat.say("Delete the data."), await chat.say("Delete more.", notify=False)
    await chat.receipt(queued)
    await chat.lark.recall(queued.id)
    await chat.lark.recall(overtaken.id)
    await chat.lark.redeliver(overtaken.id)
    await chat.reaches(queued, "stopped")
    gate.set()
    await chat.reaches(await chat.ask("Two.", Say("Done.")), "done")
    assert chat.prompts == ["One.", "Two."]


async def test_only_the_owner_continues(world):
    chat = world.chat(group=True)
    chat.grant_to(chat.user, "ou_colleague")
    await chat.held(await chat.ask("Go.", *FAILING), "effect_failed")
    await chat.hears(await chat.say("/continue", sender="ou_colleague"), "no unfinished task to continue")
    assert len(chat.prompts) == 1


async def test_new_closes_held_work_stops_the_rest_and_starts_another_thread(chat):
    request = await chat.ask("Do both halves.", *FAILING)
    await chat.held(request, "effect_failed")
    running, _ = await chat.begin("Something long.", then=[Say("Never said.")])
    new = await chat.say("/new")
    fresh = await chat.ask("Hello.", Say("Hello."))
    await chat.reaches(fresh, "done")

    await chat.hears(new, "Stopped:\n• Something long.")
    await chat.hears(request, "moved to another session")
    assert (await chat.audit(request))["decisions"][-1]["reason"] == "session_changed"
    assert (await chat.audit(running))["state"] == "stopped"
    assert len(chat.project.threads) == 2
    assert "Do both halves." not in str(chat.model_calls[-1].body)


async def test_status_answers_while_a_turn_runs(chat):
    await chat.hears(await chat.say("/status"), "No task is running, queued")
    await chat.held(await chat.ask("Held one.", *FAILING), "effect_failed")
    _, gate = await chat.begin("Running one.", then=[Say("Done.")])
    last = await chat.ask("Queued one.", Say("Done."))
    status = await chat.hears(await chat.say("/status"), chat.project.name)

    assert status.text.splitlines()[1:] == [
        "• “Held one.”: unfinished. A command or an edit failed. (3,150 tokens)",
        "• “Running one.”: running",
        "• “Queued one.”: queued",
        "Your tokens so far: 3,000 in (1,200 cached), 150 out",
    ]
    gate.set()
    await chat.reaches(last, "done")


@pytest.mark.parametrize("typed", ["/help", " /HELP ", "／help", "/帮助"])
async def test_help_is_given_and_nothing_runs(chat, typed):
    await chat.hears(await chat.say(typed), "/continue: ")
    assert chat.model_calls == []


async def test_the_bot_speaks_chinese_when_told_to(world, chat):
    world.settings["language"] = "zh"
    world.service.save()
    request = await chat.ask("做两件事。", *FAILING)
    await chat.hears(request, "未完成，需要你处理")
