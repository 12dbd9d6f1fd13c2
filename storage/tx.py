"""One transaction, as the named functions of this package see it.

Building a query costs several times what running it does. So those on every request's path are built once, at
import, with `given` in place of each value, and are run by `row`, `rows`, `values` or `has`.
"""

import functools
from enum import Enum, auto
from typing import Any, TypeVar, cast

import sqlalchemy as sa
import sqlmodel
from sqlmodel.sql.expression import SelectOfScalar

T = TypeVar("T")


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


def given(name: str) -> Any:
    """Stands for a value in a query that is built once."""
    return sa.bindparam(name)


HERE = given("here")
"""This process's host. It need not be passed."""


class Tx(sqlmodel.Session):
    """The rows that it returns stay readable after it ends."""

    def __init__(self, connection: sa.Connection, host: str = "") -> None:
        super().__init__(connection, expire_on_commit=False, join_transaction_mode="create_savepoint")
        self.host = host
        self.topics: set[Topic] = set()
        self.records: list[dict[str, Any]] = []
        self._kept: list[object] = []  # a session forgets a row that nobody refers to, and would read it again

    def wake(self, *topics: Topic) -> None:
        """Once this commits, tell the workers of these topics to look for due rows."""
        self.topics.update(topics)

    def insert(self, row: T) -> T:
        self.add(row)
        self.flush()
        self._kept.append(row)
        return row

    def put(self, table: type, **columns: object) -> None:
        """Insert a row that the caller has no further use for."""
        self.flush()
        self.connection().execute(_insertion(table), columns)

    def get(self, entity: type[T], ident: Any, **options: Any) -> T | None:  # type: ignore[override]
        if options:  # as `merge` gives them
            return super().get(entity, ident, **options)
        query, key = _by_key(cast(Any, entity)), ident if isinstance(ident, tuple) else (ident,)
        known: T | None = self.identity_map.get((entity, key, None))
        return known or self.row(query, **{f"key{place}": part for place, part in enumerate(key)})

    def get_one(self, entity: type[T], ident: Any) -> T:  # type: ignore[override]
        if (row := self.get(entity, ident)) is None:
            raise LookupError(f"there is no {entity.__name__} {ident}")
        return row

    lock = get_one
    """For a row that is about to be changed. Writers take turns, so nobody else can change it until this commits."""

    def exists(self, query: sa.Select[Any]) -> bool:
        return self.has(query.limit(1))

    def rows(self, query: SelectOfScalar[T], **values: object) -> list[T]:
        found = list(self.exec(query, params={"here": self.host, **values}))
        self._kept += found
        return found

    def row(self, query: SelectOfScalar[T], **values: object) -> T | None:
        return next(iter(self.rows(query, **values)), None)

    def values(self, query: sa.Executable, **values: object) -> sa.CursorResult[*tuple[Any, ...]]:
        """For plain columns, which need none of the work that a whole row does."""
        self.flush()
        return self.connection().execute(query, {"here": self.host, **values})

    def pairs(self, query: sa.Executable) -> dict[Any, Any]:
        return {key: value for key, value in self.values(query)}  # noqa: C416 (a result has keys of its own)

    def has(self, query: sa.Executable, **values: object) -> bool:
        return self.values(query, **values).first() is not None


@functools.cache
def _by_key(table: Any) -> Any:
    return sqlmodel.select(table).where(
        *(it == given(f"key{place}") for place, it in enumerate(table.__table__.primary_key))
    )


@functools.cache
def _insertion(table: Any) -> sa.Insert:
    return sa.insert(table.__table__)
