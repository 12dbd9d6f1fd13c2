"""This module opens the store and runs transactions on it."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import DatabaseError, OperationalError

from config.extras import how_to_install
from storage import migrations
from storage.db import sqlite
from storage.db.retries import PROMPT_SECONDS, Cause, Retries
from storage.db.tx import Topic, Tx
from storage.db.write_connection import WriteConnection
from storage.db.writer import Writer

__all__ = ["CannotOpen", "Database", "Outdated", "Topic", "Tx", "connect", "name_of"]

P = ParamSpec("P")
T = TypeVar("T")

READERS = 4
PULSE_SECONDS = 1
CLOCK_STEP_SECONDS = 2


class CannotOpen(Exception):
    pass


class Outdated(CannotOpen):
    pass


def connect(place: Path | str, serving: bool = False) -> sa.Engine:
    """Create an engine for a SQLite file, or for the URL of a PostgreSQL database."""
    if isinstance(place, Path):
        return sqlite.connect(place)
    try:
        from storage.db import postgres
    except ImportError:
        raise CannotOpen(f"PostgreSQL needs a driver. {how_to_install('postgres', 'psycopg[binary]')}") from None
    return postgres.connect(place, serving)


def name_of(place: Path | str) -> str:
    """Return a name for the database that is safe to show in a message. It contains no password."""
    return str(place if isinstance(place, Path) else sa.make_url(place).set(query={}))


def _write_connection(engine: sa.Engine, serving: str | None) -> WriteConnection:
    if engine.dialect.name == "sqlite":
        return sqlite.SqliteWriteConnection(engine)
    from storage.db import postgres

    return postgres.PostgresWriteConnection(engine, serving)


class Database:
    def __init__(self, engine: sa.Engine, host: str = "", serving: bool = False) -> None:
        self.host = host
        """This process acts under this host name. It is empty on SQLite, which has only one host."""
        self.retries = Retries()
        """This counts the failures of the jobs that this process runs."""
        self._engine, self._connection = engine, _write_connection(engine, host if serving else None)
        self._writer = Writer(self._connection, host, self.wake)
        self._readers = ThreadPoolExecutor(READERS, "db-reader")
        self._listeners: defaultdict[Topic, list[Callable[[], None]]] = defaultdict(list)

    @classmethod
    def open(cls, place: Path | str, host: str = "", serving: bool = False, upgrade: bool = True) -> Self:
        """Open or create the database, at this release's schema. Only one process can be `serving` as each host."""
        engine = connect(place)
        try:
            if upgrade:
                migrations.upgrade(engine)
            elif not migrations.is_current(engine):
                engine.dispose()
                raise Outdated(
                    f"{name_of(place)} is empty, or from an earlier release. Start `carryon serve` on it first."
                )
            if serving:  # The service's statements get a shorter timeout than those of the upgrade.
                engine.dispose()
                engine = connect(place, serving)
            db = cls(engine, host, serving)
            if serving:
                db._writer.thread.submit(db._connection.connection).result()
        except (DatabaseError, migrations.NewerSchema) as error:
            engine.dispose()
            raise CannotOpen(f"Cannot open the database {name_of(place)}: {getattr(error, 'orig', error)}") from None
        return db

    @property
    def leading(self) -> bool:
        """Return whether this instance is the leader, which reads the inbox and sends the replies."""
        return self._connection.leading

    def listen(self, topic: Topic, wake: Callable[[], None]) -> None:
        self._listeners[topic].append(wake)

    async def watch(self) -> None:
        """Wake the workers when other processes commit, and when the clock is set or the machine has slept.

        A worker's timer measures the time that passes while the machine runs, so it would be late after either.
        """

        def wake_named(names: Collection[str] | None) -> None:
            self.wake(topic for topic in Topic if names is None or topic.name in names)

        listening = asyncio.create_task(self._connection.listen(wake_named))
        offset = time.time() - time.monotonic()
        try:
            while True:
                changed = await asyncio.get_running_loop().run_in_executor(self._writer.thread, self._connection.pulse)
                earlier, offset = offset, time.time() - time.monotonic()
                if changed or abs(offset - earlier) > CLOCK_STEP_SECONDS:
                    wake_named(None)
                await asyncio.sleep(PULSE_SECONDS)
        except OperationalError as error:
            raise CannotOpen(f"The database can no longer be used: {error.orig}.") from None
        finally:
            listening.cancel()

    async def read(self, query: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a query on one snapshot, on a reader thread."""

        def run() -> T:
            with self._engine.connect() as connection, contextlib.closing(connection.begin()):
                tx = Tx(connection, self.host)
                with tx.session:
                    found = query(tx, *args, **kwargs)
                    tx.session.flush()  # The connection is read-only, so this raises if the query has changed a row.
                return found

        return await asyncio.get_running_loop().run_in_executor(self._readers, run)

    async def write(self, change: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a change, and return once it is on disk. Cancelling the wait does not cancel the change."""
        return await self._writer.write(lambda tx: change(tx, *args, **kwargs))

    async def write_event(self, change: Callable[[Tx, list[T]], None], item: T) -> None:
        """Store an incoming event before all other writes.

        All waiting items are passed to `change` in one call, so they succeed or fail together.
        """
        await self._writer.write_event(change, item)

    async def write_retrying(self, change: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Write, and retry during an outage such as a full disk or a held lock. Any other error is raised.

        Use this for information that would otherwise be lost, because no stored row would cause another attempt.
        """
        key = (change.__name__, id(asyncio.current_task()))
        try:
            while True:
                try:
                    return await self.write(change, *args, **kwargs)
                except OperationalError as error:
                    pause = self.retries.failed("writes", key, error, Cause.OUTAGE).pause
                await asyncio.sleep(min(pause, PROMPT_SECONDS))
        finally:
            self.retries.clear("writes", key)

    async def aclose(self) -> None:
        await self._writer.aclose()
        self._readers.shutdown()
        self._engine.dispose()

    def wake(self, topics: Iterable[Topic]) -> None:
        """Make the workers of these topics look for due rows again."""
        for topic in topics:
            for wake in self._listeners[topic]:
                wake()
