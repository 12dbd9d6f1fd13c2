"""These queries read reply parts, and the notices that wait to be rendered."""

import time
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy import bindparam
from sqlalchemy.orm import aliased
from sqlmodel import col, select

from storage.audit import journal
from storage.db.database import Tx
from storage.states import NoticeKind, ReplyStatus
from storage.tables import Notice, Reply

MAX_RENDERED_AT_ONCE = 200

PENDING = col(Reply.due_at).is_not(None)
UNSENT = PENDING & (col(Reply.status) != ReplyStatus.SENT)
_UNRENDERED = col(Notice.due_at).is_not(None)

_SOONEST_NOTICES = select(Notice.lane, sa.func.min(Notice.due_at)).where(_UNRENDERED).group_by(col(Notice.lane))
_DUE_NOTICES = (
    select(Notice)
    .where(Notice.lane == bindparam("lane"), _UNRENDERED, Notice.due_at <= bindparam("now"))
    .order_by(col(Notice.id))
    .limit(MAX_RENDERED_AT_ONCE)
)
_NEWER_ON_CARD = select(Notice.id).where(Notice.card == bindparam("card"), Notice.id > bindparam("notice"))
_SHOWING_CARD = (
    select(Reply)
    .join(Notice)
    .where(Notice.card == bindparam("card"), Notice.id != bindparam("notice"), col(Reply.message_id).is_not(None))
    .order_by(col(Reply.id).desc())
)
_ANSWER = select(Reply).join(Notice).where(Notice.turn_id == bindparam("turn"), Notice.kind == NoticeKind.ANSWER)


def _in_line(lane: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    """A lane's parts are sent in order, so none counts after its oldest unsent one. A readback blocks nothing."""
    part = aliased(Reply)
    unsent = select(part.id).where(part.lane == lane, col(part.due_at).is_not(None), part.status != ReplyStatus.SENT)
    oldest = unsent.order_by(col(part.id)).limit(1).correlate_except(part).scalar_subquery()
    return PENDING & (col(Reply.lane) == lane) & (col(Reply.id) <= sa.func.coalesce(oldest, _NO_LIMIT))


def _soonest_in_each_lane() -> sa.Executable:
    """This steps through the index from one lane to the next, so it costs the same however many parts are waiting."""
    first = select(col(Reply.lane)).where(PENDING).order_by(col(Reply.lane)).limit(1)
    lanes = sa.select(first.scalar_subquery().label("lane")).cte("lanes", recursive=True)
    following = first.where(col(Reply.lane) > lanes.c.lane).scalar_subquery()
    lanes = lanes.union_all(sa.select(following).where(lanes.c.lane.is_not(None)))
    soonest = select(sa.func.min(Reply.due_at)).where(_in_line(lanes.c.lane)).scalar_subquery()
    return sa.select(lanes.c.lane, soonest.label("due_at")).where(lanes.c.lane.is_not(None))


_NO_LIMIT = sa.literal(2**63 - 1, sa.BigInteger)
_SOONEST_PARTS = _soonest_in_each_lane()
_NEXT_DUE = select(Reply).where(_in_line(bindparam("lane")), Reply.due_at <= bindparam("now")).order_by(col(Reply.id))
_NEXT_TO_SEND = select(Reply).where(Reply.lane == bindparam("lane"), UNSENT).order_by(col(Reply.id))


@dataclass(frozen=True)
class Delivery:
    """This holds a reply part that is due, with all that is needed to send or check it."""

    reply: Reply
    notice: Notice
    content: Any
    replaces: Reply | None
    """This is the message that already shows the notice's card."""
    overtaken: bool
    """This is True if the card has a newer notice."""


def due_keys(tx: Tx) -> dict[str, float]:
    """Return the time at which each lane next has something to render, send or read back."""
    soonest: dict[str, Any] = dict(tx.all(_SOONEST_NOTICES))
    for lane, due_at in tx.all(_SOONEST_PARTS):
        soonest[lane] = min(due_at, soonest.get(lane, due_at))
    return soonest


def due(tx: Tx, lane: str) -> list[tuple[Notice, Any]] | Delivery | None:
    """Return the notices to render, or else the next part to send or read back."""
    unrendered = tx.all(_DUE_NOTICES, lane=lane, now=time.time())
    return [(notice, journal.content(tx, notice.content_id)) for notice in unrendered] or next_delivery(tx, lane)


def next_delivery(tx: Tx, lane: str) -> Delivery | None:
    if not (reply := tx.first(_NEXT_DUE, lane=lane, now=time.time())):
        return None
    notice, content = tx.get_one(Notice, reply.notice_id), journal.content(tx, reply.content_id)
    if not notice.card:
        return Delivery(reply, notice, content, replaces=None, overtaken=False)
    which = {"card": notice.card, "notice": notice.id}
    return Delivery(reply, notice, content, tx.first(_SHOWING_CARD, **which), tx.exists(_NEWER_ON_CARD, **which))


def as_sent(tx: Tx, message_id: str) -> Any:
    """Return what one of our own messages says, or None if the message is not ours."""
    ours = select(Reply.content_id).where(Reply.message_id == message_id).order_by(col(Reply.id).desc())
    content_id = tx.first(ours)
    return journal.content(tx, content_id) if content_id else None


def is_known(tx: Tx, message_id: str) -> bool:
    """Return whether this message is already on record as the result of some reply part."""
    return tx.exists(select(Reply.id).where(Reply.message_id == message_id))


def shown_at(tx: Tx, message_id: str) -> float | None:
    """Return when one of our own messages was created, by Lark's clock."""
    return tx.first(select(Reply.shown_at).where(Reply.message_id == message_id))


def of_answer(tx: Tx, turn_id: str | None) -> list[Reply]:
    return tx.all(_ANSWER, turn=turn_id)


def of_notice(tx: Tx, notice_id: int) -> list[Reply]:
    return tx.all(select(Reply).where(Reply.notice_id == notice_id))


def pending_on_card(tx: Tx, card: str) -> list[Reply]:
    return tx.all(select(Reply).join(Notice).where(Notice.card == card, PENDING))


def oldest_unsent(tx: Tx, lane: str) -> Reply | None:
    return tx.first(_NEXT_TO_SEND, lane=lane)


def postponed(tx: Tx) -> list[Reply]:
    """Return the parts that wait for another try after a failed send."""
    return tx.all(select(Reply).where(UNSENT, col(Reply.due_at) > time.time()))


def unsent_from_before(tx: Tx, lane: str, at: float) -> list[Reply]:
    """Return the lane's unsent parts whose notices were committed before that time."""
    old = select(Notice.id).where(Notice.id == Reply.notice_id, Notice.at < at).exists()
    return tx.all(select(Reply).where(Reply.lane == lane, UNSENT, old))
