"""Each turn and conversion stores the tokens that it used. These queries add them up by request and by owner."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

import sqlalchemy as sa
from sqlmodel import col, select

from storage.db.database import Tx
from storage.queries import requests
from storage.tables import Fork, Request, Turn
from storage.values import Usage

_COUNTS = [field.name for field in fields(Usage)]
SPENT_AT = {Turn: col(Turn.started_at), Fork: col(Request.created_at)}
"""A conversion has no time of its own, so it takes its request's."""


def note(tx: Tx, seen: Turn, so_far: Usage) -> None:
    if turn := requests.still_live(tx, seen):
        turn.sqlmodel_update(asdict(so_far))


def of(spenders: Sequence[Turn | Fork]) -> Usage:
    return Usage(*(sum(getattr(spender, count) for spender in spenders) for count in _COUNTS))


def of_request(tx: Tx, request_id: str) -> Usage:
    return total(tx, col(Request.id) == request_id)


def of_owner(tx: Tx, owner: str) -> Usage:
    return total(tx, col(Request.owner) == owner)


def total(tx: Tx, which: sa.ColumnElement[bool], since: float = 0) -> Usage:
    def spent_by(table: type[Turn | Fork]) -> Usage:
        query = select(*sums(table)).select_from(table).join(Request).where(which, SPENT_AT[table] >= since)
        return Usage(*map(int, tx.all(query)[0]))

    return spent_by(Turn) + spent_by(Fork)


def sums(table: type[Turn | Fork]) -> list[Any]:
    return [sa.func.coalesce(sa.func.sum(getattr(table, count)), 0) for count in _COUNTS]
