"""These queries count all the requests that match some filters, with the conditions that the list uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlmodel import col

from storage.db.database import Tx
from storage.reports.filters import Filters, in_period, on_requests
from storage.reports.status import STATUS
from storage.tables import Request, StoredDecision, Work

_AT = col(Request.created_at)


@dataclass(frozen=True)
class Counts:
    """Each key is the number of a period, and a status or a reason."""

    statuses: dict[tuple[int, str], int]
    reasons: dict[tuple[int, str], int]
    """A request counts once for each reason for which it was ever held."""


def span(tx: Tx, filters: Filters) -> tuple[float, float] | None:
    """Return the times of the oldest and the newest request that match."""
    times = sa.select(_AT).where(*in_period(_AT, filters), *on_requests(tx, filters))
    first = tx.first(times.order_by(_AT))
    return None if first is None else (first, tx.first(times.order_by(_AT.desc())))


def by_period(tx: Tx, filters: Filters, starts: Sequence[float]) -> Counts:
    matching = [*in_period(_AT, filters), *on_requests(tx, filters)]
    period = _period(starts, 0, len(starts)).label("period")
    held = sa.union(
        *(
            sa.select(col(table.request_id), col(table.reason)).where(
                col(table.reason) == filters.reason if filters.reason else col(table.reason).is_not(None)
            )
            for table in (StoredDecision, Work)
        )
    ).subquery()
    reasons = sa.select(period, held.c.reason).join_from(held, Request, col(Request.id) == held.c.request_id)
    return Counts(
        _counted(tx, sa.select(period, STATUS.label("status")).select_from(Request).where(*matching)),
        _counted(tx, reasons.where(*matching)),
    )


def _period(starts: Sequence[float], low: int, high: int) -> sa.ColumnElement[int]:
    """Find a request's period by halving. The periods differ in length where the clocks change."""
    if high - low == 1:
        return sa.literal(low)
    middle = (low + high) // 2
    return sa.case((starts[middle] > _AT, _period(starts, low, middle)), else_=_period(starts, middle, high))


def _counted(tx: Tx, pairs: sa.Select[int, Any]) -> dict[tuple[int, str], int]:
    columns = pairs.subquery().c
    counted = tx.all(sa.select(*columns, sa.func.count()).group_by(*columns))
    return {(period, str(name)): count for period, name, count in counted}
