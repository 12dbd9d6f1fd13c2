"""These queries find what must not be erased yet, however old it is."""

import time
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import aliased
from sqlmodel import col, select

from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import inbox, notices, remaining_work, requests, runs, schedules, terminals
from storage.states import MOVES, NoticeKind, State
from storage.tables import (
    DeferredCommand,
    InboxEntry,
    Notice,
    Record,
    Reply,
    Request,
    Run,
    Schedule,
    Session,
    Terminal,
    Turn,
    Work,
)

# A request may stay held permanently. It counts as unfinished only while its work is open.
_UNDER_WAY = col(Request.state).in_([state for state in MOVES if state is not State.HELD])


def contents(tx: Tx, among: Collection[int]) -> set[int]:
    """Return the given contents that a worker still has to read."""
    refusal = (col(Notice.kind) == NoticeKind.REFUSED) & (col(Notice.at) > time.time() - notices.REFUSAL_SECONDS)
    chats = select(col(Record.facts)["chat"].as_string()).where(
        col(Record.content_id).in_(among), Record.kind == RecordKind.NOTICE
    )
    waiting = _all(
        tx,
        select(InboxEntry.content_id).where(inbox.UNREAD),
        select(DeferredCommand.content_id).where(col(DeferredCommand.done_at).is_(None)),
        select(Notice.content_id).where(col(Notice.due_at).is_not(None)),
        select(Notice.content_id).where(col(Notice.chat_id).in_(chats), refusal),
        select(Reply.content_id).where(col(Reply.due_at).is_not(None)),
        select(Run.content_id).where(runs.STARTING),
        select(Schedule.content_id).where(schedules.LIVE | schedules.is_open_proposal()),
        select(Terminal.content_id).where(terminals.LIVE),
    )
    return waiting.intersection(among)


def whole_requests(tx: Tx, among: Collection[str], cutoff: float) -> set[str]:
    """Return the given requests that are unfinished, were active since `cutoff`, or are evidence for an open one."""
    anchors = _anchors(tx, select(Request.session_id).where(col(Request.id).in_(among)))
    anchor, here = aliased(Request), col(Request.id).in_(among)
    same_session = select(Request.id).join(anchor, col(anchor.session_id) == Request.session_id)
    same_session = same_session.where(here, col(anchor.id).in_(anchors))
    anchor_turn = aliased(Turn)
    notified = select(Notice.request_id).where(col(Notice.request_id).in_(among))
    return _all(
        tx,
        # The planner compares all later requests, and reads back all later turns, including resumed ones.
        same_session.where(Request.entry_id >= anchor.entry_id),
        same_session.join(Turn, col(Turn.request_id) == Request.id)
        .join(anchor_turn, col(anchor_turn.request_id) == anchor.id)
        .where(Turn.number > anchor_turn.number),
        select(Turn.request_id).join(Terminal).where(terminals.LIVE, col(Turn.request_id).in_(among)),
        notified.where(col(Notice.due_at).is_not(None)),
        notified.join(Reply).where(col(Reply.due_at).is_not(None)),
        select(Record.request_id).where(
            col(Record.request_id).in_(among), Record.at >= cutoff, Record.kind != RecordKind.ERASED
        ),
    )


def threads(tx: Tx, among: Collection[str]) -> set[str]:
    """Return the given threads that may still be read back, including any turns that Carryon did not start."""
    sessions = select(Session.id).where(col(Session.thread_id).in_(among))
    return _all(tx, select(Session.thread_id).join(Request).where(col(Request.id).in_(_anchors(tx, sessions))))


def _anchors(tx: Tx, sessions: sa.Select[Any]) -> set[str]:
    """Return these sessions' unfinished requests, and their ancestors, to which work may be handed back."""
    here = select(Request.id).where(col(Request.session_id).in_(sessions))
    found = newest = _all(
        tx,
        here.where(_UNDER_WAY),
        here.where(requests.STOPPING),
        select(Work.request_id).where(remaining_work.OPEN, col(Work.session_id).in_(sessions)),
    )
    while newest := _all(tx, select(Request.parent_id).where(col(Request.id).in_(newest))) - found - {None}:
        found = found | newest
    return found


def _all(tx: Tx, *queries: sa.Select[Any]) -> set[Any]:
    return {value for query in queries for value in tx.all(query)}
