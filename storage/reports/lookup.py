"""This module finds the requests that an id refers to, for any id that an auditor may have."""

from sqlmodel import col, select

from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import inbox, requests
from storage.reports import runs
from storage.tables import Notice, Record, Reply, Request, Steer, Turn, Witness

COMMAND_RECORDS = (RecordKind.STOP_ASKED, RecordKind.PAUSE_ASKED, RecordKind.RESUMED)
"""In these records, the fact `by` is the id of the message that gave the command."""
TRANSACTION_SECONDS = 60
MOST_FOR_A_CALL = 20
"""Some providers give the first call of every turn the same id."""


def requests_of(tx: Tx, key: str) -> list[Request]:
    """Return the requests, oldest first. A command, the response to one, or a call's id can concern several."""
    ids = _named_by(tx, key) or _made_by_run(tx, key) or _shown_in(tx, key) or _commanded_by(tx, key)
    ids = ids or _called_in(tx, key)
    return tx.all(select(Request).where(col(Request.id).in_(ids)).order_by(col(Request.created_at)))


def _named_by(tx: Tx, key: str) -> set[str]:
    """Look up the id of a request or of one of its messages, of a turn (ours or the agent's), or of a /steer."""
    if request := tx.get(Request, requests.source_of(tx, key)):
        return {request.id}
    turn_id = steer.turn_id if (steer := tx.get(Steer, key)) else key
    return set(tx.all(select(Turn.request_id).where((col(Turn.id) == turn_id) | (col(Turn.native_id) == key))))


def _called_in(tx: Tx, call_id: str) -> set[str]:
    calls = select(Turn.request_id).join(Witness, col(Witness.native_turn_id) == Turn.native_id)
    return set(tx.all(calls.where(Witness.call_id == call_id).distinct().limit(MOST_FOR_A_CALL)))


def _made_by_run(tx: Tx, key: str) -> set[str]:
    run = runs.find(tx, key)
    return {run.message_id} if run and run.session_id and run.message_id else set()


def _shown_in(tx: Tx, message_id: str) -> set[str]:
    """Look up a message that the bot sent. An acknowledgement of a command concerns that command's requests."""
    if not (notice := tx.first(select(Notice).join(Reply).where(Reply.message_id == message_id))):
        return set()
    if notice.request_id:
        return {notice.request_id}
    return _named_by(tx, notice.reply_to) or _commanded_by(tx, notice.reply_to)


def _commanded_by(tx: Tx, message_id: str) -> set[str]:
    """Look up a command. Its immediate effects were recorded when it was read, and later ones were sent as replies."""
    if not (entry := inbox.message(tx, message_id)) or entry.consumed_at is None:
        return set()
    then = col(Record.at).between(entry.consumed_at, entry.consumed_at + TRANSACTION_SECONDS)
    commands = tx.all(select(Record).where(then, col(Record.kind).in_(COMMAND_RECORDS)))
    done = [record.request_id for record in commands if record.facts["by"] == message_id]
    replied = tx.all(select(Notice.request_id).where(Notice.reply_to == message_id))
    return {key for key in (*done, *replied) if key}
