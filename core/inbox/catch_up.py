"""These transactions keep track of the times in which a chat's messages may have been missed."""

import time

from core.continuation import actions as work_actions
from storage.db.database import Topic, Tx
from storage.queries import sessions
from storage.tables import CatchUpRange

ACTIVE_DAYS = 14
"""Every chat costs an API call after every restart, so those that have long been quiet are left out."""
OVERLAP_SECONDS = 300
"""A range starts this much early, to cover the lag in noting the last contact and the difference to Lark's clock."""


def open_all(tx: Tx, last_heard: float) -> None:
    since = last_heard - OVERLAP_SECONDS
    for chat_id, topic, in_group in sessions.places_active_since(tx, since - ACTIVE_DAYS * 86400):
        for place in {topic, ""}:
            open_one(tx, chat_id, place, in_group, since)


def open_one(tx: Tx, chat_id: str, topic: str, in_group: bool, since: float) -> None:
    missed = tx.get(CatchUpRange, (chat_id, topic)) or tx.insert(
        CatchUpRange(chat_id=chat_id, topic=topic, in_group=in_group, since=since)
    )
    missed.since, missed.until, missed.attempts, missed.due_at = min(missed.since, since), time.time(), 0, 0
    tx.wake(Topic.GAPS)


def settle(tx: Tx, seen: CatchUpRange, done: bool, again_at: float | None = None) -> None:
    """Store the result of reading a range. Without `done` or `again_at`, it waits for the next restart or reconnect."""
    missed = tx.get(CatchUpRange, (seen.chat_id, seen.topic))
    if not missed or missed.until != seen.until:  # The range has been widened since it was read.
        return
    if done:
        tx.delete(missed)
    else:
        missed.attempts, missed.due_at = missed.attempts + 1, again_at
    work_actions.replan_chat(tx, seen.chat_id)
    tx.wake(Topic.TURNS)
