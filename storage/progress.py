"""The one card that shows how a long turn is getting on."""

import time

from storage import notices, requests
from storage.database import Tx
from storage.states import NoticeKind
from storage.tables import Request, Turn
from storage.values import Step


def show(tx: Tx, seen: Turn, step: Step | None) -> None:
    if turn := requests.still_live(tx, seen):
        notices.overtake(tx, _card(turn))
        _tell(tx, turn, step=step, ended=None)


def close(tx: Tx, turn: Turn) -> None:
    if notices.overtake(tx, _card(turn)):
        _tell(tx, turn, step=None, ended=turn.status)


def _tell(tx: Tx, turn: Turn, step: Step | None, ended: str | None) -> None:
    notices.tell(
        tx,
        tx.get_one(Request, turn.request_id),
        NoticeKind.PROGRESS,
        turn_id=turn.id,
        card=_card(turn),
        seconds=time.time() - turn.started_at,
        step=step,
        ended=ended,
    )


def _card(turn: Turn) -> str:
    return f"progress/{turn.id}"
