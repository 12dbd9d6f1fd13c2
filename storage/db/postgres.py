"""On PostgreSQL, several hosts share one database through three advisory locks and one notification channel.

| Lock | Holder | Purpose |
|---|---|---|
| writing | each write transaction | Writers take turns, as on SQLite, so the audit chain has one end. |
| host | an instance's write connection | No two instances act as one host, and the others can see that it is up. |
| lead | one instance's write connection | One instance reads the inbox and sends the replies, in order. |

An instance writes only on the connection that holds its host's lock, so it can change nothing after losing that lock.
"""

import asyncio
import contextlib
import secrets
import time
import zlib
from collections.abc import Callable, Collection
from typing import Any

import psycopg
import sqlalchemy as sa
from sqlalchemy.exc import OperationalError

from storage.db import safeguards
from storage.db.text import storable_json
from storage.db.write_connection import LOCK_WAIT_SECONDS, WriteConnection

CHANNEL = "carryon"
SILENCE_SECONDS = 30
"""After this time, the server disconnects an instance that has frozen or vanished, which releases its locks."""
RESCAN_SECONDS = 60
ANSWER_SECONDS = 45
"""The service waits this long for the answer to a statement, which is longer than any wait for a lock."""
LONG_ANSWER_SECONDS = 3600
"""An upgrade, or a command such as `audit verify`, waits this long, since its statements may read the whole store."""
_SINGLE, _HOSTS = 0x0CA77100, 0x0CA77101
_WRITING, _LEAD = f"{_SINGLE}, 1", f"{_SINGLE}, 2"
_CLIENT = {
    "connect_timeout": LOCK_WAIT_SECONDS,
    "keepalives_idle": 5,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
    "application_name": "carryon",
    "client_encoding": "utf8",
}
_HELD = sa.text(
    "SELECT 1 FROM pg_locks JOIN pg_database ON pg_database.oid = database "
    "WHERE datname = current_database() AND locktype = 'advisory' AND granted AND classid = :kind AND objid = :key"
)


class HostTaken(OperationalError):
    def __init__(self, host: str) -> None:
        super().__init__(
            None, None, Exception(f"another instance is serving as host {host}; stop it, or set CARRYON_HOST")
        )


class Replaced(OperationalError):
    def __init__(self) -> None:
        why = "it was restored or upgraded, or has lost records, since this instance started; start the instance again"
        super().__init__(None, None, Exception(why))


class _TimedConnection(psycopg.Connection[Any]):
    """This connection has a client-side timeout.

    A frozen server keeps its connections open and applies none of its own timeouts.
    """

    seconds: float

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        began = time.monotonic()
        try:
            return super().wait(gen, interval, timeout or self.seconds)
        except Exception:
            if time.monotonic() - began < self.seconds:
                raise
            self.close()
            raise psycopg.OperationalError(f"the server did not answer within {self.seconds:g} s") from None


def connect(url: str, serving: bool = False) -> sa.Engine:
    parsed = sa.make_url(url).set(drivername="postgresql+psycopg")
    options = {name: value for name, value in _CLIENT.items() if name not in parsed.query}
    engine = sa.create_engine(
        parsed, connect_args=options, isolation_level="AUTOCOMMIT", hide_parameters=True, json_serializer=storable_json
    )

    @sa.event.listens_for(engine, "do_connect")
    def open_connection(_: object, __: object, arguments: Any, keywords: Any) -> _TimedConnection:
        connection = _TimedConnection.connect(*arguments, **keywords)
        connection.seconds = ANSWER_SECONDS if serving else LONG_ANSWER_SECONDS
        return connection

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        options = connection.get_execution_options()
        if not options.get("writes"):
            connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            return
        # The lock's holder commits, or is disconnected, before another writer's wait for the lock times out.
        wait, silence = (0, 0) if options.get("patient") else (SILENCE_SECONDS + 5, SILENCE_SECONDS)
        try:
            connection.exec_driver_sql(
                f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{wait}s'; "
                f"SET LOCAL idle_in_transaction_session_timeout = '{silence}s'; "
                f"SELECT pg_advisory_xact_lock({_WRITING})"
            )
        except OperationalError:
            if not connection.invalidated:
                connection.connection.rollback()
            raise

    return safeguards.install(engine)


def is_up(connection: sa.Connection, host: str) -> bool:
    return connection.execute(_HELD, {"kind": _HOSTS, "key": _key(host)}).first() is not None


class PostgresWriteConnection(WriteConnection):
    """`serving` is the host name of this instance. It is None for a command that runs in a shell."""

    leading = False

    def __init__(self, engine: sa.Engine, serving: str | None) -> None:
        super().__init__(engine)
        self._serving, self._instance_id, self._reconnected = serving, secrets.token_hex(8), False
        self._identity: object = None
        self._head: tuple[object, ...] | None = None
        """After a reconnect, `_identity` and `_head` show whether this is still the same store."""

    def pulse(self) -> bool:
        was = self.leading
        try:
            connection = self.connection()
            self.leading = self.leading or _is_true(connection, f"pg_try_advisory_lock({_LEAD})")
            self._head = _fetch(connection, "id, sha256 FROM records ORDER BY id DESC LIMIT 1")
        except Replaced:
            raise
        except (OperationalError, psycopg.Error):
            self.close()
            return False
        reconnected, self._reconnected = self._reconnected, False
        return reconnected or self.leading is not was

    def announce(self, topics: Collection[str]) -> None:
        if topics:
            self.connection().execute(sa.select(sa.func.pg_notify(CHANNEL, " ".join([self._instance_id, *topics]))))

    async def listen(self, wake: Callable[[Collection[str] | None], None]) -> None:
        url = self._engine.url.set(drivername="postgresql").render_as_string(hide_password=False)
        options: dict[str, Any] = {name: value for name, value in _CLIENT.items() if name not in self._engine.url.query}
        while True:
            with contextlib.suppress(psycopg.Error, TimeoutError):
                async with await psycopg.AsyncConnection.connect(url, autocommit=True, **options) as listener:
                    await asyncio.wait_for(listener.execute(f"LISTEN {CHANNEL}"), ANSWER_SECONDS)
                    while True:
                        wake(None)
                        async for notification in listener.notifies(timeout=RESCAN_SECONDS):
                            sender, *topics = notification.payload.split(" ")
                            wake(() if sender == self._instance_id else topics)
            await asyncio.sleep(1)

    def close(self) -> None:
        self.leading = False
        super().close()

    def _open(self) -> sa.Connection:
        connection = super()._open()
        try:
            if self._serving and not _lock_host(connection, self._serving):
                raise HostTaken(self._serving)
            self._check_same_store(connection)
        except (OperationalError, psycopg.Error) as error:
            connection.invalidate()
            raise error if isinstance(error, OperationalError) else OperationalError(None, None, error) from None
        self._reconnected = True
        return connection

    def _check_same_store(self, connection: sa.Connection) -> None:
        identity = _fetch(connection, "version_num, (SELECT max(backed_up_at) FROM restores) FROM alembic_version")
        self._identity = self._identity or identity
        kept = not self._head or _fetch(connection, "1 FROM records WHERE id = %s AND sha256 = %s", self._head)
        if identity != self._identity or not kept:
            raise Replaced


def _lock_host(connection: sa.Connection, host: str) -> bool:
    _is_true(connection, f"set_config('idle_session_timeout', '{SILENCE_SECONDS}s', false)")
    # The server may not have noticed yet that the previous instance has died.
    until = time.monotonic() + LOCK_WAIT_SECONDS
    while not _is_true(connection, f"pg_try_advisory_lock({_HOSTS}, {_key(host)})"):
        if time.monotonic() > until:
            return False
        time.sleep(0.1)
    return True


def _is_true(connection: sa.Connection, expression: str) -> bool:
    return bool(_fetch(connection, expression)[0])


def _fetch(connection: sa.Connection, query: str, values: tuple[object, ...] | None = None) -> Any:
    """Fetch one row outside any transaction, and so without the write lock."""
    driver: Any = connection.connection.driver_connection
    return driver.execute(f"SELECT {query}", values).fetchone()


def _key(host: str) -> int:
    return zlib.crc32(host.encode()) >> 1
