"""Spans of time in which Carryon was not listening. Each is kept for a chat or topic until that has been read."""

import time

from sqlmodel import col, select

from storage.database import Topic, Tx
from storage.tables import Gap, Request, Session

ACTIVE_DAYS = 14
"""Every chat costs an API call after every restart, so those that have long been quiet are left out."""


def open_all(tx: Tx, since: float) -> None:
    active = select(Session.chat_id, Session.topic, Session.in_group).join(Request)
    active = active.where(col(Request.created_at) > since - ACTIVE_DAYS * 86400)
    for chat_id, topic, in_group in tx.exec(active.distinct()).all():
        for place in {topic, ""}:
            open_one(tx, chat_id, place, in_group, since)


def open_one(tx: Tx, chat_id: str, topic: str, in_group: bool, since: float) -> None:
    gap = tx.get(Gap, (chat_id, topic)) or tx.insert(Gap(chat_id=chat_id, topic=topic, in_group=in_group, since=since))
    gap.since, gap.until = min(gap.since, since), time.time()
    tx.wake(Topic.GAPS)


def agenda(tx: Tx) -> dict[str, float]:
    return dict.fromkeys(tx.exec(select(Gap.chat_id).distinct()), 0.0)


def first(tx: Tx, chat_id: str) -> Gap | None:
    return tx.exec(select(Gap).where(Gap.chat_id == chat_id).order_by(col(Gap.topic))).first()


def close(tx: Tx, seen: Gap) -> None:
    """Unless it has been widened since."""
    if (gap := tx.get(Gap, (seen.chat_id, seen.topic))) and gap.until == seen.until:
        tx.delete(gap)
