"""Waiting for a thread to change. Every adapter does this in the same way."""

import asyncio
import contextlib
import weakref
from collections.abc import Awaitable, Callable

from core.agents.errors import ThreadBusy
from core.agents.types import StartPoint

FOREIGN_TURN_SECONDS = 5


class Changes:
    def __init__(self) -> None:
        self._events: weakref.WeakValueDictionary[str, asyncio.Event] = weakref.WeakValueDictionary()

    def next(self, thread_id: str) -> asyncio.Event:
        return self._events.setdefault(thread_id, asyncio.Event())

    def announce(self, thread_id: str) -> bool:
        """Wake those who wait for the thread, and say whether there were any."""
        if event := self._events.pop(thread_id, None):
            event.set()
        return event is not None

    def announce_all(self, _: object) -> None:
        for event in self._events.values():
            event.set()


async def until_idle(changes: Changes, thread_id: str, look: Callable[[], Awaitable[StartPoint | None]]) -> StartPoint:
    """Return what `look` finds once no turn is running. Raise `ThreadBusy` if one does not end soon."""
    with contextlib.suppress(TimeoutError):
        while True:
            change = changes.next(thread_id)
            if start := await look():
                return start
            await asyncio.wait_for(change.wait(), FOREIGN_TURN_SECONDS)
    raise ThreadBusy
