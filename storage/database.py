"""Running transactions without blocking the event loop.

One thread writes. Whatever is waiting when it comes free is committed as a group, so many callers share one
fsync; each has a savepoint, so one that raises leaves the others whole.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

import sqlalchemy as sa
from sqlalchemy.exc import DatabaseError, OperationalError

from storage import chain, migrations, sqlite
from storage.pen import Pen
from storage.tx import Topic, Tx

__all__ = ["CannotOpen", "Database", "Outdated", "Topic", "Tx", "connect", "name_of"]

P = ParamSpec("P")
T = TypeVar("T")

READERS = 4
GROUP = 16
FLOOD_SECONDS = 0.05
"""Events that come closer together than this are a flood."""
PULSE_SECONDS = 1


class CannotOpen(Exception):
    pass


class Outdated(CannotOpen):
    pass


@dataclass
class _Job:
    run: Callable[[Tx], Any]
    future: asyncio.Future[Any]
    urgent: bool = False
    result: Any = None
    error: Exception | None = None
    topics: set[Topic] = field(default_factory=set)


def connect(place: Path | str) -> sa.Engine:
    """To a SQLite file, or to the URL of a PostgreSQL database."""
    if isinstance(place, Path):
        return sqlite.connect(place)
    try:
        from storage import postgres
    except ImportError:
        raise CannotOpen(
            "PostgreSQL needs a driver. Install Carryon with its extra: pip install '.[postgres]'"
        ) from None
    return postgres.connect(place)


def name_of(place: Path | str) -> str:
    """For a message, and so without a password."""
    return str(place if isinstance(place, Path) else sa.make_url(place).set(query={}))


def _pen_for(engine: sa.Engine, serving: str | None) -> Pen:
    if engine.dialect.name == "sqlite":
        return sqlite.SqlitePen(engine)
    from storage import postgres

    return postgres.PostgresPen(engine, serving)


class Database:
    def __init__(self, engine: sa.Engine, host: str = "", serving: bool = False) -> None:
        self.host = host
        """The name under which this process acts. Empty on SQLite, which has only one host."""
        self._engine, self._pen = engine, _pen_for(engine, host if serving else None)
        self._writer = ThreadPoolExecutor(1, "db-writer")
        self._readers = ThreadPoolExecutor(READERS, "db-reader")
        self._waiting = deque[_Job]()
        self._rushed_at = self._flood_until = self._next_at = 0.0
        self._urgent: dict[object, tuple[list[Any], _Job]] = {}
        self._committing: asyncio.Task[None] | None = None
        self._listeners: defaultdict[Topic, list[Callable[[], None]]] = defaultdict(list)

    @classmethod
    def open(cls, place: Path | str, host: str = "", serving: bool = False, upgrade: bool = True) -> Self:
        """Open it, or create it, at this release's schema. Only one process at a time is `serving` as a host."""
        engine = connect(place)
        try:
            if upgrade:
                migrations.upgrade(engine)
            elif not migrations.is_current(engine):
                engine.dispose()
                raise Outdated(
                    f"{name_of(place)} is empty, or from an earlier release. Start `carryon serve` on it first."
                )
            db = cls(engine, host, serving)
            if serving:
                db._writer.submit(db._pen.connection).result()
        except (DatabaseError, migrations.NewerSchema) as error:
            engine.dispose()
            raise CannotOpen(f"Cannot open the database {name_of(place)}: {getattr(error, 'orig', error)}") from None
        return db

    @property
    def leading(self) -> bool:
        """Whether this instance is the one that reads the inbox and talks to the chats."""
        return self._pen.leading

    def listen(self, topic: Topic, wake: Callable[[], None]) -> None:
        self._listeners[topic].append(wake)

    async def watch(self) -> None:
        """Wake the workers for what other processes commit."""

        def heard(names: Collection[str] | None) -> None:
            self._wake(topic for topic in Topic if names is None or topic.name in names)

        listening = asyncio.create_task(self._pen.listen(heard))
        try:
            while True:
                if await asyncio.get_running_loop().run_in_executor(self._writer, self._pen.pulse):
                    heard(None)
                await asyncio.sleep(PULSE_SECONDS)
        except OperationalError as error:
            raise CannotOpen(f"The database can no longer be used: {error.orig}.") from None
        finally:
            listening.cancel()

    async def read(self, query: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        def run() -> T:
            with self._engine.connect() as connection, Tx(connection, self.host) as tx:
                return query(tx, *args, **kwargs)

        return await asyncio.get_running_loop().run_in_executor(self._readers, run)

    async def write(self, change: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Returns once the change is on disk. Cancelling the wait does not cancel the change."""
        self._waiting.append(job := self._job(lambda tx: change(tx, *args, **kwargs)))
        return cast(T, await job.future)

    async def rush(self, change: Callable[[Tx, list[T]], None], item: T) -> None:
        """Write ahead of all else, in one call with the other items that are waiting, and so with their fate.

        For an event, whose sender waits three seconds at most.
        """
        if (now := time.monotonic()) - self._rushed_at < FLOOD_SECONDS:
            self._flood_until = now + FLOOD_SECONDS
        self._rushed_at = now
        if change not in self._urgent:
            items: list[T] = []
            self._urgent[change] = items, self._job(lambda tx: change(tx, items), urgent=True)
        items, job = self._urgent[change]
        items.append(item)
        await asyncio.shield(job.future)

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
        self._pen.close()
        self._engine.dispose()

    def _job(self, run: Callable[[Tx], Any], urgent: bool = False) -> _Job:
        """For the caller to put in line, before it next yields."""
        if self._committing is None or self._committing.done():
            self._committing = asyncio.create_task(self._drain())
        return _Job(run, asyncio.get_running_loop().create_future(), urgent)

    async def _next_group(self) -> list[_Job]:
        """All that is urgent. Under a flood of that, the rest go one at a time and ever so often, but never starve."""
        while not self._urgent and self._waiting and time.monotonic() < min(self._flood_until, self._next_at):
            await asyncio.sleep(0.002)
        group, now, others = [job for _, job in self._urgent.values()], time.monotonic(), GROUP
        self._urgent.clear()
        if group or now < self._flood_until:
            others = int(now >= self._next_at)
        return group + [self._waiting.popleft() for _ in range(min(others, len(self._waiting)))]

    async def _drain(self) -> None:
        while group := await self._next_group():
            try:
                await asyncio.get_running_loop().run_in_executor(self._writer, self._commit, group)
            except Exception as error:
                for job in group:
                    job.error = error
            if not group[-1].urgent:
                self._next_at = time.monotonic() + FLOOD_SECONDS
            for job in group:
                self._report(job)

    def _wake(self, topics: Iterable[Topic]) -> None:
        for topic in topics:
            for wake in self._listeners[topic]:
                wake()

    def _commit(self, group: list[_Job]) -> None:
        connection, records = self._pen.connection(), []
        with connection.begin():
            for job in group:
                try:
                    with Tx(connection, self.host) as tx, tx.begin():
                        job.result, job.topics = job.run(tx), tx.topics
                    records += tx.records
                except OperationalError:
                    raise  # such as a full disk, which may have rolled back the jobs before this one too
                except Exception as error:
                    job.error = error
            chain.append(connection, records)
            self._pen.announce({topic.name for job in group for topic in job.topics})

    def _report(self, job: _Job) -> None:
        self._wake(job.topics)
        if job.future.cancelled():
            return
        if job.error:
            job.future.set_exception(job.error)
        else:
            job.future.set_result(job.result)
