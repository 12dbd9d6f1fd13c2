"""What must not be erased yet, however old it is."""

import time
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import aliased
from sqlmodel import col, select

from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import inbox, notices, remaining_work, requests, terminals
from storage.states import MOVES, NoticeKind, State
from storage.tables import DeferredCommand, InboxEntry, Notice, Record, Reply, Request, Session, Terminal, Turn, Work

# A held request may stay so for good. It is unfinished only while its work is open.
_UNDER_WAY = col(Request.state).in_([state for state in MOVES if state is not State.HELD])


def contents(tx: Tx, among: Collection[int]) -> set[int]:
    """Those of these contents that a worker has yet to read."""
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
        select(Terminal.content_id).where(terminals.LIVE),
    )
    return waiting.intersection(among)


def whole_requests(tx: Tx, among: Collection[str], cutoff: float) -> set[str]:
    """Those of these requests that are unfinished, were active since `cutoff`, or are evidence for one that is open."""
    anchors = _anchors(tx, select(Request.session_id).where(col(Request.id).in_(among)))
    anchor, here = aliased(Request), col(Request.id).in_(among)
    beside = select(Request.id).join(anchor, col(anchor.session_id) == Request.session_id)
    beside = beside.where(here, col(anchor.id).in_(anchors))
    theirs = aliased(Turn)
    owed = select(Notice.request_id).where(col(Notice.request_id).in_(among))
    return _all(
        tx,
        # The planner compares what was asked since, and reads back every turn since, also one that resumed.
        beside.where(Request.entry_id >= anchor.entry_id),
        beside.join(Turn, col(Turn.request_id) == Request.id)
        .join(theirs, col(theirs.request_id) == anchor.id)
        .where(Turn.number > theirs.number),
        select(Turn.request_id).join(Terminal).where(terminals.LIVE, col(Turn.request_id).in_(among)),
        owed.where(col(Notice.due_at).is_not(None)),
        owed.join(Reply).where(col(Reply.due_at).is_not(None)),
        select(Record.request_id).where(
            col(Record.request_id).in_(among), Record.at >= cutoff, Record.kind != RecordKind.ERASED
        ),
    )


def threads(tx: Tx, among: Collection[str]) -> set[str]:
    """Those of these threads that may yet be read back, with any turn in them that was not ours."""
    sessions = select(Session.id).where(col(Session.thread_id).in_(among))
    return _all(tx, select(Session.thread_id).join(Request).where(col(Request.id).in_(_anchors(tx, sessions))))


def _anchors(tx: Tx, sessions: sa.Select[Any]) -> set[str]:
    """These sessions' unfinished requests, and those that they took over from, whose work may be handed back."""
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
