"""/steer corrects a running turn. A correction is sent at most once, and the turn's history shows if it arrived."""

import asyncio
import contextlib
from collections.abc import Sequence

from core.agents.errors import Refused
from core.replies import notify
from core.runtime.manager import RuntimeManager
from core.turns.reference import reference_to
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Database, Tx
from storage.queries import requests, steers
from storage.states import NoticeKind, State, SteerStatus, TurnKind
from storage.tables import Question, Request, Session, Steer, Turn

LOOK_SECONDS = 0.05


def running_turn(tx: Tx, session: Session | None) -> Turn | None:
    """Return the session's turn, if it has one that can take a correction."""
    turn = requests.live_turn(tx, session.id) if session else None
    if not turn or turn.kind is TurnKind.COMPACT:
        return None
    return turn if tx.get_one(Request, turn.request_id).stopping_since is None else None


def add(tx: Tx, steer_id: str, sender: str, turn: Turn, text: str, passed: str | None = None) -> None:
    """`passed` is the queued request whose text this is, if any."""
    content_id = journal.keep(tx, RecordKind.STEERED, turn.request_id, text, turn=turn.id, by=sender, passed=passed)
    tx.insert(Steer(id=steer_id, turn_id=turn.id, sender=sender, content_id=content_id, request_id=passed))


async def send(db: Database, runtime: RuntimeManager, steer_id: str) -> Turn | None:
    """Return the turn if the agent has accepted the correction. Only its history shows that the model read it."""
    while await db.read(is_early, steer_id):
        await asyncio.sleep(LOOK_SECONDS)
    if claimed := await db.write(claim, steer_id):
        turn, text = claimed
        while await db.read(requests.still_live, turn):
            with contextlib.suppress(Refused):  # It is refused just after the turn was accepted.
                await (await runtime.attach(start=False)).steer(reference_to(turn), steer_id, text)
                return turn
            await asyncio.sleep(LOOK_SECONDS)
    return None


def is_early(tx: Tx, steer_id: str) -> bool:
    """Return whether the agent has not yet named the turn that the correction is for."""
    steer = tx.get_one(Steer, steer_id)
    return steer.status is SteerStatus.ASKED and not tx.get_one(Turn, steer.turn_id).native_id


def claim(tx: Tx, steer_id: str) -> tuple[Turn, str] | None:
    """Mark the correction as sent, and return its turn and text. Return None if it was sent before, or is too late."""
    steer = tx.get_one(Steer, steer_id)
    if steer.status is not SteerStatus.ASKED:
        return None
    if steer.request_id and tx.get_one(Request, steer.request_id).state is not State.QUEUED:
        return None
    steer.status = SteerStatus.SENT
    return tx.get_one(Turn, steer.turn_id), journal.content(tx, steer.content_id)


def settle(tx: Tx, turn: Turn, inputs: Sequence[str]) -> None:
    """Store which corrections the ended turn had among its inputs, and report the others as missed."""
    for steer in steers.of_turns(tx, [turn]):
        steer.status = SteerStatus.TAKEN if steer.id in inputs else SteerStatus.MISSED
        journal.record(tx, RecordKind.STEER_SETTLED, turn.request_id, steer=steer.id, status=steer.status)
        if steer.status is SteerStatus.MISSED and not steer.request_id:  # Such a request now runs by itself.
            request = tx.get_one(Request, turn.request_id)
            if tx.get(Question, steer.id):
                notify.tell(tx, request, NoticeKind.ANSWER_MISSED)
            else:
                notify.tell(tx, request, NoticeKind.STEER_MISSED, reply_to=steer.id)
