"""Each process writes through one connection, which also tells it about the commits of other processes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection

import sqlalchemy as sa

LOCK_WAIT_SECONDS = 2  # This is short enough to answer a webhook with an error before its sender times out.


class WriteConnection(ABC):
    """Only the writer thread calls these methods, except for `listen`."""

    leading: bool
    """This is true if this instance is the leader, which reads the inbox and sends the replies."""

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
        """Return whether there may be work that nobody has announced.

        This is called every second. If it raises, the service ends.
        """

    def announce(self, topics: Collection[str]) -> None:  # noqa: B027
        """Notify other instances of the topics that this transaction has made due."""

    async def listen(self, wake: Callable[[Collection[str] | None], None]) -> None:  # noqa: B027
        """Call `wake` with the topics that other instances announce, or with None if some may have been missed."""

    def close(self) -> None:
        if self._connection is not None:
            self._connection.invalidate()  # In the pool, the connection would keep its locks.
            self._connection.close()
        self._connection = None

    def _open(self) -> sa.Connection:
        return self._engine.connect().execution_options(writes=True)
