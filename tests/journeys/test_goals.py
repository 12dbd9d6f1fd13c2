"""A goal's limits and its check rest on Codex's own token counts, traces and sandbox."""

import pytest

from bot.demo.lark.message import card_buttons
from bot.demo.model import USAGE, run
from tests.journeys.steps import DONE, REPORT
from tests.waiting import until

STEP = run("echo step >> effects")


@pytest.mark.parametrize("ending", ["budget_spent", "no_progress"])
async def test_a_goal_ends_at_its_token_budget_or_after_two_turns_that_changed_nothing(world, either, ending):
    calls_in_a_turn = 3
    if ending == "budget_spent":
        world.configure(goal_tokens=calls_in_a_turn * USAGE["total_tokens"] + 1)
    for _ in range(3):
        either.expect(STEP if ending == "budget_spent" else run("git status"), *REPORT)
    request = await either.say("/goal Finish it.")
    card = await either.hears(request, "Unfinished: needs you")
    await either.held(request, ending)

    assert {"budget_spent": "used its token budget", "no_progress": "two rounds changed nothing"}[ending] in card.text
    assert f"rounds used: 1 of 10. Tokens: {len(either.model_calls) * USAGE['total_tokens']:,}." in card.text
    assert (len(either.prompts), [it.id for it in card.mentions]) == (2, [either.user])


async def test_a_hold_becomes_a_goal_that_goes_on_until_the_projects_check_passes(either):
    either.set(check="touch ../outside; cat fixed")
    either.expect(STEP, *REPORT)
    request = await either.ask("Go.", STEP, *REPORT)
    hold = await either.hears(request, "up to 10 more rounds")
    either.expect(STEP, *REPORT)
    either.expect(STEP, DONE)
    either.expect(run("touch fixed"), DONE)
    await either.click(hold, "Continue as a goal")

    summary = await either.hears(request, "The goal is done")
    for words in ("used: 2 of 10", "check passed", "• effects", "• fixed"):
        assert words in summary.text
    assert (either.read("effects"), either.read("../outside"), len(either.prompts)) == ("step\n" * 4, None, 5)
    assert "cat: fixed: No such file" in either.prompts[-1]
    await until(lambda: not any(card_buttons(it.content) for it in either.replies(request) if "Goal" in it.text))


async def test_a_goals_card_shows_its_round_and_stops_it_or_its_check(world):
    chat = world.chat(check="sleep 600")
    chat.expect(STEP, *REPORT)
    for task, steps, words in (
        ("One.", [run("sleep 600", yield_time_ms=30_000)], "Goal: round 1 of 10"),
        ("Two.", [DONE], "running the project's check"),
    ):
        request = await chat.ask(f"/goal {task}", *steps)
        card = await chat.hears(request, words)
        await until(lambda: chat.running("sleep"))
        await chat.click(card, "Stop")
        await chat.hears(request, "The goal was stopped")
        assert not chat.running("sleep")
