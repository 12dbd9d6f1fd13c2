"""Show the progress of a long turn on one card, and notify the chat if the model does not answer."""

import time

from core.continuation import card
from core.replies import notify
from storage import notice_types
from storage.db.database import Tx
from storage.queries import notices, requests
from storage.states import TurnStatus
from storage.tables import ProviderWait, Request, Turn
from storage.values import Step


def show(tx: Tx, seen: Turn, step: Step | None) -> None:
    """A goal shows its progress on its own card."""
    if (turn := _worth_showing(tx, seen)) and not card.show_round(tx, tx.get_one(Request, turn.request_id), step):
        notify.overtake(tx, _card(turn))
        _tell(tx, turn, step=step, ended=None)


def provider_is_slow(tx: Tx, seen: Turn, provider: str | None, seconds: float, retrying: bool) -> None:
    """Notify the chat at most twice in a turn: once that the provider is silent, and once that calls are retried."""
    if _worth_showing(tx, seen) and not notices.was_posted(tx, key := f"provider/{seen.id}/{retrying}"):
        slow = notice_types.ProviderSlow(provider, seconds, retrying)
        notify.tell(tx, tx.get_one(Request, seen.request_id), slow, turn_id=seen.id, card=key)


def close(tx: Tx, turn: Turn) -> None:
    if notify.overtake(tx, _card(turn)):
        _tell(tx, turn, step=None, ended=turn.status)


def _worth_showing(tx: Tx, seen: Turn) -> Turn | None:
    """A session that waits for the provider has been told so, and hears nothing of each probe."""
    return None if tx.get(ProviderWait, seen.session_id) else requests.still_live(tx, seen)


def _tell(tx: Tx, turn: Turn, step: Step | None, ended: TurnStatus | None) -> None:
    progress = notice_types.Progress(time.time() - turn.started_at, step, ended)
    notify.tell(tx, tx.get_one(Request, turn.request_id), progress, turn_id=turn.id, card=_card(turn))


def _card(turn: Turn) -> str:
    return f"progress/{turn.id}"
