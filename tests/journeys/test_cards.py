"""The progress card shows what Codex is doing."""

from bot.demo.lark.message import card_buttons
from bot.demo.model import run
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
    await either.hears(request, "Turn interrupted")
    assert (either.replies(request), card_buttons(card.content)) == ([card], {})
    assert "no longer" in await either.click(card, "Stop", version=0)
