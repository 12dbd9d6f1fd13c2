"""These queries read the traces of calls, and find the calls that have none yet."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.audit import journal
from storage.db.database import Tx
from storage.queries import requests, terminals, witness
from storage.states import Choice, Reach
from storage.tables import Question, StoredTrace, Terminal, Turn, Witness
from storage.values import FilesChanged, Trace

MAX_FILES_KEPT = 50
CLOCK_LAG_SECONDS = 1
"""File times run a little behind the clock."""

_SINCE = (
    select(Witness, StoredTrace.witness_id)
    .outerjoin(StoredTrace)
    .where(Witness.thread_id == bindparam("thread"), Witness.at >= bindparam("since"))
)


@dataclass(frozen=True)
class Untraced:
    call_id: str
    tool: str
    before: str
    after: Sequence[str]
    """These two are the ids of the witness's records."""
    at: float


def untraced(tx: Tx, thread_id: str, since: float) -> list[Untraced]:
    """Leave out calls that share an id, since it is unknown which end belongs to which."""
    rows = tx.all(_SINCE, thread=thread_id, since=since - CLOCK_LAG_SECONDS)
    after, uses = defaultdict(list), Counter(seen.call_id for seen, _ in rows if seen.before)
    for seen, _ in rows:
        if not seen.before:
            after[seen.call_id].append(seen.id)
    begun = (seen for seen, traced in rows if seen.before and not traced and uses[seen.call_id] == 1)
    return [Untraced(seen.call_id, seen.tool, seen.id, after[seen.call_id], seen.at) for seen in begun]


def with_calls(tx: Tx, turns: Sequence[Turn]) -> list[tuple[Witness, Trace | None]]:
    """Return each call that began in these turns, with its trace if it has one."""
    native_ids = [turn.native_id for turn in turns if turn.native_id]
    begun = select(Witness, StoredTrace).outerjoin(StoredTrace).where(col(Witness.native_turn_id).in_(native_ids))
    rows = tx.all(begun.where(Witness.before).order_by(col(Witness.at)))
    return [(seen, _value(tx, stored) if stored else None) for seen, stored in rows]


def of_turns(tx: Tx, turns: Sequence[Turn]) -> dict[str, Trace]:
    """Map the id of each measured call to its trace. An id that was used twice counts as not measured."""
    calls = with_calls(tx, turns)
    uses = Counter(seen.call_id for seen, _ in calls)
    return {seen.call_id: trace for seen, trace in calls if trace and uses[seen.call_id] == 1}


def files_changed(tx: Tx, turns: Sequence[Turn]) -> FilesChanged:
    """A call that only reads is left out, since its trace can hold only what others have changed."""
    found = [trace for seen, trace in with_calls(tx, turns) if seen.may_write]
    measured = [trace for trace in found if trace]
    files = [*dict.fromkeys(name for trace in measured for name in trace.files)]
    return FilesChanged(
        tuple(sorted(files, key=lambda name: ".git/" in name)[:MAX_FILES_KEPT]),
        more=len(files) > MAX_FILES_KEPT or any(trace.changed > len(trace.files) for trace in measured),
        unmeasured=None in found or (bool(turns) and witness.torn(tx, turns) > 0),
        outside=any(trace.reach is not Reach.SANDBOX for trace in measured),
    )


def _value(tx: Tx, stored: StoredTrace) -> Trace:
    files = tuple(journal.content(tx, stored.files_id) or ()) if stored.files_id else ()
    return Trace(stored.changed, stored.reach, files, tuple(stored.left_open.split()), tuple(stored.concluded.split()))


def approvals_in_force(tx: Tx, turn: Turn) -> list[Question]:
    """Return what was allowed for the session, and all since this turn began, since its commands may outlast it."""
    given = select(Question).join(Turn).where(Turn.session_id == turn.session_id, Turn.runtime_id == turn.runtime_id)
    since = (col(Turn.number) >= turn.number) & (col(Question.choice) == Choice.ALLOW)
    return tx.all(given.where(since | (col(Question.choice) == Choice.ALLOW_FOR_SESSION)))


def may_be_writing(tx: Tx, thread_id: str) -> bool:
    """Return whether the thread has a live turn or a live terminal."""
    background = select(Terminal.id).join(Turn).where(terminals.LIVE, Turn.thread_id == thread_id)
    return requests.live_in_thread(tx, thread_id) is not None or tx.exists(background)
