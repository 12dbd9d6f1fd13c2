"""This module turns an auditor's filters into SQL conditions that stay cheap in a large store.

Time, person and state are columns of the request, indexed in order of time. The other filters use other tables, where
no single query plan suits all values. For a rare value it is best to collect its requests and sort them. For a common
value it is best to scan the requests in order and test each one. SQLite cannot tell the two cases apart, so a bounded
count chooses the plan.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlmodel import col, select

from storage.db.database import Tx
from storage.queries import people
from storage.reports.status import STATUS, Status, state_of
from storage.states import NoticeKind, Reason, State, Verdict
from storage.tables import Name, Notice, Reply, Request, Session, StoredDecision, Work

FEW = 2000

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
    """This matches a request whose work was ever held for this reason."""
    verdict: Verdict | None = None
    """This matches a request if any part of any of its answers has this verdict."""
    status: Status | None = None


@dataclass(frozen=True)
class _Plans:
    """`collect` and `test` are equivalent conditions. The number of rows in `sample` decides which is used."""

    sample: sa.Select[Any]
    collect: Condition
    test: Condition


def in_period(at: Any, filters: Filters) -> Iterator[Condition]:
    if filters.since is not None:
        yield at >= filters.since
    if filters.until is not None:
        yield at < filters.until


def on_requests(tx: Tx, filters: Filters) -> Iterator[Condition]:
    """Yield the conditions for all filters except the period."""
    joined = [(_few(tx, plans.sample), plans) for plans in _joined(filters)]
    yield from (plans.collect if few else plans.test for few, plans in joined)
    collecting = any(few for few, _ in joined)
    states = ((col(Request.state), it) for it in (filters.state, filters.status and state_of(filters.status)))
    for column, value in ((col(Request.owner), filters.person), *states):
        if value:  # The cast keeps the database from preferring the column's index to the few collected requests.
            yield (sa.cast(column, sa.String) if collecting else column) == value
    if filters.status:
        yield sa.literal(str(filters.status)) == STATUS


def never_seen(tx: Tx, filters: Filters) -> str | None:
    """Return the name of a filter whose value was never recorded, and so is probably mistyped."""
    columns = {"chat": col(Session.chat_id), "person": col(Request.owner), "project": col(Session.project)}
    for name, column in columns.items():
        if (value := getattr(filters, name)) and not tx.exists(select(column).where(column == value)):
            return name
    return None


def owners_named(tx: Tx, name: str) -> list[str]:
    """Return the people who have made requests, and whose present name this is."""
    owners = select(Name.person).where(select(Request.id).where(Request.owner == Name.person).exists()).distinct()
    return [person for person, it in people.names_of(tx, tx.all(owners)).items() if it.casefold() == name.casefold()]


def _joined(filters: Filters) -> Iterator[_Plans]:
    if filters.chat:
        yield _in_sessions(col(Session.chat_id) == filters.chat)
    if filters.project:
        yield _in_sessions(col(Session.project) == filters.project)
    if filters.reason:
        yield _held_for(filters.reason)
    if filters.verdict:
        yield _answered(filters.verdict)


def _in_sessions(which: Condition) -> _Plans:
    return _Plans(
        sample=select(Request.session_id).join(Session).where(which),
        collect=col(Request.id).in_(select(Request.id).join(Session).where(which).correlate(None)),
        test=select(Session.id).where(Session.id == Request.session_id, which).exists(),
    )


def _held_for(reason: Reason) -> _Plans:
    """Look at the work as well as the decisions, because a failed Continue hands work back without a decision."""
    decided = select(StoredDecision.request_id).where(StoredDecision.reason == reason)
    held = select(Work.request_id).where(Work.reason == reason)
    return _Plans(
        sample=decided,
        collect=col(Request.id).in_(sa.union_all(decided, held)),
        test=decided.where(StoredDecision.request_id == Request.id).exists()
        | held.where(Work.request_id == Request.id).exists(),
    )


def _answered(verdict: Verdict) -> _Plans:
    parts = select(Reply.notice_id).where(Reply.verdict == verdict)
    answers = select(Notice.request_id).where(Notice.kind == NoticeKind.ANSWER)
    has_verdict = parts.where(Reply.notice_id == Notice.id).exists()
    return _Plans(
        sample=parts,
        collect=col(Request.id).in_(answers.where(col(Notice.id).in_(parts))),
        test=answers.where(Notice.request_id == Request.id, has_verdict).exists(),
    )


def _few(tx: Tx, sample: sa.Select[Any]) -> bool:
    return not tx.exists(sample.offset(FEW))
