"""Forking a thread. The relay copies its files, and starts Claude Code on the copy only for a turn."""

import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count

from core.agents.claude import wire
from core.agents.receipts import Receipts
from core.agents.types import ForkSpec, TurnView
from storage.values import Usage


class ClaudeForks:
    def __init__(self, relay: wire.Peer) -> None:
        self._relay, self._receipts, self._numbers = relay, Receipts(), count(1)

    async def last_finished_turn(self, thread_id: str) -> str | None:
        found: str | None = await self._relay.call("last_finished_turn", thread_id=thread_id)
        return found

    def has(self, key: str) -> bool:
        return key in self._receipts

    async def adopt(self, key: str, spec: ForkSpec, may_send: Callable[[int], Awaitable[bool]]) -> str:
        async def send() -> str:
            await self._relay.call("fork", timeout=None, thread_id=_thread_of(key), spec=spec)
            return _thread_of(key)

        async def prepare() -> Callable[[], Awaitable[str]] | None:
            return send if await may_send(next(self._numbers)) else None

        return await self._receipts.adopt(key, spec, prepare)

    async def convert(self, thread_id: str, spec: ForkSpec) -> tuple[TurnView, Usage]:
        converted = await self._relay.call("convert", timeout=None, thread_id=thread_id, spec=spec)
        return wire.parse(tuple[TurnView, Usage], converted)

    async def release(self, key: str, thread_id: str | None, seconds: float) -> None:
        await self._receipts.release(key, partial(self._release, key), seconds)

    async def _release(self, key: str) -> None:
        await self._receipts.reply(key)
        await self._relay.call("unload", timeout=None, thread_id=_thread_of(key))


def _thread_of(key: str) -> str:
    """The id follows from the key, so a fork can be released even if its reply was lost."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, key))
