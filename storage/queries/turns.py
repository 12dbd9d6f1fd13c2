"""These queries read turns. Those for the turns of one request are in `requests`."""

import sqlalchemy as sa
from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.db.database import Tx
from storage.queries import requests
from storage.tables import Turn

_LAST_NUMBER = select(sa.func.max(Turn.number)).where(Turn.session_id == bindparam("session"))


def last_number(tx: Tx, session_id: int) -> int:
    """Return the number of the session's newest turn, or 0 if it has had none."""
    return tx.first(_LAST_NUMBER, session=session_id) or 0


def live(tx: Tx) -> list[Turn]:
    """Return the live turns of every host."""
    return tx.all(select(Turn).where(requests.LIVE))


def since(tx: Tx, first: Turn) -> list[Turn]:
    """Return this turn and the later turns of its session, oldest first."""
    found = select(Turn).where(Turn.session_id == first.session_id, Turn.number >= first.number)
    return tx.all(found.order_by(col(Turn.number)))


def with_native_id(tx: Tx, native_id: str | None) -> Turn | None:
    return tx.first(select(Turn).where(Turn.native_id == native_id))
