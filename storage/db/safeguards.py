"""These hooks make SQLite and PostgreSQL store the same values and raise the same errors.

In Carryon an `OperationalError` always means an outage, so the caller retries. Both drivers also raise it for some
invalid statements, so those errors are turned into a `ProgrammingError`.
"""

import sqlite3
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import InterfaceError, InternalError, OperationalError, ProgrammingError

from storage.db.text import storable


def install(engine: sa.Engine) -> sa.Engine:
    @sa.event.listens_for(engine, "before_cursor_execute", retval=True)
    def replace_unstorable_text(_: object, __: object, sql: str, values: Any, *___: object) -> tuple[str, Any]:
        return sql, storable(values)

    @sa.event.listens_for(engine, "handle_error")
    def classify(context: sa.engine.ExceptionContext) -> BaseException | None:
        error = context.original_exception
        if context.is_disconnect and isinstance(context.sqlalchemy_exception, InternalError | InterfaceError):
            return OperationalError(context.statement, None, error, connection_invalidated=True)
        reading = context.connection is not None and not context.connection.get_execution_options().get("writes")
        return ProgrammingError(context.statement, None, error) if _is_our_fault(error, reading) else None

    return engine


def _is_our_fault(error: BaseException, reading: bool) -> bool:
    if isinstance(error, sqlite3.OperationalError):
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
        return code & 0xFF == sqlite3.SQLITE_ERROR or (reading and code == sqlite3.SQLITE_READONLY)
    # PostgreSQL's class 54 is for a statement that exceeds one of its limits, such as the size of an index entry.
    return (getattr(error, "sqlstate", None) or "").startswith("54")
