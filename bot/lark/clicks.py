"""This module makes the result of a click show at once, and stay.

When the response to a click arrives, Lark shows the card in it, or else the card from before the click. That undoes any
update which came in between. So the response carries the current card, an update waits until the response has left,
and it is made once more when Lark no longer waits for that response. The instance that responds need not be the one
that updates, so the times are taken from the inbox.
"""

import asyncio
import math
import time

import structlog

from bot.lark.events import ClickEvent, is_person
from bot.render import render
from bot.words import Words
from storage.db.database import Database, Tx
from storage.queries import inbox, notices
from storage.tables import InboxEntry, Notice, Reply

log = structlog.get_logger()

DEADLINE_SECONDS = 3  # Lark waits this long for the response, and never sends a click again.
RESULT_SECONDS = 1.5
"""The response waits this long for the click's result."""
CARD_SECONDS = 0.5
TRAVEL_SECONDS = 0.25
"""A response usually reaches Lark within this time of its result."""


async def card_for_response(db: Database, click: ClickEvent, say: Words) -> dict[str, object]:
    """Return the part of a response that shows the clicked card as it is now. It is empty if that is not to be had."""
    try:
        async with asyncio.timeout(CARD_SECONDS):
            current = await db.read(
                notices.current_on, click.context.open_message_id, click.context.open_chat_id, click.operator.open_id
            )
            parts = await asyncio.to_thread(render, *current, say) if current else []
    except Exception as error:  # The click has counted, and the card's update follows anyway.
        log.warning("card_not_in_response", message=click.context.open_message_id, error=error)
        return {}
    return {"card": {"type": "raw", "data": parts[-1].content}} if parts and parts[-1].msg_type == "interactive" else {}


async def wait_for_responses(db: Database, chat_id: str, message_id: str) -> None:
    """Wait until the response to each click on this card has most likely arrived."""
    give_up_at = time.time() + DEADLINE_SECONDS
    while clicks := await db.read(_on_card, chat_id, message_id, time.time() - DEADLINE_SECONDS):
        result_at = max(min(it.consumed_at or math.inf, it.received_at + RESULT_SECONDS) for it in clicks)
        if (left := min(result_at + TRAVEL_SECONDS, give_up_at) - time.time()) <= 0:
            return
        await asyncio.sleep(min(left, TRAVEL_SECONDS))


def safe_from(tx: Tx, notice: Notice, update: Reply) -> float | None:
    """Return the time from which no response can undo this update, or None if no click came near it."""
    clicks = _on_card(tx, notice.chat_id, update.message_id, notice.at - DEADLINE_SECONDS)
    # The response to a later click has this update in it.
    earlier = (it.received_at for it in clicks if it.received_at <= (update.trying_since or math.inf))
    return max((at + DEADLINE_SECONDS for at in earlier), default=None)


def _on_card(tx: Tx, chat_id: str, message_id: str | None, since: float) -> list[InboxEntry]:
    recent = inbox.recent_clicks(tx, None if is_person(chat_id) else chat_id, since)
    return [entry for entry, click in recent if click and click["context"]["open_message_id"] == message_id]
