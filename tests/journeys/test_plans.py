"""/plan and /review: a read-only turn, its card, and the one request that the card can become."""

import json

import pytest

from bot.demo.lark.message import card_buttons
from bot.demo.model import Fail, Say, Tool, ask, question, report, run
from tests.journeys.chat import git
from tests.journeys.proposals import FINDING, PLAN, PLANNED, REVIEW, REVIEWED, plan, typed
from tests.journeys.steps import DONE
from tests.journeys.world import until


class Child:
    def __init__(self, parent, how):
        self.id = f"{parent.id}+{how}"


def mode_of(call):
    """The newest word on it that the model was given."""
    return json.dumps(call.body["input"]).rpartition("<collaboration_mode>")[2][:60]


async def review(chat, command="/review", result=REVIEW):
    chat.expect(run("touch by-review"), REVIEWED)
    chat.expect(typed(result))
    request = await chat.say(command)
    return request, await chat.hears(request, "Review: ")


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
    assert "no longer waiting" in await chat.click(card, "Run", version=0)
    ran = await chat.reaches(Child(request, "run"), "done")
    assert (chat.read("effects"), ran["owner"], len(ran["turns"])) == ("first\nsecond\n", chat.user, 2)
    assert "A clash of names." in chat.prompts[2]
    assert "Plan Mode" not in mode_of(chat.model_calls[-1])
    assert "Restate your last answer" not in json.dumps(chat.model_calls[-1].body)
    assert ("You had this plan run" in card.text, card_buttons(card.content)) == (True, {})


@pytest.mark.parametrize(
    ("conversion", "why"),
    [
        (Say("Sure! Here are the steps."), "not in the form"),
        (typed(PLAN | {"steps": "Add the file."}), "not in the form"),
        (typed(PLAN | {"steps": ["x" * 500] * 30}), "too long"),
        (Fail(400, {"message": "No."}), "returned an error"),
    ],
)
async def test_without_a_valid_conversion_the_prose_comes_with_a_note(regular, conversion, why):
    request = await plan(regular, conversion)
    await regular.hears(request, why)
    await regular.reaches(request, "done")
    assert [reply.msg_type for reply in regular.replies(request)] == ["post", "post"]
    assert "1. Add the file." in regular.answers(request)[0]


async def test_a_conversion_can_neither_act_nor_report_work(chat):
    request = await plan(chat, run("touch converted"), report("Go on."), typed(PLAN | {"steps": []}))
    card = await chat.hears(request, "no plan to run yet")
    story = await chat.reaches(request, "done")
    assert (chat.read("converted"), story["decisions"], card_buttons(card.content)) == (None, [], {})


async def test_a_plan_and_a_fork_are_no_foreign_input_and_keep_a_terminal(world, chat):
    world.configure(delay_seconds=3000)
    first = await chat.ask("Go.", run("sleep 600", yield_time_ms=100), report("The rest."), Say("Half done."))
    pending = await chat.hears(first, "Work remains")
    chat.expect(Tool("withdraw_work", {"request_id": first.id}), PLANNED)
    chat.expect(typed(PLAN))
    await chat.reaches(await chat.say("/plan The rest."), "done")
    await chat.reaches(await chat.say("/fork"), "done")
    assert len(chat.running("sleep")) == 1
    await chat.hears(await chat.say("/kill"), "Ended")
    chat.expect(run("touch continued"), DONE)
    await chat.click(pending, "Now")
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


async def test_a_run_that_fails_before_it_has_a_turn_can_be_pressed_again(chat):
    request = await plan(chat)
    card = await chat.hears(request, "A clash of names.")
    chat.path.rename(away := chat.path.with_suffix(".away"))
    await chat.click(card, "Run")
    await chat.reaches(Child(request, "run"), "failed")
    away.rename(chat.path)
    await until(lambda: len(card.versions) > 1 and card_buttons(card.content))
    chat.expect(DONE)
    await chat.click(card, "Run")
    await chat.reaches(Child(request, "run2"), "done")


async def test_fix_makes_a_reviews_findings_a_request(chat):
    (chat.path / "app.py").write_text("1 / 0\n")
    request, card = await review(chat)
    assert card.text.startswith("Review: changes requested\nHigh · app.py:1\nIt divides by zero.")
    assert (chat.read("by-review"), "not committed" in chat.prompts[0]) == (None, True)
    chat.expect(run("echo 1 > app.py"), DONE)
    await chat.click(card, "Fix")
    await chat.reaches(Child(request, "fix"), "done")
    assert (chat.read("app.py"), FINDING["problem"] in chat.prompts[-1]) == ("1\n", True)
    assert "has changed" not in card.text


async def test_a_review_says_when_the_workspace_has_changed_since(chat):
    (chat.path / "app.py").write_text("1 / 0\n")
    _, by_a_turn = await review(chat)
    await chat.reaches(await chat.ask("Edit.", run("echo 2 / 0 > app.py"), DONE), "done")
    await until(lambda: "has changed since" in by_a_turn.text)

    request, by_hand = await review(chat)
    (chat.path / "app.py").write_text("33 / 0\n")
    await chat.click(by_hand, "Fix")
    await chat.hears(by_hand, "nothing was started")
    await until(lambda: "has changed since" in by_hand.text)
    assert await chat.audit(Child(request, "fix")) is None
    chat.expect(DONE)
    await chat.click(by_hand, "Fix anyway")
    await chat.reaches(Child(request, "fix"), "done")


async def test_a_branch_is_reviewed_against_its_base(chat):
    base = git(chat.path, "rev-parse", "HEAD")
    git(chat.path, "branch", "Base")
    for command, words in {
        "/review": "no such changes",
        "/review Base": "no such changes",
        "/review nowhere": "not a branch",
        "/review --output=written": "not a branch",
        "/review two words": "not how /review goes",
        "/plan": "not how /plan goes",
    }.items():
        await chat.hears(await chat.say(command), words)
    assert chat.model_calls == []
    git(chat.path, "commit", "--allow-empty", "--message", "More")
    _, card = await review(chat, "/review Base", {"verdict": "approve", "findings": []})
    assert (card.text, f"git diff {base}" in chat.prompts[0]) == ("Review: approved\nNo findings.", True)
