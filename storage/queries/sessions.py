"""These queries find a message's session, and say what is going on in a session."""

from collections.abc import Collection

import sqlalchemy as sa
from sqlalchemy import bindparam
from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from storage.db.database import Tx
from storage.queries import catch_up_ranges, requests
from storage.states import DeferredKind, State
from storage.tables import CatchUpRange, DeferredCommand, Fork, InboxEntry, Request, Run, Session, Terminal, Turn
from storage.values import Origin

AT_PLACE = (col(Session.chat_id) == bindparam("chat")) & (col(Session.topic) == bindparam("topic"))

_OF_A_RUN = select(Run.id).where(Run.session_id == Session.id).exists()
_OPEN = select(Session).where(AT_PLACE, col(Session.closed_at).is_(None))
_AGENT_LAST_AT = select(Session.agent).where(AT_PLACE).order_by(col(Session.closed_at).desc().nulls_first())
_STOPPING = select(Request.id).join(Session).where(AT_PLACE, Session.host == bindparam("host"), requests.STOPPING)
_IN_DOUBT = _STOPPING.where(Request.state == State.INTERRUPTION_UNCONFIRMED)
_BARRED: sa.Executable = sa.union_all(
    select(Fork.session_id).where(col(Fork.released_at).is_(None)),
    select(Fork.branch_id).where(col(Fork.released_at).is_(None)),
    select(DeferredCommand.target).where(
        DeferredCommand.kind == DeferredKind.HANDOFF, col(DeferredCommand.done_at).is_(None)
    ),
)
_UNREAD = sa.union_all(
    select(InboxEntry.chat_id).where(InboxEntry.chat_id == bindparam("chat"), col(InboxEntry.consumed_at).is_(None)),
    select(CatchUpRange.chat_id).where(CatchUpRange.chat_id == bindparam("chat"), catch_up_ranges.BEING_READ),
)


def open_at(tx: Tx, origin: Origin) -> Session | None:
    return tx.first(_OPEN, chat=origin.chat_id, topic=origin.topic)


def agent_last_at(tx: Tx, origin: Origin) -> str | None:
    """Return the agent of the open session here, or else of the one that was closed last."""
    return tx.first(_AGENT_LAST_AT, chat=origin.chat_id, topic=origin.topic)


def get(tx: Tx, session_id: int) -> Session:
    return tx.get_one(Session, session_id)


def with_thread(tx: Tx, thread_id: str) -> Session | None:
    return tx.first(select(Session).where(Session.thread_id == thread_id))


def any_in_chat(tx: Tx, chat_id: str) -> bool:
    return tx.exists(select(Session.id).where(Session.chat_id == chat_id))


def any_in_topic(tx: Tx, chat_id: str, topic: str) -> bool:
    return tx.exists(select(Session.id).where(AT_PLACE), chat=chat_id, topic=topic)


def any_in_group(tx: Tx, chat_id: str) -> bool:
    """Return whether this chat has had a session, and is a group."""
    return tx.exists(select(Session.id).where(Session.chat_id == chat_id, col(Session.in_group)))


def project_and_start(tx: Tx, chat_id: str, topic: str) -> tuple[str, float] | None:
    """Return the project of the topic's latest session, and when the topic got its first one."""
    latest_first = select(Session).where(AT_PLACE).order_by(col(Session.closed_at).desc().nulls_first())
    if not (here := tx.all(latest_first, chat=chat_id, topic=topic)):
        return None
    asked = tx.first(select(sa.func.min(Request.sent_at)).join(Session).where(AT_PLACE), chat=chat_id, topic=topic)
    opened = min(session.opened_at for session in here)
    return here[0].project, min(opened, asked or opened)


def last_project(tx: Tx, chat_id: str, among: Collection[str]) -> str | None:
    """Return the one of these projects that was last used in the chat. An open session counts as the latest."""
    used = select(Session.project).where(Session.chat_id == chat_id, col(Session.project).in_(among))
    used = used.where(~_OF_A_RUN)  # Nobody chose a run's project.
    return tx.first(used.order_by(col(Session.closed_at).desc().nulls_first(), col(Session.id).desc()))


def newest_at(tx: Tx, origin: Origin, projects: Collection[str], limit: int) -> list[Session]:
    """Return the sessions here that have a thread and work on one of these projects, newest first."""
    return tx.all(_with_thread_at(origin, projects).order_by(col(Session.id).desc()).limit(limit))


def closed_at_place(tx: Tx, origin: Origin, projects: Collection[str], session_id: int) -> Session | None:
    """Return this session if it is here, is closed, has a thread and works on one of these projects."""
    closed = _with_thread_at(origin, projects).where(col(Session.closed_at).is_not(None))
    return tx.first(closed.where(Session.id == session_id))


def _with_thread_at(origin: Origin, projects: Collection[str]) -> SelectOfScalar[Session]:
    here = select(Session).where(Session.chat_id == origin.chat_id, Session.topic == origin.topic)
    return here.where(col(Session.project).in_(projects), col(Session.thread_id).is_not(None))


def places_active_since(tx: Tx, since: float) -> set[tuple[str, str, bool]]:
    """Return the chat, topic and `in_group` of each session that has had a request, or was forked, since then."""
    places = select(Session.chat_id, Session.topic, Session.in_group)
    asked = places.join(Request).where(col(Request.created_at) > since)
    forked = places.where(col(Session.forked_from).is_not(None), col(Session.opened_at) > since)
    return {*tx.all(asked.distinct()), *tx.all(forked)}


def host_is_away(tx: Tx, host: str) -> bool:
    if host == tx.host:
        return False
    from storage.db import postgres  # Only a store with several hosts needs this.

    return not postgres.is_up(tx.connection(), host)


def has_history(tx: Tx, session_id: int) -> bool:
    """Return whether the session's thread has ever had a turn. From then on the thread may not be replaced."""
    taken = select(Turn.id).where(Turn.session_id == session_id, col(Turn.native_id).is_not(None))
    return get(tx, session_id).forked_from is not None or tx.exists(taken)


def last_turn(tx: Tx, session_id: int) -> Turn | None:
    return tx.first(select(Turn).where(Turn.session_id == session_id).order_by(col(Turn.number).desc()))


def model_in_use(tx: Tx, session_id: int) -> tuple[str | None, str | None]:
    """Return the session's model and effort: as chosen with /model, or else as its last turn had them."""
    session = get(tx, session_id)
    known = session if session.model else last_turn(tx, session_id) or session
    return known.model, known.effort


def first_words(tx: Tx, session: Session) -> str:
    first = select(Request).where(Request.session_id == session.id).order_by(col(Request.entry_id))
    if request := tx.first(first):
        return requests.content_of(tx, request).excerpt
    return first_words(tx, get(tx, session.forked_from)) if session.forked_from else ""


def is_away(tx: Tx, session: Session) -> bool:
    """Return whether the session's thread was handed off, and has had no turn of ours since."""
    if session.handed_off_at is None:
        return False
    return not tx.exists(select(Turn.id).where(Turn.session_id == session.id, Turn.started_at > session.handed_off_at))


def barred(tx: Tx) -> set[int | None]:
    """Return the sessions whose thread has an unreleased fork, is such a fork, or is being handed off."""
    return set(tx.all(_BARRED))


def rollout_of(tx: Tx, session_id: int) -> str:
    return tx.get_one(Session, session_id).rollout or ""


def stopping(tx: Tx, session: Session) -> bool:
    """Return whether an interrupt is unconfirmed in this chat or topic, even in a session that /new has closed."""
    return tx.exists(_STOPPING, chat=session.chat_id, topic=session.topic, host=session.host)


def left_stopping(tx: Tx, origin: Origin) -> list[Request]:
    """Return the requests of closed sessions here whose stop is unconfirmed. They block the open session too."""
    here = select(Request).join(Session).where(Session.chat_id == origin.chat_id, Session.topic == origin.topic)
    return tx.all(here.where(requests.STOPPING, col(Session.closed_at).is_not(None)))


def in_doubt(tx: Tx, session: Session) -> bool:
    """Return whether an attempt to confirm an interrupt has timed out in this chat or topic."""
    return tx.exists(_IN_DOUBT, chat=session.chat_id, topic=session.topic, host=session.host)


def has_unread(tx: Tx, session: Session) -> bool:
    """Return whether the session's chat has an unread entry, or missed messages that are being fetched."""
    return tx.exists(_UNREAD, chat=session.chat_id)


def with_unused_worktree(tx: Tx) -> list[Session]:
    """Return this host's sessions that are closed or a run's, and have a worktree and no live terminal."""
    left = col(Session.closed_at).is_not(None) | _OF_A_RUN
    kept = select(Session).where(col(Session.worktree).is_not(None), left)
    running = select(Turn.session_id).join(Terminal).where(col(Terminal.ended_at).is_(None))
    return tx.all(kept.where(Session.host == tx.host, col(Session.id).not_in(running)))
