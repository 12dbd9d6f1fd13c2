"""These queries say how long a live turn has been working."""

import time
from dataclasses import dataclass

from sqlmodel import select

from storage.db.database import Tx
from storage.db.tx import HERE
from storage.queries import questions, requests, sessions
from storage.states import State
from storage.tables import Request, Runtime, Turn

_LIVE = select(Turn.id).join(Runtime).where(requests.LIVE, Runtime.host == HERE)


@dataclass(frozen=True)
class Watched:
    turn: Turn
    rollout: str
    working: bool
    """This is False while the turn waits for a person, or is being interrupted."""
    seconds_worked: float


def due_keys(tx: Tx) -> dict[str, float]:
    return dict.fromkeys(tx.all(_LIVE), 0.0)


def watched(tx: Tx, turn_id: str) -> Watched | None:
    turn = tx.get_one(Turn, turn_id)
    if turn.ended_at is not None:
        return None
    request = tx.get_one(Request, turn.request_id)
    return Watched(
        turn,
        rollout=sessions.rollout_of(tx, turn.session_id),
        working=request.state is State.RUNNING and request.stopping_since is None,
        seconds_worked=time.time() - turn.started_at - questions.seconds_waited(tx, turn),
    )
