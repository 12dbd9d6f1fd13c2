"""A request in a group brings the messages before it that its session has not seen. These are the rules for that.

The messages only ever reach a prompt. None of them enters the inbox, so none can act as a command or an answer.
"""

from enum import Enum, auto

from config.settings import Settings
from core.replies import notify
from core.turns.next_turn import TurnJob
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import discussions, requests
from storage.states import State
from storage.tables import Request, Session, StoredDiscussion
from storage.values import Discussion, Unseen


class Role(Enum):
    """This says what one of the group's messages is to a session."""

    TALK = auto()
    NOT_RUN = auto()
    """It was a request to this session, and ended before the agent saw it."""
    HANDLED = auto()
    """It is a request that this session has seen or will see, or one that belongs to another session."""


def is_wanted(job: TurnJob, settings: Settings) -> bool:
    """A button's request has no message before which something could have been said, and a run's opens its topic."""
    if job.brief.content.is_run:
        return False
    return job.session.in_group and settings.chat.context_messages > 0 and job.request.parent_id is None


def unseen(tx: Tx, job: TurnJob, limit: int) -> Unseen:
    """The range ends at the request, however long that has waited. Its owner could not read what came later."""
    session = job.session
    return Unseen(
        request_id=job.request.id,
        session_id=session.id,
        chat_id=session.chat_id,
        topic=session.topic,
        after=discussions.seen_until(tx, session.id),
        before=discussions.end_of(tx, job.request),
        quoted=job.brief.content.quoted,
        limit=limit,
        show_images=not discussions.image_was_refused(tx, session.chat_id),
    )


def role_of(tx: Tx, message_id: str, session_id: int) -> Role:
    if not (request := next(iter(requests.of_source(tx, requests.source_of(tx, message_id))), None)):
        return Role.TALK
    ended = request.session_id == session_id and request.state in (State.STOPPED, State.FAILED)
    return Role.NOT_RUN if ended and not discussions.was_seen(tx, request.source_id) else Role.HANDLED


def record(tx: Tx, request: Request, discussion: Discussion) -> None:
    """Store what a request's first turn is given. The chat is told of a gap once, until it is read again."""
    if tx.get(StoredDiscussion, request.id):
        return
    chat_id, gap = tx.get_one(Session, request.session_id).chat_id, discussion.gap
    if gap and gap is not discussions.last_gap(tx, chat_id):
        notify.tell(tx, request, notice_types.DiscussionUnread(gap))
    ids = [message.id for message in discussion.messages]
    content_id = journal.keep(tx, RecordKind.DISCUSSION_PASSED, request.id, discussion, messages=ids, gap=gap)
    tx.insert(StoredDiscussion(request_id=request.id, content_id=content_id, gap=gap))
