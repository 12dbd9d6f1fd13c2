"""These queries keep the words that a request's message had when it was found to have been edited."""

from sqlmodel import col, select

from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import requests
from storage.tables import Record


def of_source(tx: Tx, source_id: str) -> list[tuple[Record, str | None]]:
    """Return each edit with its words, oldest first. The words are None if they have been erased."""
    edits = select(Record).where(Record.request_id == source_id, Record.kind == RecordKind.SOURCE_EDITED)
    return [(it, journal.content(tx, it.content_id)) for it in tx.all(edits.order_by(col(Record.id))) if it.content_id]


def note(tx: Tx, message_id: str, text: str) -> None:
    """Keep the new words, unless they are the last that were kept of this message."""
    source_id = requests.source_of(tx, message_id)
    if [words for edit, words in of_source(tx, source_id) if edit.facts["message"] == message_id][-1:] != [text]:
        journal.keep(tx, RecordKind.SOURCE_EDITED, source_id, text, message=message_id)
