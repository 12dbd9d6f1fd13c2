"""The export gives the records as they are stored, so that they can be checked elsewhere.

They are read by ranges of ids, each range in a short snapshot.
"""

from typing import Any

import sqlalchemy as sa
from sqlmodel import SQLModel, col, select

from storage.db.database import Tx
from storage.reports.filters import Filters, in_period, on_requests
from storage.tables import Content, Record, Request

_RECORDS = SQLModel.metadata.tables["records"]
_ROWS = sa.select(_RECORDS, col(Content.salt), col(Content.body).label("content")).outerjoin_from(_RECORDS, Content)

COLUMNS = list(_ROWS.selected_columns.keys())


def span(tx: Tx, filters: Filters) -> range:
    """Return the range of ids that contains the period's records."""
    ends = select(sa.func.min(Record.id), sa.func.max(Record.id)).where(*in_period(Record.at, filters))
    first, last = tx.all(ends)[0]
    return range(0) if first is None else range(first, last + 1)


def rows(tx: Tx, filters: Filters, ids: range) -> list[dict[str, Any]]:
    """Return the matching records. The period applies to the records, and the other filters to their requests."""
    query = _ROWS.where(col(Record.id).between(ids[0], ids[-1]), *in_period(Record.at, filters))
    if wanted := list(on_requests(tx, filters)):
        query = query.where(select(Request.id).where(Request.id == Record.request_id, *wanted).exists())
    return [dict(row) for row in tx.connection().execute(query.order_by(col(Record.id))).mappings()]
