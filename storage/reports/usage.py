"""This module adds up requests, turns and tokens for `carryon usage`."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

import sqlalchemy as sa
from sqlmodel import col

from storage.db.database import Tx
from storage.queries import runs, usage
from storage.states import RunKind
from storage.tables import Fork, Request, Run, Session, Turn
from storage.values import Usage

Grouping = Literal["person", "project", "trigger"]
SCRIPTS = "(script)"
"""This stands for the runs of `carryon send`, which have no name."""

_KEYS: dict[Grouping, Any] = {
    "person": Request.owner,
    "project": Session.project,
    "trigger": sa.case((col(Run.kind) == RunKind.SCRIPT, SCRIPTS), else_=Run.name),
}


@dataclass
class Totals:
    requests: int = 0
    turns: int = 0
    used: Usage = field(default_factory=Usage)


def totals(tx: Tx, by: Grouping, since: float, until: float) -> dict[str, Totals]:
    """A request counts when it was made, and a turn when it began. A turn that the provider refused does not count."""
    found: dict[str, Totals] = defaultdict(Totals)

    def rows(table: type[Request | Turn | Fork], at: Any, *sums: Any) -> list[Any]:
        query = sa.select(_KEYS[by].label("grouped_by"), *sums).select_from(table)
        query = query if table is Request else query.join(Request)
        query = query.join(Session, col(Session.id) == Request.session_id)
        query = query.join(Run, runs.OF_REQUEST) if by == "trigger" else query
        return list(tx.connection().execute(query.where(at >= since, at < until).group_by(sa.column("grouped_by"))))

    for name, count in rows(Request, Request.created_at, sa.func.count()):
        found[name].requests = count
    begun = sa.func.count().filter(~col(Turn.refused))
    for name, count, *tokens in rows(Turn, usage.SPENT_AT[Turn], begun, *usage.sums(Turn)):
        found[name].turns, found[name].used = count, Usage(*map(int, tokens))
    for name, *tokens in rows(Fork, usage.SPENT_AT[Fork], *usage.sums(Fork)):
        found[name].used += Usage(*map(int, tokens))
    return dict(found)
