"""/plan and /review: a read-only turn, its card, and the one request that the card can become."""

import pytest

from bot.demo.lark.message import card_buttons
from bot.demo.model import Fail, Say, run
from tests.journeys.chat import git
from tests.journeys.proposals import FINDING, PLAN, REVIEW, REVIEWED, plan, typed
from tests.journeys.steps import DONE
from tests.waiting import until


class Child:
    def __init__(self, parent, how):
        self.id = f"{parent.id}+{how}"


async def review(chat, command="/review", result=REVIEW):
    chat.expect(run("touch by-review"), REVIEWED)
    chat.expect(typed(result))
    request = await chat.say(command)
    return request, await chat.hears(request, "Review: ")


@pytest.mark.parametrize(
    ("conversion", "why"),
    [
        (Say("Sure! Here are the steps."), "in the wrong form"),
        (typed(PLAN | {"steps": "Add the file."}), "in the wrong form"),
        (typed(PLAN | {"steps": ["x" * 500] * 30}), "too long"),
        (Fail(400, {"message": "No."}), "returned an error"),
    ],
)
async def test_without_a_valid_conversion_the_prose_comes_with_a_note(chat, conversion, why):
    request = await plan(chat, conversion)
    await chat.hears(request, why)
    await chat.reaches(request, "done")
    assert [reply.msg_type for reply in chat.replies(request)] == ["post", "post"]
    assert "1. Add the file." in chat.answers(request)[0]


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
    assert "have changed" not in card.text


async def test_a_review_says_when_the_workspace_has_changed_since(chat):
    (chat.path / "app.py").write_text("1 / 0\n")
    _, by_a_turn = await review(chat)
    await chat.reaches(await chat.ask("Edit.", run("echo 2 / 0 > app.py"), DONE), "done")
    await until(lambda: "have changed since" in by_a_turn.text)

    request, by_hand = await review(chat)
    (chat.path / "app.py").write_text("33 / 0\n")
    await chat.click(by_hand, "Fix")
    await chat.hears(by_hand, "nothing was started")
    await until(lambda: "have changed since" in by_hand.text)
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
        "/review two words": "what follows /review,",
        "/plan": "what follows /plan,",
    }.items():
        await chat.hears(await chat.say(command), words)
    assert chat.model_calls == []
    git(chat.path, "commit", "--allow-empty", "--message", "More")
    _, card = await review(chat, "/review Base", {"verdict": "approve", "findings": []})
    assert (card.text, f"git diff {base}" in chat.prompts[0]) == ("Review: approved\nNo problems found.", True)
