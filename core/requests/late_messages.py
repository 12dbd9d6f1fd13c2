"""A message may reach us late. Its sender may no longer want it, so it is offered with a button and is not run."""

from collections.abc import Callable
from typing import Any

from core.replies import notify
from storage import notice_types
from storage.audit import journal
from storage.db.database import Tx
from storage.queries import inbox, requests
from storage.states import ClickResult
from storage.tables import InboxEntry, Request
from storage.values import Origin


def came_after(request: Request, command: Origin) -> bool:
    """Return whether the request was sent after the command, which must then leave it alone.

    Lark may deliver a command minutes late. A request that a click made has our time, which cannot be compared.
    """
    return request.parent_id is None and request.sent_at > command.sent_at


def make(tx: Tx, origin: Origin, excerpt: str, age: float, restored: bool) -> None:
    tx.get_one(InboxEntry, origin.entry_id).offered = True
    _show(
        tx, origin, notice_types.Offer(origin.message_id, taken=False, excerpt=excerpt, seconds=age, restored=restored)
    )


def message(tx: Tx, message_id: str) -> tuple[InboxEntry, Any] | None:
    """Return the message's inbox entry and content, or None if it never came or has been erased."""
    entry = inbox.message(tx, message_id)
    kept = journal.content(tx, entry.content_id) if entry else None
    return None if not entry or kept is None else (entry, kept)


def take(tx: Tx, origin: Origin, sender: str, effect: Callable[[Tx], object]) -> ClickResult:
    """Act on an offered message as if it had just come."""
    entry = tx.get_one(InboxEntry, origin.entry_id)
    if sender != origin.sender:
        return ClickResult.OWNER_ONLY
    if not entry.offered or requests.recalled(tx, origin.message_id):
        return ClickResult.STALE
    entry.offered = False
    _show(tx, origin, notice_types.Offer(origin.message_id, taken=True))
    effect(tx)
    if request := tx.get(Request, requests.source_of(tx, origin.message_id)):
        request.queued_behind = True  # It may have been edited since it came.
    return ClickResult.DONE


def _show(tx: Tx, origin: Origin, offer: notice_types.Offer) -> None:
    notify.show(tx, origin, offer, card=f"offer/{origin.message_id}")
