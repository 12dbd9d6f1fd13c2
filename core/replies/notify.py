"""Commit a notice for a chat, in the same transaction as the change that it reports."""

import time

from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.notice_types import NoticeBody
from storage.queries import inbox, notices, runs, sessions, takeovers
from storage.states import NoticeKind, State
from storage.tables import Notice, Request, Session
from storage.values import Origin

MERGE_SECONDS = 5
IN_THE_CHAT = "-"
"""Use this in place of a message id to post in the chat, and not as a reply."""

_SAY_QUEUED = (NoticeKind.RECEIPT, NoticeKind.QUEUED_BEHIND_DOUBT, NoticeKind.QUEUED_BEHIND_CLEAN_UP)
_SAY_WAITING = (NoticeKind.HOST_AWAY, NoticeKind.RUNTIME_UNPROVEN)
"""These are receipts too when they are about a request. Otherwise they answer a command."""
_REFUSALS = (
    NoticeKind.QUEUE_FULL,
    NoticeKind.REFUSED,
    NoticeKind.ACCESS_ANSWER,  # It must not overtake the refusal that it follows.
    NoticeKind.WHO_AM_I,
    NoticeKind.OTHER_PROJECT,
    NoticeKind.UNREADABLE,
    NoticeKind.OFFER,
)


def place(chat_id: str, topic: str, reply_to: str = IN_THE_CHAT) -> Origin:
    """Return where to post a notice that answers no person."""
    return Origin(0, reply_to, "", chat_id, topic, False, 0)


def answer(tx: Tx, origin: Origin, body: NoticeBody, agent: str | None = None) -> None:
    """Respond to a message that did not become a request. By default, it is about the agent last used there."""
    notice = _post(tx, body, origin, origin.message_id)
    notice.agent = agent or notice.agent


def show(tx: Tx, origin: Origin, body: NoticeBody, card: str) -> None:
    """Respond to such a message with a card, or bring that card up to date."""
    overtake(tx, card)
    _post(tx, body, origin, origin.message_id, card=card)


def tell(
    tx: Tx,
    request: Request,
    body: NoticeBody,
    *,
    turn_id: str | None = None,
    reply_to: str | None = None,
    card: str | None = None,
    delay: float = 0,
) -> None:
    """Say something about a request, by default in reply to its source."""
    to, reply_to = _address(tx, request, reply_to or request.reply_to or request.source_id)
    _post(tx, body, to, reply_to, request.id, turn_id, card, delay)


def _address(tx: Tx, request: Request, reply_to: str) -> tuple[Origin | Session, str]:
    """Work that an admin took over from a direct chat is followed in their own, where they cannot see its source."""
    session = tx.get_one(Session, request.session_id)
    if not (taken := takeovers.moving(tx, request)):
        return session, reply_to
    written = inbox.message(tx, reply_to) or runs.with_source(tx, reply_to)
    left_behind = written and written.chat_id == session.chat_id
    return place(taken.chat_id, taken.topic), taken.message_id if left_behind else reply_to


def tell_if_known(tx: Tx, request_id: str, body: NoticeBody) -> None:
    """Say something about a request that the store may not have, as after a restore."""
    if request := tx.get(Request, request_id):
        tell(tx, request, body)


def refuse(tx: Tx, origin: Origin, body: notice_types.Refused, is_news: bool = False) -> None:
    """Refuse a person. They get one notice an hour in each chat, so that a stranger cannot use up the API quota."""
    recent = notices.in_chat_since(tx, origin.chat_id, NoticeKind.REFUSED, time.time() - notices.REFUSAL_SECONDS)
    repeated = any(journal.content(tx, notice.content_id)["user"] == origin.sender for notice in recent)
    journal.record(tx, RecordKind.REFUSED, None, message=origin.message_id, sender=origin.sender, chat=origin.chat_id)
    if is_news or not repeated:
        answer(tx, origin, body)


def queue_full(tx: Tx, origin: Origin, limit: int) -> None:
    """The first refusal is due at once. Those that follow it closely become due together, and so can be merged."""
    last, now = notices.last_in_chat(tx, origin.chat_id, NoticeKind.QUEUE_FULL), time.time()
    if last and (last.due_at or 0) > now:
        due_at = last.due_at
    else:
        due_at = now + MERGE_SECONDS if last and last.at > now - MERGE_SECONDS else now
    _post(tx, notice_types.QueueFull(limit, origin.sender), origin, origin.message_id).due_at = due_at


def is_outdated(tx: Tx, notice: Notice) -> bool:
    """Return whether the notice says that its request is waiting, and that is no longer true."""
    if not notice.request_id or notice.kind not in (*_SAY_QUEUED, *_SAY_WAITING):
        return False
    state = tx.get_one(Request, notice.request_id).state
    return state is not State.QUEUED if notice.kind in _SAY_QUEUED else state is State.STOPPED


def is_urgent(notice: Notice) -> bool:
    return notice.lane == notice.chat_id


def copy_card(turn_id: str | None) -> str:
    """Name the card of the file that repeats a long answer."""
    return f"copy/{turn_id}"


def overtake(tx: Tx, card: str) -> bool:
    """Drop this card's notices that are not rendered yet. Return True if an earlier one has been rendered."""
    if not notices.was_posted(tx, card):
        return False
    for notice in notices.unrendered_on_card(tx, card):
        notice.due_at = None
    return notices.was_rendered(tx, card)


def _post(
    tx: Tx,
    body: NoticeBody,
    to: Origin | Session,
    reply_to: str,
    request_id: str | None = None,
    turn_id: str | None = None,
    card: str | None = None,
    delay: float = 0,
) -> Notice:
    kind, params = notice_types.for_storage(body)
    content_id = journal.keep(tx, RecordKind.NOTICE, request_id, params, notice=kind, chat=to.chat_id, turn=turn_id)
    tx.wake(Topic.REPLIES)
    return tx.insert(
        Notice(
            kind=kind,
            chat_id=to.chat_id,
            topic=to.topic,
            lane=_lane(to.chat_id, kind, request_id),
            reply_to=reply_to,
            request_id=request_id,
            turn_id=turn_id,
            card=card,
            content_id=content_id,
            agent=to.agent if isinstance(to, Session) else sessions.agent_last_at(tx, to) or "",
            due_at=time.time() + delay,
        )
    )


def _lane(chat_id: str, kind: NoticeKind, request_id: str | None) -> str:
    """Receipts and refusals come in floods, so they have lanes of their own, and no answer or stop waits for them."""
    if kind.aside:
        return f"{chat_id}/aside"
    can_wait = kind in _REFUSALS or kind in _SAY_QUEUED or (kind in _SAY_WAITING and request_id)
    return f"{chat_id}/later" if can_wait else chat_id
