"""`carryon usage` lists requests, turns and tokens, with the biggest user of tokens first."""

import time
from dataclasses import asdict

from bot.audit.document import Json
from storage.db.database import Tx
from storage.queries import people
from storage.reports import usage
from storage.reports.filters import Filters

COUNTS = ("requests", "turns", "input_tokens", "cached_tokens", "output_tokens", "tokens")


def columns(by: usage.Grouping) -> tuple[str, ...]:
    """These are the keys of each row, and they are public."""
    return (by, *(["name"] if by == "person" else []), *COUNTS)


def rows(tx: Tx, by: usage.Grouping, period: Filters) -> list[Json]:
    found = usage.totals(tx, by, period.since or 0, period.until or time.time())
    names = people.names_of(tx, found) if by == "person" else {}
    listed = [
        {by: key, "name": names.get(key), "requests": it.requests, "turns": it.turns, "tokens": it.used.tokens}
        | asdict(it.used)
        for key, it in sorted(found.items(), key=lambda entry: (-entry[1].used.tokens, entry[0]))
    ]
    return [{column: row[column] for column in columns(by)} for row in listed]
