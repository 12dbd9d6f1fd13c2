"""Running transactions without blocking the event loop.

One thread writes. Whatever is waiting when it comes free is committed as a group, so many callers share one
fsync; each has a savepoint, so one that raises leaves the others whole.
"""

import asyncio
import contextlib
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import sqlalchemy as sa
import sqlmodel
from sqlalchemy.exc import DatabaseError, OperationalError

from storage import chain, migrations

P = ParamSpec("P")
T = TypeVar("T")

LOCK_WAIT_SECONDS = 2  # short enough to answer a webhook with an error before its sender gives up
READERS = 4
WATCH_SECONDS = 1


class CannotOpen(Exception):
    pass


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


class Tx(sqlmodel.Session):
    """One transaction. The rows that it returns stay readable after it ends."""

    def __init__(self, connection: sa.Connection) -> None:
        super().__init__(connection, expire_on_commit=False, join_transaction_mode="create_savepoint")
        self.topics: set[Topic] = set()
        self.records: list[dict[str, Any]] = []

    def wake(self, *topics: Topic) -> None:
        """Once this commits, tell the workers of these topics to look for due rows."""
        self.topics.update(topics)

    def insert(self, row: T) -> T:
        self.add(row)
        self.flush()
        return row

    def lock(self, table: type[T], key: object) -> T:
        """A row that is about to be changed. Writers take turns, so nobody else can change it until this commits."""
        return self.get_one(table, key)

    def exists(self, query: sa.Select[Any]) -> bool:
        return bool(self.scalar(sa.select(query.exists())))


@dataclass
class _Job:
    run: Callable[[Tx], Any]
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None
    topics: set[Topic] = field(default_factory=set)


def connect(path: Path) -> sa.Engine:
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": LOCK_WAIT_SECONDS, "isolation_level": None},
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {pragma}")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")

    return engine


class Database:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._pen: sa.Connection | None = None
        self._writer = ThreadPoolExecutor(1, "db-writer")
        self._readers = ThreadPoolExecutor(READERS, "db-reader")
        self._waiting: list[_Job] = []
        self._committing: asyncio.Task[None] | None = None
        self._listeners: defaultdict[Topic, list[Callable[[], None]]] = defaultdict(list)

    @classmethod
    def open(cls, path: Path) -> Self:
        """Open the file, or create it, at this release's schema."""
        engine = connect(path)
        try:
            migrations.upgrade(engine)
        except (DatabaseError, migrations.NewerSchema) as error:
            raise CannotOpen(f"Cannot open the database {path}: {getattr(error, 'orig', error)}") from None
        return cls(engine)

    def listen(self, topic: Topic, wake: Callable[[], None]) -> None:
        self._listeners[topic].append(wake)

    async def watch(self) -> None:
        """Wake every worker when another process has committed, such as a command in a shell."""
        loop, seen = asyncio.get_running_loop(), None
        while True:
            with contextlib.suppress(sqlite3.Error):
                if seen != (seen := await loop.run_in_executor(self._writer, self._version)):
                    self._wake(Topic)
            await asyncio.sleep(WATCH_SECONDS)

    async def read(self, query: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        def run() -> T:
            with self._engine.connect() as connection, Tx(connection) as tx:
                return query(tx, *args, **kwargs)

        return await asyncio.get_running_loop().run_in_executor(self._readers, run)

    async def write(self, change: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Returns once the change is on disk. Cancelling the wait does not cancel the change."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Job(lambda tx: change(tx, *args, **kwargs), future))
        if self._committing is None or self._committing.done():
            self._committing = asyncio.create_task(self._drain())
        return await future

    async def insist(self, change: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Write, and outlast a full disk or a lock. For news that no row would bring up again."""
        while True:
            try:
                return await self.write(change, *args, **kwargs)
            except OperationalError:
                await asyncio.sleep(1)

    async def aclose(self) -> None:
        if self._committing:
            await self._committing
        self._writer.shutdown()
        self._readers.shutdown()
        if self._pen:
            self._pen.close()
        self._engine.dispose()

    async def _drain(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, []
            try:
                await asyncio.get_running_loop().run_in_executor(self._writer, self._commit, group)
            except Exception as error:
                for job in group:
                    job.error = error
            for job in group:
                self._report(job)

    def _writing(self) -> sa.Connection:
        self._pen = self._pen or self._engine.connect().execution_options(writes=True)
        return self._pen

    def _version(self) -> object:
        """SQLite changes it for the commits of every connection but the one that asks."""
        driver: Any = self._writing().connection.driver_connection
        return driver.execute("PRAGMA data_version").fetchone()

    def _wake(self, topics: Iterable[Topic]) -> None:
        for topic in topics:
            for wake in self._listeners[topic]:
                wake()

    def _commit(self, group: list[_Job]) -> None:
        connection, records = self._writing(), []
        with connection.begin():
            for job in group:
                try:
                    with Tx(connection) as tx, tx.begin():
                        job.result, job.topics = job.run(tx), tx.topics
                    records += tx.records
                except OperationalError:
                    raise  # such as a full disk, which may have rolled back the jobs before this one too
                except Exception as error:
                    job.error = error
            chain.append(connection, records)

    def _report(self, job: _Job) -> None:
        self._wake(job.topics)
        if job.future.cancelled():
            return
        if job.error:
            job.future.set_exception(job.error)
        else:
            job.future.set_result(job.result)
