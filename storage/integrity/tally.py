"""This module compares what the records claim with what the tables hold.

Both go into a temporary database, which sorts them on disk, so memory does not grow with the number of records.
"""

import itertools
import json
import sqlite3
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any

from storage.integrity.claims import Claim, View
from storage.integrity.findings import Discrepancy, Problem
from storage.integrity.raw import Row

SHOWN_CHARACTERS = 80

_encode = json.JSONEncoder(default=repr).encode

Expected = dict[str, tuple[int, object]]
"""An expected row maps each column to the last record that sets it, and to the value in that record."""


class Tally:
    def __init__(self) -> None:
        self._scratch = sqlite3.connect("")
        self._scratch.executescript(
            """PRAGMA journal_mode = OFF;
            CREATE TABLE lines (view, name, record, place, columns);
            CREATE TABLE blanks (content, record);
            CREATE TABLE erasures (content PRIMARY KEY) WITHOUT ROWID;"""
        )

    def close(self) -> None:
        self._scratch.close()

    def claimed(self, record: int, claims: Iterable[Claim]) -> None:
        self._add((each.view.name, _encode(each.name), record, each.place, _encode(each.values)) for each in claims)

    def found(self, view: View, rows: Iterable[Row]) -> None:
        self._add((view.name, _encode(row.pop("name")), None, None, _encode(row)) for row in rows)

    def blank(self, record: int, content: int) -> None:
        self._scratch.execute("INSERT INTO blanks VALUES (?, ?)", (content, record))

    def erased(self, contents: Iterable[int]) -> None:
        self._scratch.executemany("INSERT OR IGNORE INTO erasures VALUES (?)", ((str(each),) for each in contents))

    def findings(self) -> Iterator[Discrepancy]:
        unexplained = "SELECT record, content FROM blanks WHERE CAST(content AS TEXT) NOT IN erasures"
        for record, content in self._scratch.execute(unexplained):
            yield Discrepancy(
                record, Problem.CONTENT_BLANKED, f"its content, {content}, is blank, and no record erased it"
            )
        lines = self._scratch.execute("SELECT * FROM lines ORDER BY view, name, rowid")
        for (view, name), group in itertools.groupby(lines, itemgetter(0, 1)):
            yield from _compare(View[view], name, *_fold(group))

    def _add(self, lines: Iterable[tuple[object, ...]]) -> None:
        self._scratch.executemany("INSERT INTO lines VALUES (?, ?, ?, ?, ?)", lines)


def _fold(lines: Iterable[Any]) -> tuple[list[Expected], list[Row]]:
    expected: list[Expected] = []
    found = []
    for _, _, record, place, columns in lines:
        if record is None:
            found.append(json.loads(columns))
            continue
        claimed = {column: (record, value) for column, value in json.loads(columns).items()}
        if place in range(len(expected)):
            expected[place] |= claimed
        else:
            expected.append(claimed)
    return expected, found


def _compare(view: View, name: str, expected: list[Expected], found: list[Row]) -> Iterator[Discrepancy]:
    what = f"{view.name.lower().replace('_', ' ')} {name}"
    for claimed, row in itertools.zip_longest(expected, found):
        if claimed is None:
            yield Discrepancy(None, Problem.ROW_INSERTED, f"no record accounts for the {what}")
        elif row is not None:
            for column, (record, value) in claimed.items():
                if row[column] != value:
                    yield Discrepancy(
                        record, Problem.ROW_CHANGED, f"the {what} has {_contrast(column, row[column], value)}"
                    )
        elif view.lasting:
            yield Discrepancy(min(record for record, _ in claimed.values()), Problem.ROW_REMOVED, f"the {what} is gone")


def _contrast(column: str, found: object, claimed: object) -> str:
    if isinstance(found, dict) and isinstance(claimed, dict):
        key = min(key for key in found | claimed if found.get(key, ...) != claimed.get(key, ...))
        return _contrast(f"{column}.{key}", found.get(key), claimed.get(key))
    return f"{column} {_encode(found)[:SHOWN_CHARACTERS]}, not {_encode(claimed)[:SHOWN_CHARACTERS]}"
