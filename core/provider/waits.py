"""A session that waits for the provider is told once, on one card, which is then kept true."""

import time
from dataclasses import replace

from core.replies import notify
from storage import notice_types
from storage.db.database import Tx
from storage.notice_types import WaitStage
from storage.queries import notices, remaining_work, traces
from storage.states import WorkCause
from storage.tables import ProviderOutage, ProviderWait, Request, Turn
from storage.values import FilesChanged

CARD_SECONDS = 0.5
"""A new card waits this long, since it is dropped if nothing turns out to wait."""


def note_failure(tx: Tx, outage: ProviderOutage, turn: Turn) -> None:
    wait = tx.get(ProviderWait, turn.session_id) or begin(tx, tx.get_one(Request, turn.request_id))
    if turn.refused:
        wait.refused_at = time.time()
    show(tx, wait, outage, traces.files_changed(tx, [turn]) if turn.cut_off else None)


def begin(tx: Tx, request: Request) -> ProviderWait:
    return tx.insert(ProviderWait(session_id=request.session_id, request_id=request.id))


def show(tx: Tx, wait: ProviderWait, outage: ProviderOutage | None, changed: FilesChanged | None = None) -> None:
    """Without an outage, the session only waits for its turn, which the provider may refuse again."""
    if not outage:
        _update(tx, wait, "back")
        return
    before = shown(tx, wait)
    work = remaining_work.pending_in_session(tx, wait.session_id)
    if not changed and before and any(it.cause is WorkCause.CUT_OFF for it in work):  # That work is still to go on.
        changed = before.changed
    if (body := notice_types.ProviderWait("waiting", outage.cause, outage.resets_at, changed)) != before:
        delay = 0 if notify.overtake(tx, _card(wait)) else CARD_SECONDS
        notify.tell(tx, tx.get_one(Request, wait.request_id), body, card=_card(wait), delay=delay)


def end(tx: Tx, session_id: int, stage: WaitStage) -> None:
    if wait := tx.get(ProviderWait, session_id):
        _update(tx, wait, stage)
        tx.delete(wait)


def shown(tx: Tx, wait: ProviderWait) -> notice_types.ProviderWait | None:
    body = notices.body_of(tx, notices.last_on_card(tx, _card(wait)))
    return body if isinstance(body, notice_types.ProviderWait) else None


def _update(tx: Tx, wait: ProviderWait, stage: WaitStage) -> None:
    """A card that says the wait is over replaces an earlier one, and is never sent by itself."""
    if (before := shown(tx, wait)) and before.stage != stage and notify.overtake(tx, _card(wait)):
        notify.tell(tx, tx.get_one(Request, wait.request_id), replace(before, stage=stage), card=_card(wait))


def _card(wait: ProviderWait) -> str:
    return f"provider-wait/{wait.session_id}/{wait.since}"
