"""Committing what a chat is to be told, together with the change that it tells of."""

from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.db.database import Tx
from storage.states import NoticeKind, ReplyStatus
from storage.tables import Notice, Reply

REFUSAL_SECONDS = 3600

_ON_CARD = select(Notice.id).where(Notice.card == bindparam("card"))
_QUESTION_IN_FLIGHT = select(Reply.id).where(
    Reply.lane == bindparam("chat"),
    col(Reply.due_at).is_not(None),
    Reply.status == ReplyStatus.IN_DOUBT,
    Reply.attempts == 0,
    select(Notice.id).where(Notice.id == Reply.notice_id, Notice.kind == NoticeKind.QUESTION).exists(),
)


def card_of(tx: Tx, message_id: str) -> str | None:
    """The card that this message of ours shows."""
    return tx.first(select(Notice.card).join(Reply).where(Reply.message_id == message_id))


def was_posted(tx: Tx, card: str) -> bool:
    return tx.exists(_ON_CARD, card=card)


def shown_by_then(tx: Tx, card: str, at: float) -> bool:
    """Whether all of this card was in the chat at that time, by Lark's clock."""
    times = tx.all(select(Reply.shown_at).join(Notice).where(Notice.card == card))
    return bool(times) and all(shown_at is not None and shown_at <= at for shown_at in times)


def question_in_flight(tx: Tx, chat_id: str) -> bool:
    return tx.exists(_QUESTION_IN_FLIGHT, chat=chat_id)
