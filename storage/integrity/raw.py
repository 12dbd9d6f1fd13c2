"""This module streams rows exactly as they are stored."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from storage.db.database import Tx

BATCH = 100
Row = dict[str, Any]

_JSON_COLUMNS = ("facts", "evidence")


def rows(tx: Tx, query: str) -> Iterator[Row]:
    """Yield the query's rows. The query must cast JSON columns to text. Text that cannot be parsed stays text."""
    connection = tx.connection()
    with _any_bytes(connection), connection.execute(sa.text(query).execution_options(yield_per=BATCH)) as result:
        names = list(result.keys())
        parsed = [name for name in names if name in _JSON_COLUMNS]
        for values in result:
            row = dict(zip(names, values, strict=True))
            for name in parsed:
                with contextlib.suppress(TypeError, ValueError, RecursionError):
                    row[name] = json.loads(row[name])
            yield row


@contextlib.contextmanager
def _any_bytes(connection: sa.Connection) -> Iterator[None]:
    """Accept text that is not UTF-8, which SQLite allows. A bad byte must show as a changed row, not end the read."""
    if connection.dialect.name != "sqlite":
        yield
        return
    driver: Any = connection.connection.driver_connection
    driver.text_factory = lambda data: data.decode(errors="surrogateescape")
    try:
        yield
    finally:
        driver.text_factory = str
