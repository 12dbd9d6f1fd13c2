"""One transaction, as the named functions of this package see it.

It keeps one object for each row that it has read, and writes the columns that were set on those before its next
statement. That is all that Carryon needs of SQLAlchemy's session, with which a request takes twice the CPU.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, TypeVar, TypeVarTuple, overload

import sqlalchemy as sa
from sqlmodel.sql.expression import Select, SelectOfScalar

from storage.db import statements
from storage.db.mapping import Key, layout_of, naming, table_of
from storage.db.statements import given
from storage.tables.row import Changes, Row

T = TypeVar("T")
R = TypeVar("R", bound=Row)
Ts = TypeVarTuple("Ts")

HERE = given("here")
"""This process's host. It need not be passed."""


class Topic(Enum):
    """The kinds of work that a commit can make due."""

    INBOX = auto()
    TURNS = auto()
    PLANS = auto()
    STOPS = auto()
    QUESTIONS = auto()
    TERMINALS = auto()
    ERRANDS = auto()
    FORKS = auto()
    GAPS = auto()
    REPLIES = auto()


class Tx:
    """The rows that it returns stay readable after it ends."""

    def __init__(self, connection: sa.Connection, host: str = "") -> None:
        self.host = host
        self.topics: set[Topic] = set()
        self.records: list[dict[str, Any]] = []
        self._connection = connection
        self._held: dict[tuple[type, Key], Any] = {}
        self._changes: Changes = {}

    def wake(self, *topics: Topic) -> None:
        """Once this commits, tell the workers of these topics to look for due rows."""
        self.topics.update(topics)

    def connection(self) -> sa.Connection:
        self.flush()
        return self._connection

    def run(self, statement: sa.Executable, **values: object) -> Sequence[Sequence[Any]]:
        return statements.run(self.connection(), statement, values)

    @overload
    def all(self, query: SelectOfScalar[T], **values: object) -> list[T]: ...
    @overload
    def all(self, query: Select[*Ts], **values: object) -> list[tuple[*Ts]]: ...
    @overload
    def all(self, query: sa.Executable, **values: object) -> list[Any]: ...
    def all(self, query: sa.Executable, **values: object) -> list[Any]:
        """Whatever it selects: a row or a value, or for several of those a named tuple."""
        if not (found := self.run(query, here=self.host, **values)):
            return []
        layout = layout_of(query)
        columns = [
            [self._read(model, cells[at]) for cells in found] if model else [cells[at] for cells in found]
            for model, at in layout.parts
        ]
        return columns[0] if len(columns) == 1 else list(map(layout.named, *columns))

    @overload
    def first(self, query: SelectOfScalar[T], **values: object) -> T | None: ...
    @overload
    def first(self, query: Select[*Ts], **values: object) -> tuple[*Ts] | None: ...
    @overload
    def first(self, query: sa.Executable, **values: object) -> Any: ...
    def first(self, query: sa.Executable, **values: object) -> Any:
        return next(iter(self.all(statements.at_most_one(query), **values)), None)

    def exists(self, query: sa.Executable, **values: object) -> bool:
        return bool(self.run(statements.at_most_one(query), here=self.host, **values))

    def get(self, model: type[R], key: object) -> R | None:
        whole = key if isinstance(key, tuple) else (key,)
        held: R | None = self._held.get((model, whole))
        return held or self.first(table_of(model).select, **naming(whole))

    def get_one(self, model: type[R], key: object) -> R:
        if (row := self.get(model, key)) is None:
            raise LookupError(f"there is no {model.__name__} {key}")
        return row

    def insert(self, row: R) -> R:
        table = table_of(type(row))
        (key,) = self.run(table.insert, **{name: vars(row).get(name) for name in table.inserted})
        vars(row).update(zip(table.key_columns, key, strict=True))
        return self._hold(row)

    def delete(self, row: Row) -> None:
        table = table_of(type(row))
        self.run(table.delete, **naming(key := table.key_of(row)))
        del self._held[type(row), key]

    def flush(self) -> None:
        while self._changes:
            row, names = self._changes.pop(next(iter(self._changes)))
            table, values = table_of(type(row)), {name: vars(row)[name] for name in sorted(names)}
            statements.run(self._connection, table.update(*values), values | naming(table.key_of(row)))

    def _read(self, model: type[Row], cells: Sequence[Any]) -> Row:
        return self._hold(model.stored(zip(table_of(model).columns, cells, strict=True)))

    def _hold(self, row: R) -> R:
        row.report_to(self._changes)
        held: R = self._held.setdefault((type(row), table_of(type(row)).key_of(row)), row)
        return held
