"""The one connection through which a process writes, and by which it learns of other writers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection

import sqlalchemy as sa

LOCK_WAIT_SECONDS = 2  # short enough to answer a webhook with an error before its sender gives up


class WriteConnection(ABC):
    """But for `listen`, it is used by the writer's thread alone."""

    leading: bool
    """Whether this instance is the one that reads the inbox and talks to the chats."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._connection: sa.Connection | None = None

    def connection(self) -> sa.Connection:
        if self._connection is None or self._connection.invalidated:
            self.close()
            self._connection = self._open()
        return self._connection

    @abstractmethod
    def pulse(self) -> bool:
        """Called every second. True if there may be work that nobody has announced. If it raises, the service ends."""

    def announce(self, topics: Collection[str]) -> None:  # noqa: B027
        """Have the transaction tell other instances what it has made due."""

    async def listen(self, wake: Callable[[Collection[str] | None], None]) -> None:  # noqa: B027
        """Pass on what other instances announce, or None if some of that may have been missed."""

    def close(self) -> None:
        if self._connection is not None:
            self._connection.invalidate()  # rather than pooled, with whatever locks it holds
            self._connection.close()
        self._connection = None

    def _open(self) -> sa.Connection:
        return self._engine.connect().execution_options(writes=True)
