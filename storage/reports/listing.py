"""These queries list requests in order of time, one page at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from sqlmodel import col, select

from storage.db.database import Tx
from storage.queries import people, requests
from storage.reports.filters import Condition, Filters, in_period, on_requests
from storage.states import NoticeKind, Reason, State, Verdict
from storage.tables import Notice, Reply, Request, Session, StoredDecision, Work
from storage.values import RequestContent

_AT, _ID = col(Request.created_at), col(Request.id)


@dataclass(frozen=True)
class Summary:
    request: Request
    session: Session
    content: RequestContent
    reasons: list[Reason]
    """These are all the reasons for which it was ever held, in order."""
    verdict: Verdict | None
    """This is the worst verdict among its answers."""
    owner_name: str | None


@dataclass(frozen=True)
class Page:
    summaries: list[Summary]
    more: bool


@dataclass(frozen=True)
class Point:
    """A point holds what a chart needs to know about one request."""

    at: float
    state: State
    reasons: list[Reason]


def page(tx: Tx, filters: Filters, limit: int, before: Request | None = None) -> Page:
    """Return a page, newest first. Requests that arrive meanwhile do not shift a page that is given by `before`."""
    newest = select(_ID).where(*_older(tx, filters, before)).order_by(_AT.desc(), _ID.desc())
    found = tx.all(newest.limit(limit + 1))
    ids = found[:limit]
    reasons, verdicts = _reasons(tx, ids), _verdicts(tx, ids)
    summaries = {
        request.id: Summary(
            request,
            session,
            requests.content_of(tx, request),
            reasons[request.id],
            verdicts.get(request.id),
            people.name_of(tx, request.owner),
        )
        for request, session in tx.all(select(Request, Session).join(Session).where(_ID.in_(ids)))
    }
    return Page([summaries[key] for key in ids], more=len(found) > limit)


def points(tx: Tx, filters: Filters, limit: int, before: Request | None = None) -> list[Point]:
    newest = select(_ID, _AT, col(Request.state)).where(*_older(tx, filters, before)).order_by(_AT.desc(), _ID.desc())
    rows = tx.all(newest.limit(limit))
    reasons = _reasons(tx, [key for key, _, _ in rows])
    return [Point(at, state, reasons[key]) for key, at, state in rows]


def oldest(tx: Tx, filters: Filters, limit: int, after: Request | None = None) -> Sequence[Request]:
    later = [sa.tuple_(_AT, _ID) > (after.created_at, after.id)] if after else []
    matching = select(Request).where(*later, *in_period(_AT, filters), *on_requests(tx, filters))
    return tx.all(matching.order_by(_AT, _ID).limit(limit))


def _older(tx: Tx, filters: Filters, before: Request | None) -> list[Condition]:
    earlier = [sa.tuple_(_AT, _ID) < (before.created_at, before.id)] if before else []
    return [*earlier, *in_period(_AT, filters), *on_requests(tx, filters)]


def _reasons(tx: Tx, ids: list[str]) -> defaultdict[str, list[Reason]]:
    decided = select(StoredDecision.request_id, StoredDecision.reason).where(col(StoredDecision.request_id).in_(ids))
    held = select(Work.request_id, Work.reason).where(col(Work.request_id).in_(ids))
    reasons = defaultdict[str, list[Reason]](list)
    for key, reason in (*tx.all(decided.order_by(col(StoredDecision.id))), *tx.all(held)):
        if reason and reason not in reasons[key]:
            reasons[key].append(reason)
    return reasons


def _verdicts(tx: Tx, ids: list[str]) -> dict[str | None, Verdict]:
    parts = select(Notice.request_id, col(Reply.verdict)).join(Reply).where(Notice.kind == NoticeKind.ANSWER)
    judged = [(key, verdict) for key, verdict in tx.all(parts.where(col(Notice.request_id).in_(ids))) if verdict]
    return dict(sorted(judged, key=lambda part: list(Verdict).index(part[1])))
