"""Show the progress of a long turn on one card, and notify the chat if the model does not answer."""

import time
from typing import Any

from core.replies import notify
from storage.db.database import Tx
from storage.queries import notices, requests
from storage.states import NoticeKind
from storage.tables import Request, Turn
from storage.values import Step


def show(tx: Tx, seen: Turn, step: Step | None) -> None:
    if turn := requests.still_live(tx, seen):
        notify.overtake(tx, _card(turn))
        _tell(tx, turn, step=step, ended=None)


def provider_is_slow(tx: Tx, seen: Turn, provider: str | None, seconds: float, retrying: bool) -> None:
    """Notify the chat at most twice in a turn: once that the provider is silent, and once that calls are retried."""
    if requests.still_live(tx, seen) and not notices.was_posted(tx, card := f"provider/{seen.id}/{retrying}"):
        params: dict[str, Any] = {"provider": provider, "seconds": seconds, "retrying": retrying}
        notify.tell(
            tx, tx.get_one(Request, seen.request_id), NoticeKind.PROVIDER_SLOW, turn_id=seen.id, card=card, **params
        )


def close(tx: Tx, turn: Turn) -> None:
    if notify.overtake(tx, _card(turn)):
        _tell(tx, turn, step=None, ended=turn.status)


def _tell(tx: Tx, turn: Turn, step: Step | None, ended: str | None) -> None:
    notify.tell(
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
