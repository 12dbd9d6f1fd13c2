"""Committing what a chat is to be told, together with the change that it tells of."""

import time

from sqlmodel import col, select

from storage import journal
from storage.database import Topic, Tx
from storage.statements import given, prepared
from storage.states import NoticeKind, ReplyStatus
from storage.tables import Notice, Reply, Request, Session
from storage.values import Origin

REFUSAL_SECONDS = 3600
IN_THE_CHAT = "-"
"""In place of a message to reply to."""

_ON_CARD = prepared(select(Notice.id).where(Notice.card == given("card")))
_QUESTION_IN_FLIGHT = prepared(
    select(Reply.id).where(
        Reply.lane == given("chat"),
        col(Reply.due_at).is_not(None),
        Reply.status == ReplyStatus.IN_DOUBT,
        Reply.attempts == 0,
        select(Notice.id).where(Notice.id == Reply.notice_id, Notice.kind == NoticeKind.QUESTION).exists(),
    )
)


def answer(tx: Tx, origin: Origin, kind: NoticeKind, **params: object) -> None:
    """Respond to a message that did not become a request."""
    _post(tx, kind, params, origin, origin.message_id)


def show(tx: Tx, origin: Origin, kind: NoticeKind, card: str, params: dict[str, object]) -> None:
    """Respond to such a message with a card, or bring that card up to date."""
    overtake(tx, card)
    _post(tx, kind, params, origin, origin.message_id, card=card)


def tell(
    tx: Tx,
    request: Request,
    kind: NoticeKind,
    *,
    turn_id: str | None = None,
    reply_to: str | None = None,
    card: str | None = None,
    delay: float = 0,
    **params: object,
) -> None:
    """Say something about a request, by default in reply to its source."""
    session = tx.get_one(Session, request.session_id)
    _post(tx, kind, params, session, reply_to or request.source_id, request.id, turn_id, card, delay)


def refuse(tx: Tx, origin: Origin, project: str) -> None:
    """Turn a person away. Said once an hour in each chat, so that a stranger cannot spend the API quota."""
    recent = select(Notice.content_id).where(
        Notice.chat_id == origin.chat_id,
        Notice.kind == NoticeKind.REFUSED,
        Notice.at > time.time() - REFUSAL_SECONDS,
    )
    told = any(journal.content(tx, content_id)["user"] == origin.sender for content_id in tx.all(recent))
    journal.record(tx, "refused", None, message=origin.message_id, sender=origin.sender, chat=origin.chat_id)
    if not told:
        answer(tx, origin, NoticeKind.REFUSED, user=origin.sender, group=origin.group, project=project)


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


def overtake(tx: Tx, card: str) -> bool:
    """Drop what the chat has not been told yet on this card. True if it has been told anything."""
    if not was_posted(tx, card):
        return False
    earlier = select(Notice).where(Notice.card == card)
    for notice in tx.all(earlier.where(col(Notice.due_at).is_not(None))):
        notice.due_at = None
    return tx.exists(earlier.join(Reply))


def _post(
    tx: Tx,
    kind: NoticeKind,
    params: dict[str, object],
    place: Origin | Session,
    reply_to: str,
    request_id: str | None = None,
    turn_id: str | None = None,
    card: str | None = None,
    delay: float = 0,
) -> None:
    content_id = journal.keep(tx, "notice", request_id, params, notice=kind, chat=place.chat_id, turn=turn_id)
    tx.insert(
        Notice(
            kind=kind,
            chat_id=place.chat_id,
            topic=place.topic,
            lane=f"{place.chat_id}/aside" if kind.aside else place.chat_id,
            reply_to=reply_to,
            request_id=request_id,
            turn_id=turn_id,
            card=card,
            content_id=content_id,
            due_at=time.time() + delay,
        )
    )
    tx.wake(Topic.REPLIES)
