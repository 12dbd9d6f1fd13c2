"""Which requests an auditor means, as conditions whose cost does not grow with the store.

Time, person and state are columns of the request, indexed in order of time. The other filters lie in other tables,
where no one plan suits all values. For a rare value it is best to collect its requests and sort them; for a common
one, to go through the requests in order and test each. SQLite cannot tell the two apart, so a bounded count does.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlmodel import col, select

from storage.database import Tx
from storage.states import NoticeKind, Reason, State, Verdict
from storage.tables import Decision, Notice, Reply, Request, Session, Work

FEW = 1000

Condition = sa.ColumnElement[bool]


@dataclass(frozen=True)
class Filters:
    since: float | None = None
    until: float | None = None
    chat: str | None = None
    person: str | None = None
    project: str | None = None
    state: State | None = None
    reason: Reason | None = None
    """One for which its work was ever held."""
    verdict: Verdict | None = None
    """Of any part of any of its answers."""


def in_period(at: Any, filters: Filters) -> Iterator[Condition]:
    if filters.since is not None:
        yield at >= filters.since
    if filters.until is not None:
        yield at < filters.until


def on_requests(tx: Tx, filters: Filters) -> Iterator[Condition]:
    """All but the period."""
    if filters.person:
        yield col(Request.owner) == filters.person
    if filters.state:
        yield col(Request.state) == filters.state
    if filters.chat:
        yield _in_sessions(tx, col(Session.chat_id) == filters.chat)
    if filters.project:
        yield _in_sessions(tx, col(Session.project) == filters.project)
    if filters.reason:
        yield _held_for(tx, filters.reason)
    if filters.verdict:
        yield _answered(tx, filters.verdict)


def never_seen(tx: Tx, filters: Filters) -> str | None:
    """The name of a filter whose value is nowhere on record, and so is probably mistyped."""
    columns = {"chat": col(Session.chat_id), "person": col(Request.owner), "project": col(Session.project)}
    for name, column in columns.items():
        if (value := getattr(filters, name)) and not tx.exists(select(column).where(column == value)):
            return name
    return None


def _in_sessions(tx: Tx, which: Condition) -> Condition:
    theirs = select(Request.id).join(Session).where(which).correlate(None)
    if _few(tx, theirs):
        return col(Request.id).in_(theirs)
    return select(Session.id).where(Session.id == Request.session_id, which).exists()


def _held_for(tx: Tx, reason: Reason) -> Condition:
    """Work that a failed Continue handed back is held without a decision."""
    decided, standing = col(Decision.reason) == reason, col(Work.reason) == reason
    ever = sa.union_all(select(Decision.request_id).where(decided), select(Work.request_id).where(standing))
    if _few(tx, ever):
        return col(Request.id).in_(ever)
    by_decision = select(Decision.id).where(Decision.request_id == Request.id, decided)
    return by_decision.exists() | select(Work.request_id).where(Work.request_id == Request.id, standing).exists()


def _answered(tx: Tx, verdict: Verdict) -> Condition:
    parts = select(Reply.notice_id).where(Reply.verdict == verdict)
    answers = select(Notice.request_id).where(Notice.kind == NoticeKind.ANSWER)
    if _few(tx, parts):
        return col(Request.id).in_(answers.where(col(Notice.id).in_(parts)))
    return answers.where(Notice.request_id == Request.id, parts.where(Reply.notice_id == Notice.id).exists()).exists()


def _few(tx: Tx, rows: sa.Select[Any] | sa.CompoundSelect[Any]) -> bool:
    return tx.scalar(rows.offset(FEW).limit(1)) is None
