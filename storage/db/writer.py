"""The writer commits changes in groups, on one thread.

Writes that are waiting when the thread becomes free are committed together, so many callers share one fsync. Each write
has a savepoint, so one that raises does not affect the others. Events go first, because their sender waits for three
seconds at most.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from sqlalchemy.exc import OperationalError

from storage.audit import chain
from storage.db.tx import Topic, Tx
from storage.db.write_connection import WriteConnection

T = TypeVar("T")

MAX_GROUP = 16


@dataclass
class _Write:
    change: Callable[[Tx], Any]
    future: asyncio.Future[Any]
    events: list[Any] = field(default_factory=list)
    """These are the events that the write stores, if any. More may be added until it joins a group."""
    result: Any = None
    error: Exception | None = None
    topics: set[Topic] = field(default_factory=set)


class Writer:
    def __init__(self, connection: WriteConnection, host: str, wake: Callable[[Iterable[Topic]], None]) -> None:
        self.thread = ThreadPoolExecutor(1, "db-writer")
        self._connection, self._host, self._wake = connection, host, wake
        self._waiting = deque[_Write]()
        self._event_writes: dict[object, _Write] = {}
        self._committing: asyncio.Task[None] | None = None

    async def write(self, change: Callable[[Tx], T]) -> T:
        self._waiting.append(write := self._new_write(change))
        return cast(T, await write.future)

    async def write_event(self, change: Callable[[Tx, list[T]], None], event: T) -> None:
        if not (write := self._event_writes.get(change)):
            events: list[T] = []
            write = self._event_writes[change] = self._new_write(lambda tx: change(tx, events))
            write.events = events
        write.events.append(event)
        await asyncio.shield(write.future)

    async def aclose(self) -> None:
        if self._committing:
            await self._committing
        self.thread.shutdown()
        self._connection.close()

    def _new_write(self, change: Callable[[Tx], Any]) -> _Write:
        """The caller must queue the write before it next yields to the event loop."""
        if self._committing is None or self._committing.done():
            self._committing = asyncio.create_task(self._drain())
        return _Write(change, asyncio.get_running_loop().create_future())

    async def _drain(self) -> None:
        while self._event_writes or self._waiting:
            group = [*self._event_writes.values(), *([self._waiting.popleft()] if self._waiting else [])]
            self._event_writes.clear()
            try:
                await asyncio.get_running_loop().run_in_executor(self.thread, self._commit, group)
            except Exception as error:
                for write in group:
                    write.error = error
            for write in group:
                self._report(write)

    def _commit(self, group: list[_Write]) -> None:
        """Commit the group. Add waiting writes to it as long as no event waits for this commit or the next one."""
        connection, records = self._connection.connection(), []
        with connection.begin():
            for write in group:
                records += self._apply(write, Tx(connection, self._host))
                if self._waiting and len(group) < MAX_GROUP and not (group[0].events or self._event_writes):
                    group.append(self._waiting.popleft())
            chain.append(connection, records)
            self._connection.announce({topic.name for write in group for topic in write.topics})

    def _apply(self, write: _Write, tx: Tx) -> list[dict[str, Any]]:
        """Run one write in its savepoint, and return the audit records that it made."""
        try:
            with tx.session, tx.session.begin():
                write.result = write.change(tx)
        except OperationalError:
            raise  # A full disk, for example, may have rolled back the writes before this one too.
        except Exception as error:
            write.error = error
            return []
        write.topics = tx.topics
        return tx.records

    def _report(self, write: _Write) -> None:
        self._wake(write.topics)
        if write.future.cancelled():
            return
        if write.error:
            write.future.set_exception(write.error)
        else:
            write.future.set_result(write.result)
