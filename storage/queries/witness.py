"""These functions store the witness records that come from the hooks' spool, and read them."""

from collections.abc import Sequence

from sqlalchemy import bindparam
from sqlalchemy.orm import aliased
from sqlmodel import col, select

from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.states import Choice, Reach
from storage.tables import Question, StoredTrace, Turn, Witness
from storage.values import WitnessedCall

MAX_INDEXED_BYTES = 2000  # PostgreSQL refuses an index entry of about 2,700 bytes.

_REQUEST_OF = select(Turn.request_id).where(Turn.native_id == bindparam("native"))


def torn_record(name: str, at: float, thread_id: str, turn_id: str) -> Witness:
    """Make a placeholder for a record that cannot be read or stored. Its ids are empty if they are unknown too."""
    return Witness(
        id=name,
        at=at,
        thread_id=thread_id,
        native_turn_id=turn_id,
        call_id="",
        tool="",
        before=False,
        may_write=True,
        content_id=None,
    )


def store(tx: Tx, sightings: Sequence[tuple[Witness, str]]) -> None:
    for row, command in sightings:
        if tx.get(Witness, row.id):
            continue
        if not _can_be_stored(tx, row.call_id):
            row = torn_record(row.id, row.at, row.thread_id, row.native_turn_id)
        if row.before:
            request_id = tx.first(_REQUEST_OF, native=row.native_turn_id)
            facts = {"thread": row.thread_id, "native": row.native_turn_id, "call": row.call_id, "tool": row.tool}
            row.content_id = journal.keep(tx, RecordKind.WITNESSED, request_id, command, **facts)
        row.host = tx.host
        tx.insert(row)


def _can_be_stored(tx: Tx, call_id: str) -> bool:
    """The model's provider chooses a call's id. Only on PostgreSQL does a host have a name."""
    return "\0" not in call_id and not (tx.host and len(call_id.encode()) > MAX_INDEXED_BYTES)


def calls(tx: Tx, first: Turn, turn_ids: Sequence[str] = ()) -> tuple[WitnessedCall, ...]:
    """Return the thread's calls in the order they began: all since `first` started, and those of these turns."""
    # File times run a little behind the clock, and the clock can be set back, so time alone is not enough.
    since = (col(Witness.thread_id) == first.thread_id) & (col(Witness.at) >= first.started_at)
    rows = tx.all(
        select(Witness)
        .where(since | col(Witness.native_turn_id).in_(turn_ids))
        .order_by(col(Witness.at), col(Witness.id))
    )
    returned = {row.call_id for row in rows if not row.before}
    return tuple(
        WitnessedCall(
            row.call_id,
            row.native_turn_id,
            row.tool,
            journal.content(tx, row.content_id),
            row.call_id in returned,
        )
        for row in rows
        if row.content_id
    )


def call_ids(tx: Tx, turn_ids: Sequence[str]) -> set[str]:
    """Return the ids of the calls that began in these native turns."""
    return set(tx.all(select(Witness.call_id).where(col(Witness.native_turn_id).in_(turn_ids), Witness.before)))


def without_record(tx: Tx, turns: Sequence[Turn], running: Sequence[str]) -> set[str]:
    """Return the running calls that may have begun in these turns, because a record of those is torn."""
    unseen = {call_id for call_id in running if not beginning(tx, turns[-1].thread_id, call_id)}
    return unseen if unseen and torn(tx, turns) else set()


def beginning(tx: Tx, thread_id: str, call_id: str) -> Witness | None:
    """Return what the hook saw just before this call."""
    if not _can_be_stored(tx, call_id):
        return None
    seen = select(Witness).where(Witness.thread_id == thread_id, Witness.call_id == call_id, Witness.before)
    return tx.first(seen.order_by(col(Witness.at).desc()))


def command_of(tx: Tx, thread_id: str, call_id: str) -> str | None:
    seen = beginning(tx, thread_id, call_id)
    return journal.content(tx, seen.content_id) if seen and seen.content_id else None


def torn(tx: Tx, turns: Sequence[Turn]) -> int:
    """Count the torn records of this thread, and those of an unknown thread from while these turns ran."""
    own = (col(Witness.thread_id) == turns[0].thread_id) & (col(Witness.at) >= turns[0].started_at)
    own |= col(Witness.native_turn_id).in_([turn.native_id for turn in turns if turn.native_id])
    unknown = select(Witness.at).where(Witness.thread_id == "", Witness.host == tx.host)
    times = tx.all(unknown.where(Witness.at >= turns[0].started_at))
    meanwhile = sum(any(turn.started_at <= at <= (turn.ended_at or at) for turn in turns) for at in times)
    return meanwhile + len(tx.all(select(Witness.id).where(own, Witness.tool == "")))


def folders_written(tx: Tx, since: Turn, *, also_live: bool) -> set[str]:
    """Return the folders in which other sessions' calls may have written since this turn began.

    A call counts unless its trace shows that it changed nothing. A live turn's calls may have no trace yet.
    """
    others = select(Turn.folder).join(Witness, col(Witness.native_turn_id) == Turn.native_id)
    let_out = select(Question.id).where(Question.turn_id == Turn.id, Question.choice != Choice.DECLINE).exists()
    before = aliased(Witness)
    harmless = (
        select(before.id)
        .join(StoredTrace, col(StoredTrace.witness_id) == before.id)
        .where(before.call_id == Witness.call_id, before.native_turn_id == Witness.native_turn_id)
        .where(StoredTrace.changed == 0, StoredTrace.reach != Reach.ANYTHING)
    )
    others = others.where(Witness.host == tx.host, Turn.session_id != since.session_id, col(Turn.writable) | let_out)
    others = others if also_live else others.where(col(Turn.ended_at).is_not(None))
    return set(tx.all(others.where(Witness.may_write, Witness.at >= since.started_at, ~harmless.exists()).distinct()))
