"""A hold rings the phone and says what a person needs, and no card or turn outlives the truth."""

import pytest

from bot.demo.lark import Fault
from bot.demo.lark.message import card_buttons
from bot.demo.model import Say, Tool, run
from tests.journeys import waits
from tests.journeys.steps import BLOCKED, DONE, REPORT, SERVER, plan
from tests.support.clock import clock
from tests.waiting import until


async def test_a_hold_for_a_person_is_a_new_message_with_the_facts(world, chat):
    world.configure(delay_seconds=3600)
    request = await chat.ask("Go.", run("touch dev.db; seq 30; exit 3"), *REPORT)
    old = await chat.hears(request, "Not finished yet")
    await chat.click(old, "Continue now")
    new = await chat.hears(request, "Unfinished: needs you")
    assert (new is not old, len(new.versions), [it.id for it in new.mentions]) == (True, 1, [chat.user])
    assert ("See the newer card" in old.text, card_buttons(old.content)) == (True, {})
    for words in ("seq 30; exit 3", "Exit code: 3", "output:\n21\n", "\n30\n", "• dev.db", "looks at what is done"):
        assert words in new.text


@pytest.mark.parametrize(
    ("keys", "words"), [({"failed_commands": "strict"}, "nothing is half done"), ({"network": True}, "the network")]
)
async def test_a_failure_that_changed_nothing_is_not_called_half_done(world, keys, words):
    chat = world.chat(**keys)
    card = await chat.hears(await chat.ask("Go.", run("exit 3"), *REPORT), words)
    assert "may be half done" not in card.text


async def test_a_failure_during_a_restart_has_no_trace_and_holds(own_world):
    await own_world.service.start()
    chat = own_world.chat()
    request, gate = await chat.begin("Go.", run("exit 3"), then=REPORT)
    await own_world.restart()
    gate.set()
    await chat.hears(request, "could not tell what it changed")


async def test_the_card_names_an_earlier_server_when_the_delay_is_over(world, chat):
    world.configure(delay_seconds=10, quiet_seconds=10**6)
    await chat.reaches(await chat.ask("Serve.", SERVER, DONE), "done")
    request = await chat.ask("Go.", *REPORT)
    await chat.hears(request, "```\nsleep 600")
    chat.expect(DONE)
    await chat.hears(await chat.say("/keep"), "stays running")
    await chat.reaches(request, "done")
    await chat.hears(await chat.say("/ps"), "kept running")
    await chat.hears(await chat.say("/kill"), "Ended")


async def test_only_its_owner_can_keep_a_command_and_a_stop_spares_it(world):
    chat = world.chat(group=True)
    chat.grant_to(chat.user, "ou_other")
    request = await chat.ask("Go.", SERVER, *BLOCKED)
    await chat.held(request, "blocked")
    await chat.hears(await chat.say("/keep", sender="ou_other"), "Only the person")
    await chat.hears(await chat.say("/keep 999999"), "Send /keep with its number")
    await chat.hears(await chat.say("/keep"), "stays running")
    await chat.hears(await chat.say("/stop"), "still running here: 1.")
    assert chat.running("sleep")
    await chat.hears(await chat.say("/kill"), "Ended")


@pytest.mark.parametrize(("sender", "release"), [(None, "closed"), ("ou_other", "person")])
async def test_a_card_closes_when_its_owner_has_the_work_finished(world, sender, release):
    chat = world.chat(group=True)
    chat.grant_to(chat.user, "ou_other")
    request = await chat.ask("Go.", *BLOCKED)
    card = await chat.hears(request, "Unfinished: needs you")
    await chat.ask("Skip that.", Tool("withdraw_work", {"request_id": request.id}), DONE, sender=sender or chat.user)
    await until(lambda: "is done, has changed or is no longer needed" in card.text)
    await chat.held(request, "withdrawn", release)
    assert bool(card_buttons(card.content)) == (release == "person")


async def test_a_card_closes_when_its_work_is_asked_for_again(chat):
    card = await chat.hears(await chat.ask("Go.", *BLOCKED), "Unfinished: needs you")
    await chat.reaches(await chat.ask("go.", DONE), "done")
    await until(lambda: "was sent again" in card.text and not card_buttons(card.content))


async def test_open_steps_are_continued_only_by_the_button(chat):
    request = await chat.ask("Go.", plan(Code="completed", Docs="pending"), DONE)
    card = await chat.hears(request, "steps of its plan still open")
    await clock.advance(600)
    assert len(chat.prompts) == 1
    chat.expect(Say("The docs are done."))
    await chat.click(card, "Continue")
    await chat.hears(request, "The docs are done.")
    assert '"remaining": "Docs"' in chat.prompts[1]


@pytest.mark.parametrize("waiting", waits.ALL)
async def test_no_turn_starts_on_an_edited_message(chat, waiting):
    request, go = await waiting(chat)
    turns = len(chat.prompts)
    chat.lark.edit(request.id, "Do NOT touch the changelog.")
    await go()
    await chat.hears(request, "So nothing was started")
    assert len(chat.prompts) == turns
    await chat.reaches(await chat.ask("Next.", DONE), "done")


async def test_a_queued_request_waits_while_its_source_cannot_be_read(world, chat):
    request, go = await waits.queued(chat)
    fault = chat.lark.inject(Fault("get", message_id=request.id, status=502, times=10**6))
    await go()
    await until(lambda: fault.hits > 5)
    assert len(chat.prompts) == 1
    chat.expect(DONE)
    chat.lark.faults.remove(fault)
    await chat.reaches(request, "done")

    world.configure(patience_seconds=5)
    request, go = await waits.queued(chat)
    chat.lark.inject(Fault("get", message_id=request.id, status=502, times=10**6))
    await go()
    await chat.hears(request, "check whether it was edited")


async def test_recalling_a_running_request_stops_it(chat):
    request, _ = await chat.begin("Go.", SERVER)
    await chat.lark.recall(request.id)
    await chat.reaches(request, "stopped")
    assert not chat.running("sleep")


async def test_stop_leaves_held_work_alone_while_something_runs(chat):
    card = await chat.hears(held := await chat.ask("Go.", *BLOCKED), "Unfinished: needs you")
    build, _ = await chat.begin("Build.")
    await chat.hears(await chat.say("/stop"), "unfinished task here is still waiting")
    await chat.reaches(build, "stopped")
    assert ((await chat.audit(held))["state"], "Continue" in card_buttons(card.content)) == ("held", True)
    await chat.say("/stop")
    await chat.reaches(held, "stopped")
