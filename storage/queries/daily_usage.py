"""These queries add up the tokens that count against a daily limit."""

from collections.abc import Collection

import sqlalchemy as sa
from sqlmodel import col, select

from storage.db.database import Tx
from storage.queries import usage
from storage.tables import Request, Run
from storage.values import Usage


def of_trigger(tx: Tx, name: str, since: float) -> Usage:
    return usage.total(tx, _from_triggers([name]), since)


def of_person(tx: Tx, person: str, triggers: Collection[str], since: float) -> Usage:
    """The runs of these triggers are left out."""
    return usage.total(tx, (col(Request.owner) == person) & ~_from_triggers(triggers), since)


def _from_triggers(names: Collection[str]) -> sa.ColumnElement[bool]:
    sources = select(Run.message_id).where(col(Run.name).in_(names), col(Run.message_id).is_not(None))
    return col(Request.source_id).in_(sources)
