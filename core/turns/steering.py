"""/steer corrects a running turn. A correction is sent at most once, and the turn's history shows if it arrived."""

from collections.abc import Sequence

from core.replies import notify
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import steers
from storage.states import NoticeKind, SteerStatus
from storage.tables import Request, Steer, Turn
from storage.values import Origin


def add(tx: Tx, origin: Origin, turn: Turn, text: str) -> None:
    content_id = journal.keep(tx, RecordKind.STEERED, turn.request_id, text, turn=turn.id, by=origin.sender)
    tx.insert(Steer(id=origin.message_id, turn_id=turn.id, sender=origin.sender, content_id=content_id))


def is_early(tx: Tx, steer_id: str) -> bool:
    """Return whether the agent has not yet named the turn that the correction is for."""
    steer = tx.get_one(Steer, steer_id)
    return steer.status is SteerStatus.ASKED and not tx.get_one(Turn, steer.turn_id).native_id


def claim(tx: Tx, steer_id: str) -> tuple[Turn, str] | None:
    """Mark the correction as sent, and return its turn and text. Return None if it was sent before, or is too late."""
    steer = tx.get_one(Steer, steer_id)
    if steer.status is not SteerStatus.ASKED:
        return None
    steer.status = SteerStatus.SENT
    return tx.get_one(Turn, steer.turn_id), journal.content(tx, steer.content_id)


def settle(tx: Tx, turn: Turn, inputs: Sequence[str]) -> None:
    """Store which corrections the ended turn had among its inputs, and report the others as missed."""
    for steer in steers.of_turns(tx, [turn]):
        steer.status = SteerStatus.TAKEN if steer.id in inputs else SteerStatus.MISSED
        journal.record(tx, RecordKind.STEER_SETTLED, turn.request_id, steer=steer.id, status=steer.status)
        if steer.status is SteerStatus.MISSED:
            notify.tell(tx, tx.get_one(Request, turn.request_id), NoticeKind.STEER_MISSED, reply_to=steer.id)
