"""This module blanks contents that are old and no longer needed, one batch in each transaction."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlmodel import col, select

from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries.requests import source_of
from storage.retention import needs
from storage.states import NoticeKind
from storage.tables import Content, Notice, Record, Request, Turn

BATCH = 200
CHECKPOINT_WAIT_MILLISECONDS = 100

_KEPT = col(Content.salt) != sa.literal_column("''")  # The index is used only with a literal, as in its definition.


@dataclass(frozen=True)
class Batch:
    erased: int
    last: int | None
    """The next batch starts after this content id. It is None if there is no more to do."""


def erase(tx: Tx, cutoff: float, after: int) -> Batch:
    """Take the next batch of unerased contents, and erase those from before `cutoff` that nothing needs."""
    kept = select(Content.id).where(_KEPT, Content.id > after).order_by(col(Content.id)).limit(BATCH)
    old = tx.all(select(Record).where(col(Record.content_id).in_(kept), Record.at < cutoff))
    if not old:
        return Batch(0, None)
    unneeded = _unneeded(tx, old, cutoff)
    for request_id, contents in unneeded.items():
        journal.record(tx, RecordKind.ERASED, request_id, contents=sorted(contents), before=cutoff)
    if erased := [content_id for contents in unneeded.values() for content_id in contents]:
        blank = sa.update(Content).values(salt=journal.ERASED_SALT, body=journal.ERASED_BODY)
        tx.connection().execute(blank.where(col(Content.id).in_(erased)))
    return Batch(len(erased), max(record.content_id or 0 for record in old))


def _unneeded(tx: Tx, old: Sequence[Record], cutoff: float) -> dict[str | None, list[int]]:
    """Return the ids of these records' contents that nothing needs, grouped by request."""
    owners = {record.content_id: _owner(tx, record) for record in old if record.content_id}
    calls = {record.content_id: record.facts["thread"] for record in old if record.kind == RecordKind.WITNESSED}
    contents = needs.contents(tx, owners)
    requests = needs.whole_requests(tx, {owner for owner in owners.values() if owner}, cutoff)
    threads = needs.threads(
        tx, {thread for content_id, thread in calls.items() if content_id and not owners[content_id]}
    )
    unneeded = defaultdict(list)
    for content_id, owner in owners.items():
        if content_id not in contents and not (owner in requests if owner else calls.get(content_id) in threads):
            unneeded[owner].append(content_id)
    return unneeded


def _owner(tx: Tx, record: Record) -> str | None:
    """Return the id of the request that a record belongs to.

    A message is recorded before it becomes a request, and a tool call may be recorded before its turn's id is known.
    """
    if record.kind == RecordKind.RECEIVED:
        return tx.first(select(Request.id).where(Request.id == source_of(tx, record.facts["key"])))
    if record.kind == RecordKind.WITNESSED and not record.request_id:
        return tx.first(select(Turn.request_id).where(Turn.native_id == record.facts["native"]))
    return record.request_id


def files_in_use(tx: Tx) -> set[str]:
    """Return the paths of the file copies that a notice still names. Several notices may share one copy."""
    kept = select(Notice.content_id).join(Content).where(Notice.kind == NoticeKind.FILE, _KEPT)
    files = (journal.content(tx, content_id)["file"] for content_id in tx.all(kept))
    return {file["path"] for file in files if "path" in file}


def note_files(tx: Tx, names: Sequence[str], cutoff: float) -> None:
    journal.record(tx, RecordKind.FILES_ERASED, None, files=names, before=cutoff)


def empty_the_log(tx: Tx) -> bool:
    """Truncate SQLite's write-ahead log, which holds old versions of pages.

    Return False if a reader still needs those pages. Run this with `db.read`.
    """
    if tx.connection().dialect.name != "sqlite":
        return True
    driver: Any = tx.connection().connection.driver_connection
    (busy_timeout,) = driver.execute("PRAGMA busy_timeout").fetchone()
    # Writers are blocked while the checkpoint waits.
    driver.execute(f"PRAGMA busy_timeout = {CHECKPOINT_WAIT_MILLISECONDS}")
    try:
        return not driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    finally:
        driver.execute(f"PRAGMA busy_timeout = {busy_timeout}")
