"""These transactions keep each chat's mark, which is the time up to which no message can be missing.

Only a listing that was read to its end moves a mark. An open socket, a pong or an event proves nothing about the
events that did not come.
"""

import time

from core.continuation import actions as work_actions
from core.replies import notify
from storage.db.database import Topic, Tx
from storage.queries import catch_up_ranges, sessions
from storage.queries.catch_up_ranges import ROUTINE, Place
from storage.states import NoticeKind
from storage.tables import CatchUpRange

ACTIVE_DAYS = 14
"""Every chat costs an API call after every restart, so those that have long been quiet are left out."""
MAX_DAYS = 7
"""Older messages are not fetched."""
OVERLAP_SECONDS = 300
"""A mark is this much earlier than its listing, to cover the lag of Lark's index and the difference to its clock."""


def known_places(tx: Tx) -> dict[Place, bool]:
    """Return the places that are worth a call, each with whether it is in a group. A topic brings its chat along."""
    active = sessions.places_active_since(tx, catch_up_ranges.latest_request_at(tx) - ACTIVE_DAYS * 86400)
    return {(chat_id, place): in_group for chat_id, topic, in_group in active for place in (topic, "")}


def open_all(tx: Tx, listening_since: float) -> None:
    """Have every known place read from its mark. One without a mark has become known after `listening_since`."""
    places = known_places(tx)
    for row in catch_up_ranges.every(tx):
        unread = row.attempts or row.due_at is not None
        if unread and row.since > time.time() - MAX_DAYS * 86400:
            places[row.chat_id, row.topic] = row.in_group
        elif (row.chat_id, row.topic) not in places:
            tx.delete(row)
    for place, in_group in places.items():
        open_one(tx, *place, in_group, listening_since - OVERLAP_SECONDS)


def open_one(tx: Tx, chat_id: str, topic: str, in_group: bool, since: float, routine: bool = False) -> None:
    """Have a place read from its mark, or from `since` if it has none. No turn waits for a `routine` check."""
    row = tx.get(CatchUpRange, (chat_id, topic)) or tx.insert(
        CatchUpRange(chat_id=chat_id, topic=topic, in_group=in_group, since=since)
    )
    if not routine or row.due_at is None:
        row.until, row.attempts, row.due_at = time.time(), ROUTINE if routine else 0, 0
        tx.wake(Topic.GAPS)


def open_topics(tx: Tx, chat: CatchUpRange, topics: set[str]) -> None:
    """A chat's listing has only each topic's first message. A routine check adds only the topics that have no mark."""
    routine = catch_up_ranges.is_routine(chat)
    for topic in topics:
        if not routine or not tx.get(CatchUpRange, (chat.chat_id, topic)):
            open_one(tx, chat.chat_id, topic, chat.in_group, chat.since, routine)


def settle(tx: Tx, seen: CatchUpRange, done: bool, again_at: float | None = None, cut_short: bool = False) -> None:
    """Store the result of reading a range. Without `done` or `again_at`, it waits until it is next opened."""
    row = tx.get(CatchUpRange, (seen.chat_id, seen.topic))
    if not row or row.until != seen.until:  # The range has been widened since it was read.
        return
    if not catch_up_ranges.is_routine(row):
        work_actions.replan_chat(tx, seen.chat_id)
        tx.wake(Topic.TURNS)
    if cut_short:
        notify.answer(tx, notify.place(row.chat_id, row.topic), NoticeKind.TOO_MANY_MISSED)
    if done:
        row.since, row.attempts, row.due_at = max(row.since, row.until - OVERLAP_SECONDS), 0, None
    else:
        row.attempts, row.due_at = row.attempts + 1, again_at
