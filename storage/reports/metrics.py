"""These queries give the figures for monitoring. Each reads only open or new rows, through an index."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlmodel import col, select

from storage.audit import chain
from storage.db.database import Tx
from storage.db.retries import OUTAGE_SECONDS
from storage.queries import inbox, provider, remaining_work, runtimes
from storage.states import MOVES, Reason, State
from storage.tables import InboxEntry, Notice, Record, Reply, Request, Work

PAGE = 1000
COUNTED_STATES: tuple[State, ...] = (*(state for state in MOVES if state is not State.HELD), State.UNVERIFIED)
"""These states do not accumulate in a healthy service. A request may stay `held`, so holds are counted separately."""


@dataclass(frozen=True)
class Levels:
    queues: dict[str, int]
    requests: dict[State, int]
    holds: dict[Reason, int]
    serving: set[str]
    """These agents have a runtime in service on this host."""
    awaiting_provider: set[str]


@dataclass(frozen=True)
class CountedRecord:
    kind: str
    facts: dict[str, Any]
    seconds: float | None
    """This is the time since the request's message was stored. It is None for a record without a request."""
    request_id: str | None


def levels(tx: Tx) -> Levels:
    def count(table: type, condition: sa.ColumnElement[bool]) -> int:
        return tx.all(select(sa.func.count()).select_from(table).where(condition))[0]

    states = select(Request.state, sa.func.count()).where(col(Request.state).in_(COUNTED_STATES))
    counted = dict(tx.all(states.group_by(col(Request.state))))
    requests = {state: counted.get(state, 0) for state in COUNTED_STATES}
    held = dict(tx.all(select(Work.reason, sa.func.count()).where(remaining_work.OPEN).group_by(col(Work.reason))))
    queues = {
        "inbox": count(InboxEntry, inbox.UNREAD),
        "requests": requests[State.QUEUED],
        "notices": count(Notice, col(Notice.due_at).is_not(None)),
        "replies": count(Reply, col(Reply.due_at).is_not(None)),
    }
    serving = {runtime.agent for runtime in runtimes.open_here(tx) if runtime.in_service}
    holds = {reason: held.get(reason, 0) for reason in Reason}
    return Levels(queues, requests, holds, serving, {*provider.outages(tx)})


def stalled_lanes(tx: Tx) -> Counter[str]:
    """Count the lanes whose calls Lark has long refused or not answered. Each is a stuck job of the reply worker."""
    old = select(Notice.id).where(Notice.id == Reply.notice_id, Notice.at < time.time() - OUTAGE_SECONDS).exists()
    lanes = select(Reply.lane).where(col(Reply.due_at).is_not(None), Reply.attempts > 1, old).distinct()
    return Counter("replies" for _ in tx.all(lanes))


def newest_record(tx: Tx) -> int:
    return chain.head(tx.connection())[0]


def events(tx: Tx, kinds: Sequence[str], after: int) -> tuple[list[CountedRecord], int]:
    """Return the records of these kinds in the next page of records, and the id at which that page ends."""
    until = min(after + PAGE, newest_record(tx))
    page = (
        select(Record.kind, Record.facts, col(Record.at) - col(InboxEntry.received_at), Record.request_id)
        .outerjoin(Request, col(Request.id) == Record.request_id)
        .outerjoin(InboxEntry, col(InboxEntry.id) == Request.entry_id)
        .where(Record.id > after, Record.id <= until, col(Record.kind).in_(kinds))
    )
    return [CountedRecord(*row) for row in tx.all(page)], until
