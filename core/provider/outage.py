"""These transactions open an outage when an agent's provider refuses a turn, and end it when a probe gets an answer."""

import time

from core.provider import waits
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.queries import provider, usage
from storage.states import Failure
from storage.tables import ProviderOutage, Session, Turn
from storage.values import Usage

FIRST_WAIT_SECONDS = 4
LONGEST_WAIT_SECONDS = 600


def note_failure(tx: Tx, turn: Turn, cause: Failure, resets_at: float | None) -> None:
    """Only a probe's failure lengthens the wait. Turns that were running already fail for the same reason."""
    now, agent = time.time(), tx.get_one(Session, turn.session_id).agent
    if not (outage := provider.outage(tx, agent)):
        retry_at = now + FIRST_WAIT_SECONDS
        outage = tx.insert(ProviderOutage(host=tx.host, agent=agent, cause=cause, failed_at=now, retry_at=retry_at))
    elif outage.probe == turn.id:
        outage.cause, outage.resets_at, outage.failed_probes = cause, None, outage.failed_probes + 1
        outage.failed_at = now
        outage.retry_at = now + min(FIRST_WAIT_SECONDS * 2 ** min(outage.failed_probes, 20), LONGEST_WAIT_SECONDS)
    if resets_at and resets_at > now + FIRST_WAIT_SECONDS:
        outage.cause, outage.resets_at, outage.retry_at, outage.failed_probes = cause, resets_at, resets_at, 0
    journal.record(tx, RecordKind.PROVIDER_AWAITED, turn.request_id, turn=turn.id, cause=cause, until=outage.retry_at)
    waits.note_failure(tx, outage, turn)
    tx.wake(Topic.PROVIDER)


def note_start(tx: Tx, turn: Turn) -> None:
    if outage := _outage_of(tx, turn):
        outage.probe = turn.id


def note_usage(tx: Tx, turn: Turn, so_far: Usage) -> None:
    """A turn that has used tokens has had an answer, so the other chats need not wait for its end."""
    usage.note(tx, turn, so_far)
    if tx.get_one(Turn, turn.id).ended_at is None:
        note_answer(tx, turn)


def note_answer(tx: Tx, turn: Turn) -> None:
    if (outage := _outage_of(tx, turn)) and outage.probe == turn.id:
        tx.delete(outage)
        journal.record(tx, RecordKind.PROVIDER_BACK, turn.request_id, turn=turn.id)
        tx.wake(Topic.TURNS, Topic.PROVIDER)
    waits.end(tx, turn.session_id, "back")


def retry_now(tx: Tx, session: Session, request_id: str, by: str) -> bool:
    """Let the next probe start at once. Return False if there is no outage."""
    if not (outage := provider.outage(tx, session.agent, session.host)):
        return False
    outage.retry_at = 0
    journal.record(tx, RecordKind.RETRY_ASKED, request_id, by=by)
    tx.wake(Topic.TURNS)
    return True


def _outage_of(tx: Tx, turn: Turn) -> ProviderOutage | None:
    return provider.outage(tx, tx.get_one(Session, turn.session_id).agent)
