"""On SQLite, one host uses one file. Other processes, such as a command in a shell, may write to it too."""

import sqlite3
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from storage.db import safeguards
from storage.db.text import storable_json
from storage.db.write_connection import LOCK_WAIT_SECONDS, WriteConnection


def connect(path: Path) -> sa.Engine:
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": LOCK_WAIT_SECONDS, "isolation_level": None, "cached_statements": 400},
        hide_parameters=True,
        json_serializer=storable_json,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        writes = bool(connection.get_execution_options().get("writes"))
        if connection.info.get("writes") is not writes:  # The pool gives one connection to both readers and writers.
            connection.exec_driver_sql(f"PRAGMA query_only = {not writes}")
            connection.info["writes"] = writes
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return safeguards.install(engine)


class SqliteWriteConnection(WriteConnection):
    leading = True
    _version: object = None

    def pulse(self) -> bool:
        driver: Any = self.connection().connection.driver_connection
        try:  # The version changes when any other connection commits.
            before, self._version = self._version, driver.execute("PRAGMA data_version").fetchone()
        except sqlite3.Error:
            return False
        return bool(before != self._version)
