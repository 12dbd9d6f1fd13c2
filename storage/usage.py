"""Tokens used. Each turn keeps its own, so they add up by request and by owner."""

from collections.abc import Sequence
from dataclasses import asdict, fields

import sqlalchemy as sa
from sqlmodel import select

from storage import requests
from storage.database import Tx
from storage.tables import Request, Turn
from storage.values import Usage

_COUNTS = [field.name for field in fields(Usage)]


def note(tx: Tx, seen: Turn, so_far: Usage) -> None:
    if turn := requests.still_live(tx, seen):
        turn.sqlmodel_update(asdict(so_far))


def of(turns: Sequence[Turn]) -> Usage:
    return Usage(*(sum(getattr(turn, count) for turn in turns) for count in _COUNTS))


def of_owner(tx: Tx, owner: str) -> Usage:
    sums = [sa.func.coalesce(sa.func.sum(getattr(Turn, count)), 0) for count in _COUNTS]
    return Usage(*map(int, tx.exec(select(*sums).select_from(Turn).join(Request).where(Request.owner == owner)).one()))
