"""These queries list requests in order of time, one page at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from sqlmodel import col, select

from storage.db.database import Tx
from storage.queries import people, requests
from storage.reports import status
from storage.reports.filters import Filters, in_period, on_requests
from storage.states import NoticeKind, Reason, Verdict
from storage.tables import Notice, Reply, Request, Session, StoredDecision, Work
from storage.values import RequestContent

_AT, _ID = col(Request.created_at), col(Request.id)


@dataclass(frozen=True)
class Summary:
    request: Request
    session: Session
    content: RequestContent
    status: status.Status
    reason: Reason | None
    """Its remaining work is held for this reason, or was when it was closed or continued."""
    reasons: list[Reason]
    """These are all the reasons for which it was ever held, in order."""
    verdict: Verdict | None
    """This is the worst verdict among its answers."""
    owner_name: str | None
    children: list[str]


def newest(tx: Tx, filters: Filters, limit: int, before: Request | None = None) -> list[str]:
    """Return ids, newest first. Requests that arrive meanwhile do not shift a page that is given by `before`."""
    earlier = [sa.tuple_(_AT, _ID) < (before.created_at, before.id)] if before else []
    matching = select(_ID).where(*earlier, *in_period(_AT, filters), *on_requests(tx, filters))
    return tx.all(matching.order_by(_AT.desc(), _ID.desc()).limit(limit))


def summaries(tx: Tx, ids: list[str]) -> list[Summary]:
    reasons, verdicts, statuses = _reasons(tx, ids), _verdicts(tx, ids), status.of(tx, ids)
    present = dict(tx.all(select(Work.request_id, Work.reason).where(col(Work.request_id).in_(ids))))
    children = tx.all(select(Request.parent_id, _ID).where(col(Request.parent_id).in_(ids)).order_by(_AT))
    rows = tx.all(select(Request, Session).join(Session).where(_ID.in_(ids)))
    names = people.names_of(tx, (request.owner for request, _ in rows))
    found = {
        request.id: Summary(
            request=request,
            session=session,
            content=requests.content_of(tx, request),
            status=statuses[request.id],
            reason=present.get(request.id),
            reasons=reasons[request.id],
            verdict=verdicts.get(request.id),
            owner_name=names.get(request.owner),
            children=[child for parent, child in children if parent == request.id],
        )
        for request, session in rows
    }
    return [found[key] for key in ids]


def oldest(tx: Tx, filters: Filters, limit: int, after: Request | None = None) -> Sequence[Request]:
    later = [sa.tuple_(_AT, _ID) > (after.created_at, after.id)] if after else []
    matching = select(Request).where(*later, *in_period(_AT, filters), *on_requests(tx, filters))
    return tx.all(matching.order_by(_AT, _ID).limit(limit))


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
