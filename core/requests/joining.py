"""A phone sends each image or file as a message of its own, and the words after them. They are joined here.

The first message becomes a request at once, which waits in the queue for a moment. So a crash, a stop and the order of
the queue need no rules of their own. Each later message replaces that request's content, until its first turn begins.
"""

import time
from dataclasses import replace

from config.settings import Chat
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.queries import requests
from storage.states import Purpose, State
from storage.tables import JoinedMessage, Request
from storage.values import Origin, RequestContent, SourceMessage

MAX_ATTACHMENTS = 30
"""No more can be passed on in one request, so a further image or file begins the next."""


def wait_seconds(content: RequestContent, chat: Chat) -> float:
    """Return how long a request waits. The rest of a burst may still be on its way, in any order."""
    return max(chat.burst_seconds, chat.join_seconds if content.wordless else 0)


def join(tx: Tx, session_id: int, origin: Origin, content: RequestContent, chat: Chat) -> Request | None:
    """Add a message to the request that it belongs with, and return that. Return None if it stands alone."""
    if not chat.join_seconds or not (request := _open_request(tx, session_id, origin.sender)):
        return None
    earlier = _as_joined(requests.content_of(tx, request), request.id, request.sent_at)
    if content.quoted in [message.id for message in earlier.joined]:  # People often reply to their own image.
        content = replace(content, quoted=None)
    near = abs(origin.sent_at - earlier.joined[-1].sent_at) <= chat.join_seconds or time.time() < request.not_before
    if not near or not _fits(earlier, content, origin.sent_at):
        return None
    whole = _merged(earlier, _as_joined(content, origin.message_id, origin.sent_at))
    tx.insert(JoinedMessage(id=origin.message_id, request_id=request.id))
    _store(tx, request, whole, RecordKind.JOINED, origin.message_id)
    request.not_before = time.time() + wait_seconds(whole, chat)
    return request


def end_wait(tx: Tx, session_id: int, sender: str, chat: Chat) -> None:
    """The sender has moved on to another request, so no words will come for the one that waits."""
    if request := _open_request(tx, session_id, sender):
        request.not_before = min(request.not_before, time.time() + chat.burst_seconds)


def take_out(tx: Tx, request: Request, message_id: str) -> bool:
    """Take a recalled message out of a request that still waits for its words. Return whether the request goes on.

    Once the words have come they may be about that message, so the recall is then one of the whole request.
    """
    content = requests.content_of(tx, request)
    rest = tuple(message for message in content.messages(request.source_id) if message.id != message_id)
    if not (rest and content.wordless and _has_not_begun(tx, request)):
        return False
    kept = replace(
        content, attachments=tuple(it for it in content.attachments if it.message != message_id), joined=rest
    )
    _store(tx, request, _merged(kept), RecordKind.JOINED_RECALLED, message_id)
    return True


def _open_request(tx: Tx, session_id: int, sender: str) -> Request | None:
    """Return the sender's latest request if it has not begun, and its first message had no words."""
    request = requests.newest_queued_of(tx, session_id, sender)
    if not request or not _has_not_begun(tx, request):
        return None
    content = requests.content_of(tx, request)
    return request if content.wordless or content.joined else None


def _has_not_begun(tx: Tx, request: Request) -> bool:
    return request.state is State.QUEUED and not request.parent_id and not requests.turns_of(tx, request.id)


def _fits(earlier: RequestContent, content: RequestContent, sent_at: float) -> bool:
    """A request has at most one message with words, and that was sent last. They may arrive in another order."""
    if earlier.quoted and content.quoted and earlier.quoted != content.quoted:
        return False
    if not content.wordless:
        return earlier.wordless and sent_at >= earlier.joined[0].sent_at
    has_room = len(earlier.attachments) + len(content.attachments) <= MAX_ATTACHMENTS
    return has_room and (earlier.wordless or sent_at < earlier.joined[-1].sent_at)


def _as_joined(content: RequestContent, message_id: str, sent_at: float) -> RequestContent:
    if content.joined:
        return content
    attachments = tuple(replace(it, message=message_id) for it in content.attachments)
    return replace(content, attachments=attachments, joined=(SourceMessage(message_id, content.canonical, sent_at),))


def _merged(*parts: RequestContent) -> RequestContent:
    messages = sorted((message for part in parts for message in part.joined), key=lambda message: message.sent_at)
    order = [message.id for message in messages]
    attachments = sorted((it for part in parts for it in part.attachments), key=lambda it: order.index(it.message))
    words = next((part for part in parts if not part.wordless), None)
    return RequestContent(
        text=" ".join(f"[{it.name or it.kind}]" for it in attachments) if words is None else words.text,
        canonical="\n".join(message.canonical for message in messages),
        attachments=tuple(attachments),
        quoted=next((part.quoted for part in parts if part.quoted), None),
        wordless=words is None,
        purpose=words.purpose if words else Purpose.TASK,
        joined=tuple(messages),
    )


def _store(tx: Tx, request: Request, content: RequestContent, kind: RecordKind, message_id: str) -> None:
    request.content_id = journal.keep(tx, kind, request.id, content, message=message_id)
    request.reply_to, request.is_ask = content.joined[-1].id, content.purpose is Purpose.ASK
    tx.wake(Topic.TURNS)
