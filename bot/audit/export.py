"""`carryon audit export` streams stories or raw records in small batches, oldest first."""

import csv
import io
import json
import unicodedata
from collections.abc import AsyncIterator, Callable, Iterable
from operator import itemgetter
from typing import BinaryIO, Literal

from bot.audit import comparison, document, lookup, wording
from bot.audit.document import Json
from bot.audit.wording import ERASED, Person
from bot.render.escape import printable
from storage.db.database import Database, Tx
from storage.reports import export, listing, request_history
from storage.reports.filters import Filters
from storage.tables import Request

Format = Literal["jsonl", "csv"]

STORIES_AT_ONCE = 50
RECORDS_AT_ONCE = 500


class CannotWrite(Exception):
    pass


async def write(db: Database, out: BinaryIO, filters: Filters, form: Format, records: bool) -> None:
    filters = await db.read(lookup.checked, filters)
    if form == "csv":
        _write_out(out, as_csv([export.COLUMNS if records else _STORY_COLUMNS]))
    async for batch in (_records if records else _stories)(db, filters):
        if form == "csv":
            _write_out(out, as_csv(row.values() if records else _flattened(row) for row in batch))
        else:  # The output is ASCII, so JSON escapes every control character.
            _write_out(out, "".join(f"{json.dumps(row)}\n" for row in batch).encode())


def cell(value: object) -> str:
    """Return text that a spreadsheet cannot take for a formula, even if it skips blanks or reads full-width signs."""
    if value is None:
        return ""
    text = printable(json.dumps(value) if isinstance(value, dict | list) else str(value))
    visible = (char for char in text if not char.isspace() and unicodedata.category(char) not in ("Cf", "Mn"))
    first = unicodedata.normalize("NFKC", next(visible, ""))
    return f"'{text}" if first.startswith(("=", "+", "-", "−", "@")) or text.startswith(("\t", "\n")) else text


async def _records(db: Database, filters: Filters) -> AsyncIterator[list[Json]]:
    ids = await db.read(export.span, filters)
    for start in range(0, len(ids), RECORDS_AT_ONCE):
        yield await db.read(export.rows, filters, ids[start : start + RECORDS_AT_ONCE])


async def _stories(db: Database, filters: Filters) -> AsyncIterator[list[Json]]:
    def read(tx: Tx, after: Request | None) -> list[request_history.RequestHistory]:
        return [request_history.of(tx, request) for request in listing.oldest(tx, filters, STORIES_AT_ONCE, after)]

    last = None
    while batch := await db.read(read, last):
        last = batch[-1].request
        yield [document.of(each) for each in batch]


def _write_out(out: BinaryIO, data: bytes) -> None:
    try:
        out.write(data)
        out.flush()
    except BrokenPipeError:  # The reader has closed the pipe, and the command then ends without a message.
        raise
    except OSError as error:
        raise CannotWrite(f"The export is incomplete: {error.strerror}.") from None


def as_csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue().encode()


def _flattened(story: Json) -> list[object]:
    """Where a column has several values, each gets its own line in the cell."""
    values = (column(story) for column in _STORY_COLUMNS.values())
    return ["\n".join(value) if isinstance(value, list) else value for value in values]


def _command(call: Json) -> str:
    outcome = ", ".join(wording.outcome_of(call)) or "outcome not recorded"
    return f"{call['tool']} [{outcome}]: {ERASED if call['erased'] else call['command'] or ''}"


def _answer(question: Json, story: Json) -> str:
    if by := question["answered_by"]:
        return f"{question['choice'] or question['answer'] or ERASED} (from {Person(by, story['names'].get(by))})"
    return f"{question['choice']} (nobody answered)" if question["choice"] else question["answer"] or "no answer"


def _intervention(intervention: Json, story: Json) -> str:
    by = intervention["by"]
    who = Person(by, story["names"].get(by)) if by else intervention["erased"] and ERASED
    return " by ".join(wording.present(wording.intervention_of(intervention), who))


_STORY_COLUMNS: dict[str, Callable[[Json], object]] = {
    **{key: itemgetter(key) for key in ("message_id", "at", "state", "owner", "chat_id", "project", "parent")},
    "text": wording.text_of,
    "turns": lambda it: [f"{turn['id']}: {turn['status']}" for turn in it["turns"]],
    "commands": lambda it: [_command(call) for turn in it["turns"] for call in turn["calls"] if call["effect"]],
    "questions": lambda it: [f"{question['kind']}: {_answer(question, it)}" for question in it["questions"]],
    "interventions": lambda it: [_intervention(each, it) for each in it["interventions"]],
    "decisions": lambda it: [each["reason"] or each["action"] for each in it["decisions"]],
    "answers": lambda it: [ERASED if reply["erased"] else comparison.of(reply).sent for reply in it["replies"]],
    "verdicts": lambda it: [reply["verdict"] or "not read back" for reply in it["replies"]],
    "input_tokens": lambda it: it["usage"]["input_tokens"],
    "cached_tokens": lambda it: it["usage"]["cached_tokens"],
    "output_tokens": lambda it: it["usage"]["output_tokens"],
    "owner_name": itemgetter("owner_name"),
    "status": itemgetter("status"),
}
