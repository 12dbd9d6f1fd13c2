"""Sessions: which one a message belongs to, and whether it may start a turn."""

from sqlmodel import col, select

from storage import journal, requests
from storage.database import Tx
from storage.tables import Entry, Request, Session, Turn
from storage.values import Origin


def open_at(tx: Tx, origin: Origin) -> Session | None:
    here = select(Session).where(Session.chat_id == origin.chat_id, Session.topic == origin.topic)
    return tx.exec(here.where(col(Session.closed_at).is_(None))).first()


def create(tx: Tx, origin: Origin, project: str) -> Session:
    session = tx.insert(Session(chat_id=origin.chat_id, topic=origin.topic, in_group=origin.in_group, project=project))
    journal.record(tx, "session_opened", None, session=session.id, chat=origin.chat_id, project=project)
    return session


def has_history(tx: Tx, session_id: int) -> bool:
    """Whether Codex ever took a turn here. From then on the thread may not be replaced."""
    return tx.exists(select(Turn.id).where(Turn.session_id == session_id, col(Turn.native_id).is_not(None)))


def bind_thread(tx: Tx, session_id: int, thread_id: str, rollout: str, rollout_start: int) -> Session:
    """Note that the session's thread has just been created or loaded."""
    session = tx.lock(Session, session_id)
    session.thread_id, session.rollout, session.rollout_start = thread_id, rollout, rollout_start
    journal.record(tx, "thread_loaded", None, session=session_id, thread=thread_id)
    return session


def stopping(tx: Tx, session: Session) -> bool:
    """Whether a stop is unconfirmed in this chat or topic, be it in the session that /new just closed."""
    here = select(Request.id).join(Session).where(Session.chat_id == session.chat_id, Session.topic == session.topic)
    return tx.exists(here.where(requests.STOPPING))


def busy(tx: Tx, session: Session) -> bool:
    """Whether anything goes before a continuation. An unread message does: it may be /stop."""
    unread = select(Entry.id).where(Entry.chat_id == session.chat_id, col(Entry.consumed_at).is_(None))
    return bool(
        requests.live_turn(tx, session.id)
        or requests.queued(tx, session.id)
        or stopping(tx, session)
        or tx.exists(unread)
    )
