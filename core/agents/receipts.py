"""The receipts of the forks that were asked for over one connection, so that no fork is made twice or lost.

The call runs in a task of its own, so a caller's time-out or cancellation does not drop its reply: that waits in a
receipt until it is adopted or released.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar

from core.agents.errors import ForkAlreadyAdopted, ForkInputChanged, ForkNotSent, Refused
from core.agents.types import ForkSpec

T = TypeVar("T")

Prepare = Callable[[], Awaitable[Callable[[], Awaitable[str]] | None]]
"""It commits the intent, and returns the call that makes the fork. It returns None if the fork is no longer wanted."""


@dataclass
class _Receipt:
    spec: ForkSpec
    reply: "asyncio.Task[str]" = field(init=False)
    callers: int = 0
    adopted: bool = False


class Receipts:
    def __init__(self) -> None:
        self._receipts: dict[str, _Receipt] = {}
        self._releases: dict[str, asyncio.Task[None]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._receipts

    async def adopt(self, key: str, spec: ForkSpec, prepare: Prepare) -> str:
        if not (receipt := self._receipts.get(key)):
            receipt = self._receipts[key] = _Receipt(spec)
            receipt.reply = _watched(self._fork(key, receipt, prepare))
        if receipt.spec.sha256 != spec.sha256:
            raise ForkInputChanged
        receipt.callers += 1
        try:
            thread_id = await asyncio.shield(receipt.reply)
        finally:
            receipt.callers -= 1
        if receipt.adopted:
            raise ForkAlreadyAdopted
        receipt.adopted = True
        return thread_id

    async def reply(self, key: str) -> str | None:
        """Wait for the fork's thread. There is none if this connection has not made the fork."""
        if receipt := self._receipts.get(key):
            with contextlib.suppress(Refused, ForkNotSent):
                return await asyncio.shield(receipt.reply)
        return None

    async def release(self, key: str, unload: Callable[[], Awaitable[None]], seconds: float) -> None:
        """Callers share one attempt, which none of them can cancel."""
        if key not in self._releases:
            self._releases[key] = _watched(self._release(key, unload, seconds))
            self._releases[key].add_done_callback(lambda _: self._releases.pop(key))
        await asyncio.shield(self._releases[key])

    async def _fork(self, key: str, receipt: _Receipt, prepare: Prepare) -> str:
        try:
            if not (send := await prepare()) or not receipt.callers:
                raise ForkNotSent
        except Exception:
            del self._receipts[key]
            raise
        return await send()

    async def _release(self, key: str, unload: Callable[[], Awaitable[None]], seconds: float) -> None:
        async with asyncio.timeout(seconds):
            await unload()
        self._receipts.pop(key, None)


def _watched(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task whose failure is not logged if every caller has left."""
    task = asyncio.create_task(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task
