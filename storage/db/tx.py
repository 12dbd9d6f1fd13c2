"""A transaction is a SQLModel session, plus the audit records and wake-ups that go with its commit."""

import functools
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any, TypeVar, TypeVarTuple, overload

import sqlalchemy as sa
import sqlmodel
from sqlmodel import SQLModel
from sqlmodel.sql.expression import Select, SelectOfScalar

T = TypeVar("T")
R = TypeVar("R", bound=SQLModel)
Ts = TypeVarTuple("Ts")

HERE: sa.BindParameter[str] = sa.bindparam("here")
"""In a query, this stands for the host that runs it. The caller need not pass its value."""


class Topic(Enum):
    """A topic is a kind of work that a commit can make due."""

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
    GOALS = auto()
    SCHEDULES = auto()
    PROVIDER = auto()


@functools.lru_cache(maxsize=512)
def _first_row(query: Any) -> Any:
    """SQLAlchemy remembers the cache key of a statement that is used again, and computes it for each new one."""
    return query.limit(1)


class Tx:
    """A change to a row that was read here is stored with the transaction. The rows stay readable after it ends.

    Writers take turns, so no row changes under a transaction, and none needs to be locked.
    """

    def __init__(self, connection: sa.Connection, host: str = "") -> None:
        self.host = host
        self.topics: set[Topic] = set()
        self.records: list[dict[str, Any]] = []
        # A write has a savepoint of its own, since it shares the connection's transaction with others.
        joining: Any = "create_savepoint" if connection.get_execution_options().get("writes") else "rollback_only"
        self.session = sqlmodel.Session(connection, expire_on_commit=False, join_transaction_mode=joining)
        self._rows: list[object] = []
        """The session holds rows weakly. Without this list it would reread a row, and miss a change in its JSON."""

    def wake(self, *topics: Topic) -> None:
        """Once this commits, tell the workers of these topics to look for due rows."""
        self.topics.update(topics)

    def connection(self) -> sa.Connection:
        """Return the connection, for SQL that concerns no row which this transaction has read."""
        self.session.flush()
        return self.session.connection()

    def run(self, statement: Any, **values: object) -> None:
        """Run an UPDATE or a DELETE. The rows that were read before show its effect."""
        self.session.exec(statement, params=values)

    @overload
    def all(self, query: SelectOfScalar[T], **values: object) -> list[T]: ...
    @overload
    def all(self, query: Select[*Ts], **values: object) -> list[tuple[*Ts]]: ...
    @overload
    def all(self, query: sa.Executable, **values: object) -> list[Any]: ...
    def all(self, query: Any, **values: object) -> list[Any]:
        """Return what the query selects: rows or values, or named tuples if it selects several things."""
        result = self.session.exec(query, params={"here": self.host, **values})
        single = isinstance(result, sa.Result) and len(result.keys()) == 1
        self._rows += (found := list(result.scalars() if single else result))
        return found

    @overload
    def first(self, query: SelectOfScalar[T], **values: object) -> T | None: ...
    @overload
    def first(self, query: Select[*Ts], **values: object) -> tuple[*Ts] | None: ...
    @overload
    def first(self, query: sa.Executable, **values: object) -> Any: ...
    def first(self, query: Any, **values: object) -> Any:
        return next(iter(self.all(_first_row(query), **values)), None)

    def exists(self, query: Any, **values: object) -> bool:
        return bool(self.all(_first_row(query), **values))

    def get(self, model: type[R], key: object) -> R | None:
        self._rows.append(row := self.session.get(model, key))
        return row

    def get_one(self, model: type[R], key: object) -> R:
        if (row := self.get(model, key)) is None:
            raise LookupError(f"there is no {model.__name__} {key}")
        return row

    def insert(self, row: R) -> R:
        """Insert the row at once, so that it has its id."""
        self.session.add(row)
        self.session.flush()
        self._rows.append(row)
        return row

    def insert_all(self, model: Any, rows: Sequence[Mapping[str, object]]) -> list[int]:
        """Insert rows that are not needed as objects, and return their ids in the same order."""
        table = model.__table__
        return list(self.connection().scalars(table.insert().returning(table.c.id, sort_by_parameter_order=True), rows))

    def delete(self, row: SQLModel) -> None:
        self.session.delete(row)
        self.session.flush()
