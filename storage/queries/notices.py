"""These queries read notices, and the cards that they are shown on."""

import time
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.audit import journal
from storage.db.database import Tx
from storage.notice_types import File, NoticeBody, from_storage
from storage.states import NoticeKind, ReplyStatus, Verdict
from storage.tables import Notice, Reply

REFUSAL_SECONDS = 3600

_ON_CARD = select(Notice.id).where(Notice.card == bindparam("card"))
_UNRENDERED_ON_CARD = select(Notice).where(Notice.card == bindparam("card"), col(Notice.due_at).is_not(None))
_RENDERED_ON_CARD = _ON_CARD.join(Reply)
_OF_KIND_IN_CHAT = select(Notice).where(Notice.chat_id == bindparam("chat"), Notice.kind == bindparam("kind"))
_QUESTION_IN_FLIGHT = select(Reply.id).where(
    Reply.lane == bindparam("chat"),
    col(Reply.due_at).is_not(None),
    Reply.status == ReplyStatus.IN_DOUBT,
    Reply.attempts == 0,
    select(Notice.id).where(Notice.id == Reply.notice_id, Notice.kind == NoticeKind.QUESTION).exists(),
)


def card_of(tx: Tx, message_id: str) -> str | None:
    """Return the card that this message of ours shows."""
    return tx.first(select(Notice.card).join(Reply).where(Reply.message_id == message_id))


def shown_by(tx: Tx, message_id: str) -> Notice | None:
    return tx.first(select(Notice).join(Reply).where(Reply.message_id == message_id))


def was_posted(tx: Tx, card: str) -> bool:
    return tx.exists(_ON_CARD, card=card)


def was_rendered(tx: Tx, card: str) -> bool:
    return tx.exists(_RENDERED_ON_CARD, card=card)


def unrendered_on_card(tx: Tx, card: str) -> list[Notice]:
    return tx.all(_UNRENDERED_ON_CARD, card=card)


def pending(tx: Tx) -> list[Notice]:
    """Return the notices that are not rendered yet, or that have a part still to be sent or read back."""
    unfinished = col(Notice.id).in_(select(Reply.notice_id).where(col(Reply.due_at).is_not(None)))
    return tx.all(select(Notice).where(col(Notice.due_at).is_not(None) | unfinished))


def in_chat_since(tx: Tx, chat_id: str, kind: NoticeKind, since: float) -> list[Notice]:
    return tx.all(_OF_KIND_IN_CHAT.where(Notice.at > since), chat=chat_id, kind=kind)


def last_in_chat(tx: Tx, chat_id: str, kind: NoticeKind) -> Notice | None:
    return tx.first(_OF_KIND_IN_CHAT.order_by(col(Notice.id).desc()), chat=chat_id, kind=kind)


def any_about(tx: Tx, request_id: str, kind: NoticeKind) -> bool:
    return tx.exists(select(Notice.id).where(Notice.request_id == request_id, Notice.kind == kind))


def turn_has_answer(tx: Tx, turn_id: str) -> bool:
    return tx.exists(select(Notice.id).where(Notice.turn_id == turn_id, Notice.kind == NoticeKind.ANSWER))


def files_of_turn(tx: Tx, turn_id: str) -> list[dict[str, str]]:
    posted = tx.all(select(Notice).where(Notice.turn_id == turn_id, Notice.kind == NoticeKind.FILE))
    return [body.file for notice in posted if isinstance(body := body_of(tx, notice), File)]


def last_about(tx: Tx, request_id: str, kind: NoticeKind) -> Notice | None:
    about = select(Notice).where(Notice.request_id == request_id, Notice.kind == kind)
    return tx.first(about.order_by(col(Notice.id).desc()))


def last_on_card(tx: Tx, card: str) -> Notice | None:
    return tx.first(select(Notice).where(Notice.card == card).order_by(col(Notice.id).desc()))


def current_on(tx: Tx, message_id: str, chat_id: str, reader: str) -> tuple[Notice, Any] | None:
    """Return the notice that this card of ours should show now, with its content, unless Lark has refused that one."""
    if not (card := card_of(tx, message_id)):
        return None
    rendered = select(Reply.id).where(Reply.notice_id == Notice.id).exists()
    shown = select(Notice).where(Notice.card == card, rendered | (col(Notice.due_at) <= time.time()))
    notice = tx.first(shown.order_by(col(Notice.id).desc()))
    if not notice or notice.chat_id not in (chat_id, reader):
        return None
    parts = tx.all(select(Reply).where(Reply.notice_id == notice.id))
    if any(part.degraded or part.verdict is Verdict.MISSING for part in parts):
        return None
    return notice, journal.content(tx, notice.content_id)


def body_of(tx: Tx, notice: Notice | None) -> NoticeBody | None:
    """Return what a notice says, or None if there is none or its content has been erased."""
    content = journal.content(tx, notice.content_id) if notice else None
    return from_storage(notice.kind, content) if notice and content is not None else None


def has_later_of_its_kind(tx: Tx, notice: Notice) -> bool:
    """Return whether the notice's request has a newer notice of the same kind."""
    same = select(Notice.id).where(Notice.request_id == notice.request_id, Notice.kind == notice.kind)
    return tx.exists(same.where(Notice.id > notice.id))


def shown_by_then(tx: Tx, card: str, at: float) -> bool:
    """Return whether all of this card was in the chat at that time, by Lark's clock."""
    times = tx.all(select(Reply.shown_at).join(Notice).where(Notice.card == card))
    return bool(times) and all(shown_at is not None and shown_at <= at for shown_at in times)


def question_in_flight(tx: Tx, chat_id: str) -> bool:
    return tx.exists(_QUESTION_IN_FLIGHT, chat=chat_id)
