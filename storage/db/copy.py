"""This module copies a whole store between any two databases, from one snapshot and in one transaction."""

import contextlib
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from storage import migrations
from storage.audit import chain
from storage.db import database
from storage.tables import Record

BATCH = 200


class NotEmpty(Exception):
    pass


def snapshot(source: Path | str, file: Path) -> None:
    """Copy the store to a new SQLite file. The source may be in use."""
    if isinstance(source, str):
        copy(source, file, rehome=lambda host: host)
        return
    with contextlib.closing(sqlite3.connect(source)) as connection:
        connection.execute("VACUUM INTO ?", [str(file)])


def copy(source: Path | str, target: Path | str, rehome: Callable[[str], str]) -> None:
    """Copy the store into an empty database.

    `source` must have this release's schema. `rehome` returns the name that each host has in the target.
    """
    with contextlib.ExitStack() as stack:
        engines = [database.connect(place) for place in (source, target)]
        for engine in engines:
            stack.callback(engine.dispose)
        migrations.upgrade(engines[1])
        reading = stack.enter_context(engines[0].begin())
        writing = stack.enter_context(engines[1].execution_options(writes=True, patient=True).begin())
        if chain.head(writing)[0]:
            raise NotEmpty(f"{database.name_of(target)} has records already. Name a new, empty database.")
        for table in Record.metadata.sorted_tables:
            _copy_table(table, reading, writing, rehome)


def _copy_table(table: sa.Table, reading: sa.Connection, writing: sa.Connection, rehome: Callable[[str], str]) -> None:
    # A request refers to its parent, which has an earlier inbox entry and must be inserted first.
    in_order = sa.select(table).order_by(*([table.c.entry_id] if "entry_id" in table.c else table.primary_key))
    for batch in reading.execute(in_order.execution_options(yield_per=BATCH)).mappings().partitions():
        rows: list[dict[str, Any]] = [dict(row) for row in batch]
        if "host" in table.c:
            rows = [row | {"host": rehome(row["host"])} for row in rows]
        writing.execute(sa.insert(table), rows)
    if writing.dialect.name == "postgresql" and (serial := table.autoincrement_column) is not None:
        counter = sa.func.pg_get_serial_sequence(table.name, serial.name)
        writing.execute(sa.select(sa.func.setval(counter, sa.func.max(serial))))
