"""The progress card shows what Codex is doing."""

from dataclasses import replace

from bot.demo.lark.message import card_buttons
from bot.demo.model import Wait, patch, run
from tests.journeys.steps import DONE, plan
from tests.journeys.world import until


async def test_a_long_turn_gets_one_progress_card_whose_button_stops_it(world, either):
    world.configure_chat(progress_seconds=1)
    request = await either.ask("Go.", run("sleep 600", yield_time_ms=30_000))
    card = await either.hears(request, "Running: sleep 600")
    await until(lambda: len(card.versions) >= 2)
    assert card.text.startswith("Working, ")
    assert "Only the person" in await either.click(card, "Stop", sender="ou_other")
    assert "Stopping" in await either.click(card, "Stop")
    await either.hears(card, "Stopped:")
    await either.hears(request, "Interrupted")
    assert (either.replies(request), card_buttons(card.content)) == ([card], {})
    assert "out of date" in await either.click(card, "Stop", version=0)


async def test_the_card_and_status_show_how_far_the_turn_is_and_the_card_ends_with_the_files(world, either):
    """The user's Codex config says nothing of the plan tool."""
    world.configure_chat(progress_seconds=1)
    request = await either.ask(
        "Go.",
        replace(plan(Read="in_progress", Fix="pending", Test="pending"), remark="I will read first."),
        run("echo 'a note' > notes.txt"),
        replace(patch("*** Add File: fix.py\n+fixed = True"), remark="The cause is in the parser."),
        plan(Read="completed", Fix="in_progress", Test="pending"),
        pause := Wait(),
        plan(Read="completed", Fix="completed", Test="completed"),
        DONE,
    )
    card = await either.hears(request, "▶️ Fix")
    shown = [
        *("Plan: 1 of 3 done", "✅ Read", "▶️ Fix", "⬜ Test", "💬 The cause is in the parser."),
        *("• Ran: echo 'a note' > notes.txt", "• Edited: fix.py"),
    ]
    assert card.text.splitlines()[1:8] == shown
    status = await either.hears(await either.say("/状态"), "running")
    assert [line.strip() for line in status.text.splitlines()[2:9]] == shown
    pause.gate.set()
    await either.hears(request, "Work ended")
    ending = ["Plan: 3 of 3 done", "✅ Read", "✅ Fix", "✅ Test", "Files changed:", "• notes.txt", "• fix.py"]
    assert card.text.splitlines()[2:] == ending
    await either.reaches(request, "done")
