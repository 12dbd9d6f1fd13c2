"""What the progress card, a goal's card and /status show of a turn, and how often."""

from dataclasses import replace
from itertools import pairwise

from bot.demo.model import run
from bot.render import recap
from bot.words import Words
from core.agents.types import Activity
from core.turns.progress import MAX_EARLY_UPDATES, Pace
from storage.values import PlanStep, Recap, Step
from tests.journeys.steps import DONE, plan
from tests.waiting import until

STEPS = (replace(plan(Read="completed", Fix="in_progress"), remark="Found it."), run("touch made"))
FINISH = (plan(Read="completed", Fix="completed"), DONE)
SHOWN = "Plan: 1 of 2 done\n✅ Read\n▶️ Fix\n💬 Found it.\n• Ran: touch made\nThinking"


async def status_once_stored(chat):
    await until(lambda: chat.world.rows("SELECT 1 FROM turn_progress WHERE shown LIKE '%touch made%'"))
    return (await chat.hears(await chat.say("/status"), "Project")).text.replace("\n    ", "\n")


async def test_status_shows_a_turn_that_has_no_card_and_nothing_of_it_is_kept_or_shown_for_the_next(world, chat):
    request, gate = await chat.begin("One.", *STEPS, then=FINISH)
    assert SHOWN in await status_once_stored(chat)
    gate.set()
    await chat.reaches(request, "done")
    assert world.rows("SELECT 1 FROM turn_progress WHERE turn_id = ?", request.id) == []
    assert chat.answers(request) == [reply.text for reply in chat.replies(request)] == ["Done."]
    request, gate = await chat.begin("Two.", STEPS[1], then=[DONE])
    assert "Plan" not in await status_once_stored(chat)
    gate.set()
    await chat.reaches(request, "done")


async def test_a_goals_card_shows_the_same(world, chat):
    world.configure_chat(progress_seconds=1)
    request, gate = await chat.begin("/goal Go.", *STEPS, then=FINISH)
    assert (await chat.hears(request, SHOWN)).text.startswith("Goal: started")
    gate.set()
    await chat.reaches(request, "done")


def updates(plan_at):
    pace = Pace()
    return [second for second in range(3600) if pace.take_update(second, plan_at(second), 15)]


def test_a_change_of_plan_is_shown_soon_and_the_updates_of_an_hour_are_bounded():
    assert len(steady := updates(lambda _: ())) == 22 and 2000 not in steady
    assert 2000 in updates(lambda second: (PlanStep("Fix", "done"),) * (second >= 2000))
    restless = updates(lambda second: (PlanStep(str(second), "active"),))
    assert len(restless) <= len(steady) + MAX_EARLY_UPDATES
    assert min(later - earlier for earlier, later in pairwise(restless)) == 15


def test_a_long_plan_is_shown_around_its_first_open_step():
    steps = tuple(PlanStep(f"s{place}", "done" if place < 20 else "pending") for place in range(40))
    lines = recap.paragraphs(None, Recap(steps), Words.of("en"))[0].splitlines()
    assert lines[:5] == ["Plan: 20 of 40 done", "…", "✅ s18", "✅ s19", "⬜ s20"]
    assert lines[-2:] == ["⬜ s27", "… and 12 more"]


def test_whatever_the_agent_says_the_card_stays_small():
    activity, flood = Activity(), "长" * 100_000
    activity.note_plan(PlanStep(flood, "pending") for _ in range(10_000))
    activity.note_remark(flood)
    for number in range(100):
        activity.note_step(Step("command", f"{number}{flood}"))
    assert [step.text[:2] for step in activity.recap.steps] == ["96", "97", "98", "99"]
    assert len("".join(recap.paragraphs(activity.step, activity.recap, Words.of("en"))).encode()) < 8000
