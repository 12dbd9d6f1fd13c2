"""These queries read the corrections that people sent to a running turn with /steer."""

from collections.abc import Sequence

from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.audit import journal
from storage.db.database import Tx
from storage.queries import requests
from storage.states import SteerStatus
from storage.tables import Request, Steer, Turn

_OF_TURN = select(Steer).where(Steer.turn_id == bindparam("turn")).order_by(col(Steer.at))


def of_turns(tx: Tx, turns: Sequence[Turn]) -> list[Steer]:
    return [steer for turn in turns for steer in tx.all(_OF_TURN, turn=turn.id)]


def taken(tx: Tx, request: Request) -> list[str]:
    steers = of_turns(tx, requests.lineage(tx, request))
    return [journal.content(tx, steer.content_id) for steer in steers if steer.status is SteerStatus.TAKEN]


def id_for(request_id: str) -> str:
    """Name the correction that a queued request becomes. Its own turn, if it gets one, has the request's id."""
    return f"{request_id}/steer"


def passing(tx: Tx, request_id: str) -> Steer | None:
    """Return the correction that this request has become, if it was passed to a running turn."""
    return tx.get(Steer, id_for(request_id))
