"""Committing in groups, on one thread.

Whatever is waiting when the thread comes free is committed together, so many callers share one fsync. Each has a
savepoint, so one that raises leaves the others whole. Events go first, since their sender waits three seconds at most.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import sqlalchemy as sa
from sqlalchemy.exc import OperationalError

from storage.audit import chain
from storage.db import statements
from storage.db.statements import prepared
from storage.db.tx import Topic, Tx
from storage.db.write_connection import WriteConnection

T = TypeVar("T")

GROUP = 16
FLOOD_SECONDS = 0.05
"""Events that come closer together than this are a flood. Other writes then go singly, and this far apart."""

_SAVE = prepared(sa.text("SAVEPOINT job"))
_KEEP = prepared(sa.text("RELEASE SAVEPOINT job"))
_UNDO = prepared(sa.text("ROLLBACK TO SAVEPOINT job"))


@dataclass
class _Job:
    run: Callable[[Tx], Any]
    future: asyncio.Future[Any]
    items: list[Any] | None = None
    """For an urgent one, what it writes. More may be added until it is taken."""
    result: Any = None
    error: Exception | None = None
    topics: set[Topic] = field(default_factory=set)


class Writer:
    def __init__(self, pen: WriteConnection, host: str, wake: Callable[[Iterable[Topic]], None]) -> None:
        self.thread = ThreadPoolExecutor(1, "db-writer")
        self._pen, self._host, self._wake = pen, host, wake
        self._waiting = deque[_Job]()
        self._urgent: dict[object, _Job] = {}
        self._rushed_at = self._flood_until = self._next_at = 0.0
        self._committing: asyncio.Task[None] | None = None

    async def write(self, change: Callable[[Tx], T]) -> T:
        self._waiting.append(job := self._job(change))
        return cast(T, await job.future)

    async def write_event(self, change: Callable[[Tx, list[T]], None], item: T) -> None:
        if (now := time.monotonic()) - self._rushed_at < FLOOD_SECONDS:
            self._flood_until = now + FLOOD_SECONDS
        self._rushed_at = now
        if (job := self._urgent.get(change)) and job.items:
            job.items.append(item)
        else:
            items = [item]
            job = self._urgent[change] = self._job(lambda tx: change(tx, items), items)
        await asyncio.shield(job.future)

    async def aclose(self) -> None:
        if self._committing:
            await self._committing
        self.thread.shutdown()
        self._pen.close()

    def _job(self, run: Callable[[Tx], Any], items: list[Any] | None = None) -> _Job:
        """For the caller to put in line, before it next yields."""
        if self._committing is None or self._committing.done():
            self._committing = asyncio.create_task(self._drain())
        return _Job(run, asyncio.get_running_loop().create_future(), items)

    async def _drain(self) -> None:
        while group := await self._next_group():
            try:
                await asyncio.get_running_loop().run_in_executor(self.thread, self._commit, group)
            except Exception as error:
                for job in group:
                    job.error = error
            if len(group[0].items or ()) > 1:  # their senders were kept waiting, and will now send more
                self._flood_until = time.monotonic() + FLOOD_SECONDS
            if not group[-1].items:
                self._next_at = time.monotonic() + FLOOD_SECONDS
            for job in group:
                self._report(job)

    async def _next_group(self) -> list[_Job]:
        while not self._urgent and self._waiting and time.monotonic() < min(self._flood_until, self._next_at):
            await asyncio.sleep(0.002)
        group, now = [*self._urgent.values()], time.monotonic()
        self._urgent.clear()
        others = int(now >= self._next_at) if group or now < self._flood_until else GROUP
        return group + [self._waiting.popleft() for _ in range(min(others, len(self._waiting)))]

    def _commit(self, group: list[_Job]) -> None:
        connection, records = self._pen.connection(), []
        with connection.begin():
            for job in group:
                tx = Tx(connection, self._host)
                tx.run(_SAVE)
                try:
                    job.result = job.run(tx)
                    tx.run(_KEEP)
                    job.topics = tx.topics
                    records += tx.records
                except OperationalError:
                    raise  # such as a full disk, which may have rolled back the jobs before this one too
                except Exception as error:
                    job.error = error
                    statements.run(connection, _UNDO, {})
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
