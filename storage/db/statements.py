"""Running a statement, and a quicker way for those on every request's path.

SQLite answers a keyed query in a tenth of the time that SQLAlchemy spends around it, and building the query costs more
still. So a `prepared` statement is built at import, with `given` in place of each value. On SQLite it is compiled once
and goes straight to the driver. Being prepared changes nothing but its speed.
"""

import functools
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar, cast

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import pysqlite
from sqlalchemy.exc import DBAPIError, InterfaceError, InternalError, OperationalError, ProgrammingError

from storage.db.text import storable, storable_json

S = TypeVar("S", bound=sa.Executable)
Values = Mapping[str, object]
Converters = list[tuple[Any, Callable[[Any], Any]]]

ROWS_IN_A_STATEMENT = 32

_SQLITE = pysqlite.dialect(paramstyle="named", dbapi=cast(Any, sqlite3), json_serializer=storable_json)
_PREPARED: set[sa.Executable] = set()


def given(name: str) -> Any:
    return sa.bindparam(name)


def prepared(statement: S) -> S:
    """One that is derived from it is not prepared."""
    _PREPARED.add(statement)
    return statement


def is_prepared(statement: sa.Executable) -> bool:
    return statement in _PREPARED


def at_most_one(query: Any) -> Any:
    return _at_most_one_prepared(query) if query in _PREPARED else query.limit(1)


@functools.cache
def _at_most_one_prepared(query: Any) -> Any:
    return prepared(query.limit(1))


def run(connection: sa.Connection, statement: sa.Executable, values: Values) -> Sequence[Sequence[Any]]:
    if statement not in _PREPARED or connection.dialect.name != "sqlite":
        result = connection.execute(statement, values)
        return result.all() if result.returns_rows else []
    sql, fixed, inputs, outputs = _compiled(statement)
    rows = _execute(connection, sql, _convert({**fixed, **values}, inputs))
    return [_convert(list(row), outputs) for row in rows] if outputs else rows


def insert_all(connection: sa.Connection, model: Any, rows: Sequence[Values]) -> list[int]:
    """Returns their ids. All rows must name the same columns, which get no defaults.

    Many go in one statement, since each statement has to win the interpreter back from the event loop.
    """
    table, names, ids = model.__table__, [*rows[0]], []
    if connection.dialect.name != "sqlite":
        return list(connection.scalars(_insertion(table), rows))
    inputs = _inputs(table, *names)
    for start in range(0, len(rows), ROWS_IN_A_STATEMENT):
        some = [_convert([row[name] for name in names], inputs) for row in rows[start : start + ROWS_IN_A_STATEMENT]]
        marks = ", ".join([f"({', '.join('?' * len(names))})"] * len(some))
        sql = f"INSERT INTO {table.name} ({', '.join(names)}) VALUES {marks} RETURNING id"
        ids += sorted(key for (key,) in _execute(connection, sql, [value for row in some for value in row]))
    return ids


@functools.cache
def _insertion(table: sa.Table) -> sa.Insert:
    return sa.insert(table).returning(table.c.id, sort_by_parameter_order=True)


@functools.cache
def _inputs(table: sa.Table, *names: str) -> Converters:
    return _some(enumerate(_kind(table.c[name]).bind_processor(_SQLITE) for name in names))


@functools.cache
def _compiled(statement: Any) -> tuple[str, Values, Converters, Converters]:
    """Its SQL, the values that are part of it, and what converts values on their way in and out."""
    compiled = statement.compile(dialect=_SQLITE)
    awaited = {name for bind, name in compiled.bind_names.items() if bind.required}
    whole = compiled.construct_expanded_state(dict.fromkeys(awaited))  # which spells out each list after IN
    inputs = {name: _kind(bind).bind_processor(_SQLITE) for bind, name in compiled.bind_names.items()}
    outputs = (_kind(it).result_processor(_SQLITE, None) for it in getattr(statement, "exported_columns", ()))
    return (
        whole.statement,
        {name: value for name, value in whole.parameters.items() if name not in awaited},
        _some((name, (inputs | whole.processors).get(name)) for name in whole.parameters),
        _some(enumerate(outputs)),
    )


def _kind(expression: Any) -> Any:
    return expression.type.dialect_impl(_SQLITE)


def _some(converters: Iterable[tuple[Any, Any]]) -> Converters:
    return [(place, convert) for place, convert in converters if convert]


def _convert(values: Any, converters: Converters) -> Any:
    for place, convert in converters:
        values[place] = convert(values[place])
    return values


def _execute(connection: sa.Connection, sql: str, values: Any) -> list[Any]:
    driver = cast(sqlite3.Connection, connection.connection.dbapi_connection)
    try:
        return driver.execute(sql, storable_values(values)).fetchall()
    except sqlite3.Error as error:
        raise as_fault(sql, error) or DBAPIError.instance(sql, None, error, sqlite3.Error, dialect=_SQLITE) from error


def storable_values(values: Any) -> Any:
    """Nearly all text is plain ASCII, and on every request's path that is worth finding out first."""
    for value in values.values() if isinstance(values, dict) else values:
        if type(value) is str and (not value.isascii() or "\0" in value):
            return storable(values)
    return values


def as_fault(sql: str | None, error: BaseException) -> ProgrammingError | None:
    """Both drivers raise OperationalError for some wrong statements. In Carryon that type always means an outage."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
    wrong = isinstance(error, sqlite3.OperationalError) and code == sqlite3.SQLITE_ERROR
    over_a_limit = (getattr(error, "sqlstate", None) or "").startswith("54")
    return ProgrammingError(sql, None, error) if wrong or over_a_limit else None


def guard(engine: sa.Engine) -> sa.Engine:
    """Give the statements that go through SQLAlchemy the same values and errors as those that do not."""

    @sa.event.listens_for(engine, "before_cursor_execute", retval=True)
    def mend(_: object, __: object, sql: str, values: Any, *___: object) -> tuple[str, Any]:
        return sql, storable(values)

    @sa.event.listens_for(engine, "handle_error")
    def classify(context: sa.engine.ExceptionContext) -> BaseException | None:
        if context.is_disconnect and isinstance(context.sqlalchemy_exception, InternalError | InterfaceError):
            return OperationalError(context.statement, None, context.original_exception, connection_invalidated=True)
        return as_fault(context.statement, context.original_exception)

    return engine
