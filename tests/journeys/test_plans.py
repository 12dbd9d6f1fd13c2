"""A plan is read-only in Codex, and so is its conversion."""

import json

from bot.demo.lark.message import card_buttons
from bot.demo.model import Say, Tool, ask, question, report, run
from tests.journeys.proposals import PLAN, PLANNED, plan, typed
from tests.journeys.steps import DONE


class Child:
    def __init__(self, parent, how):
        self.id = f"{parent.id}+{how}"


def mode_of(call):
    """The newest word on it that the model was given."""
    return json.dumps(call.body["input"]).rpartition("<collaboration_mode>")[2][:60]


async def test_a_plan_changes_nothing_and_runs_once_as_an_ordinary_request(either):
    chat = either
    chat.expect(run("touch by-plan"), ask(question("Which name?", "a", "b")), report("Not this."), PLANNED)
    chat.expect(typed(PLAN))
    request = await chat.say("/PLAN Add a file.")
    await chat.click(await chat.hears(request, "Which name?"), "a")
    card = await chat.hears(request, "A clash of names.")
    story = await chat.reaches(request, "done")
    assert chat.answers(request) == ["Here it is.\n\n1. Add the file.\n2. Test it."]
    assert "1. Add the file.\n2. Test it.\nAssumptions\n• It is new.\nRisks" in card.text
    assert (chat.read("by-plan"), chat.prompts[0], story["decisions"]) == (None, "Add a file.", [])
    assert "Plan Mode" in mode_of(chat.model_calls[0])

    assert "Only the person" in await chat.click(card, "Run", sender="ou_other")
    chat.expect(run("echo first >> effects"), report("The test."), Say("Half done."))
    chat.expect(run("echo second >> effects"), DONE)
    assert await chat.click(card, "Run") == "On it."
    assert "out of date" in await chat.click(card, "Run", version=0)
    ran = await chat.reaches(Child(request, "run"), "done")
    assert (chat.read("effects"), ran["owner"], len(ran["turns"])) == ("first\nsecond\n", chat.user, 2)
    assert "A clash of names." in chat.prompts[2]
    assert "Plan Mode" not in mode_of(chat.model_calls[-1])
    assert "Restate your last answer" not in json.dumps(chat.model_calls[-1].body)
    assert ("You asked to run this plan" in card.text, card_buttons(card.content)) == (True, {})


async def test_a_conversion_can_neither_act_nor_report_work(chat):
    request = await plan(chat, run("touch converted"), report("Go on."), typed(PLAN | {"steps": []}))
    card = await chat.hears(request, "no plan to run yet")
    story = await chat.reaches(request, "done")
    assert (chat.read("converted"), story["decisions"], card_buttons(card.content)) == (None, [], {})


async def test_a_plan_and_a_fork_are_no_foreign_input_and_keep_a_terminal(world, chat):
    world.configure(delay_seconds=3000)
    first = await chat.ask("Go.", run("sleep 600", yield_time_ms=100), report("The rest."), Say("Half done."))
    pending = await chat.hears(first, "Not finished yet")
    chat.expect(Tool("withdraw_work", {"request_id": first.id}), PLANNED)
    chat.expect(typed(PLAN))
    await chat.reaches(await chat.say("/plan The rest."), "done")
    await chat.reaches(await chat.say("/fork"), "done")
    assert len(chat.running("sleep")) == 1
    await chat.hears(await chat.say("/kill"), "Ended")
    chat.expect(run("touch continued"), DONE)
    await chat.click(pending, "Continue now")
    await chat.reaches(first, "done")
    assert chat.read("continued") == ""


async def test_a_paused_plan_is_resumed_read_only(chat):
    request, _ = await chat.begin("/plan Add a file.")
    await chat.hears(await chat.say("/pause"), "Paused")
    chat.expect(run("touch resumed"), PLANNED)
    chat.expect(typed(PLAN))
    await chat.say("/resume")
    await chat.hears(request, "A clash of names.")
    assert (chat.read("resumed"), "Plan Mode" in mode_of(chat.model_calls[-2])) == (None, True)
