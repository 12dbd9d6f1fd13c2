"""These transactions consume an inbox entry, together with its effect."""

import time
from collections.abc import Callable
from typing import Any

from core.continuation import actions as work_actions
from storage.audit import journal
from storage.db.database import Tx
from storage.queries import inbox
from storage.states import ClickResult, EntryKind
from storage.tables import InboxEntry


def consume_early(
    tx: Tx, entry_id: int, effect: Callable[[Tx], ClickResult | None] | None, covers: Callable[[InboxEntry, Any], bool]
) -> None:
    """Consume a stop out of turn. Earlier entries that it `covers` are marked, so that they start nothing unasked."""
    stop = tx.get_one(InboxEntry, entry_id)
    if stop.consumed_at is None and stop.kind is not EntryKind.RECALL:
        for entry in inbox.unread_before(tx, stop):
            entry.offered = entry.offered or covers(entry, journal.content(tx, entry.content_id))
    consume(tx, entry_id, effect)


def consume(tx: Tx, entry_id: int, effect: Callable[[Tx], ClickResult | None] | None) -> None:
    """Mark an entry as read and apply its effect. Both happen once, or neither does."""
    entry = tx.get_one(InboxEntry, entry_id)
    if entry.consumed_at is not None:
        return
    entry.consumed_at, entry.offered = time.time(), False
    if effect:
        entry.response = effect(tx)
    work_actions.replan_chat(tx, entry.chat_id)
