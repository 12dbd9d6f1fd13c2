"""What a click must do to its card, whichever transport brings it."""

from bot.demo.lark.message import card_buttons
from bot.demo.model import Say, escalated
from tests.waiting import until


async def check_a_slow_click(chat):
    """The response is slower to reach Lark than any update of the card, which Lark then undoes."""
    chat.lark.quirks.click_response_seconds = 0.6
    request = await chat.ask("Go.", escalated("true"), Say("Done."))
    card = await chat.hears(request, "Run this command?")
    await chat.click(card, "Allow")
    shown_at_once = card.content
    assert not card_buttons(shown_at_once) and "Allowed" in card.text
    await chat.reaches(request, "done")
    await all_is_read_back(chat)
    assert card.content == shown_at_once
    assert (await chat.audit(request))["notices"][-1]["verdict"] == "exact"


async def all_is_read_back(chat):
    owed = "SELECT 1 FROM notices LEFT JOIN replies ON notice_id = notices.id WHERE chat_id = ? AND "
    await until(lambda: not chat.world.rows(owed + "coalesce(notices.due_at, replies.due_at) IS NOT NULL", chat.id))
