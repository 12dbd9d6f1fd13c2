"""Forking a thread over one connection, so that no fork is made twice and none is left loaded.

Every fork is told to unload as soon as it has no subscriber and no turn, so one whose connection has closed goes by
itself once its turn is over.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from core.agents.codex import history, translate
from core.agents.codex.profiles import Profile
from core.agents.codex.rpc import INTERRUPT_SECONDS, Incoming, RpcConnection
from core.agents.errors import Disconnected, Refused, Unresponsive
from core.agents.receipts import Receipts
from core.agents.types import ForkSpec, Sandbox, TurnView
from storage.values import Usage

LOOK_SECONDS = 0.02
LOOKS_APART_SECONDS = 1


@dataclass
class _Conversion:
    ended: "asyncio.Future[TurnView | None]"
    turn_id: str | None = None
    used: Usage = field(default_factory=Usage)


class CodexForks:
    """Each fork is known by a key, which Codex keeps too."""

    def __init__(
        self,
        rpc: RpcConnection,
        loaded: Callable[[], Awaitable[list[str]]],
        profile_of: Callable[[Sandbox], Awaitable[Profile]],
    ) -> None:
        self._rpc, self._loaded, self._profile_of = rpc, loaded, profile_of
        self._receipts = Receipts()
        self._conversions: dict[str, _Conversion] = {}
        self._keys: dict[str, str | None] = {}
        """These are the keys of the threads that a search has read. A search that times out gets further next time."""
        rpc.listening.add_done_callback(self._give_up)

    async def last_finished_turn(self, thread_id: str) -> str | None:
        return await history.last_finished(self._rpc, thread_id)

    def has(self, key: str) -> bool:
        return key in self._receipts

    async def adopt(self, key: str, spec: ForkSpec, may_send: Callable[[int], Awaitable[bool]]) -> str:
        async def prepare() -> Callable[[], Awaitable[str]] | None:
            rpc_id, profile = self._rpc.next_id(), await self._profile_of(spec.sandbox)
            return partial(self._fork, key, spec, profile, rpc_id) if await may_send(rpc_id) else None

        return await self._receipts.adopt(key, spec, prepare)

    async def convert(self, thread_id: str, spec: ForkSpec) -> tuple[TurnView, Usage]:
        """Run the fork's one turn. An ephemeral thread has no history, so only its events tell how that went."""
        assert thread_id not in self._conversions
        conversion = self._conversions[thread_id] = _Conversion(asyncio.get_running_loop().create_future())
        reply = await self._rpc.call(
            "turn/start",
            threadId=thread_id,
            input=[{"type": "text", "text": spec.prompt}],
            outputSchema=spec.schema,
            environments=[],  # This leaves it no shell and no files.
            collaborationMode=mode("default", spec.model, spec.effort),
        )
        conversion.turn_id = reply["turn"]["id"]
        if not (turn := await asyncio.shield(conversion.ended)):
            raise Disconnected("the connection to Codex closed during a conversion")
        return turn, conversion.used

    async def release(self, key: str, thread_id: str | None, seconds: float) -> None:
        searching = 0 if thread_id or self.has(key) else LOOKS_APART_SECONDS
        await self._receipts.release(key, partial(self._release, key, thread_id), seconds + searching)

    def hear(self, thread_id: str, message: Incoming) -> None:
        if not (conversion := self._conversions.get(thread_id)) or conversion.ended.done():
            return
        if message.method == "turn/started":
            conversion.turn_id = message.params["turn"]["id"]
        elif message.method == "turn/completed":
            raw = message.params["turn"]
            conversion.ended.set_result(replace(translate.turn(raw), answer=translate.last_message(raw)))
        elif message.method == "thread/tokenUsage/updated" and message.params["turnId"] == conversion.turn_id:
            last = message.params["tokenUsage"]["last"]  # The total would include the source's turns.
            conversion.used += Usage(last["inputTokens"], last["cachedInputTokens"], last["outputTokens"])

    async def _fork(self, key: str, spec: ForkSpec, profile: Profile, rpc_id: int) -> str:
        params = profile.for_reading().thread_settings(thread_unload_delay_secs=0) | {
            "threadId": spec.source,
            "lastTurnId": spec.through,
            "model": spec.model,
            "ephemeral": spec.prompt is not None,
            "excludeTurns": True,
            "threadSource": key,
        }
        return str((await self._rpc.call_as(rpc_id, "thread/fork", params, timeout=None))["thread"]["id"])

    async def _release(self, key: str, thread_id: str | None) -> None:
        if thread_id := thread_id or await self._find(key):
            await self._unload(thread_id)
            self._conversions.pop(thread_id, None)

    async def _find(self, key: str) -> str | None:
        if self.has(key):
            return await self._receipts.reply(key)
        for pause in (0, LOOKS_APART_SECONDS):  # It was asked for on a closed connection, and may be on its way.
            await asyncio.sleep(pause)
            for thread_id in await self._loaded():
                if thread_id not in self._keys and (thread := await self._read(thread_id)):
                    self._keys[thread_id] = thread.get("threadSource")
                if self._keys.get(thread_id) == key:
                    return thread_id
        return None

    async def _unload(self, thread_id: str) -> None:
        await self._end_turn(thread_id)
        await self._rpc.call("thread/unsubscribe", threadId=thread_id)
        while thread_id in await self._loaded():
            await asyncio.sleep(LOOK_SECONDS)
            await self._end_turn(thread_id)  # A turn whose start was in doubt may only now have begun.

    async def _end_turn(self, thread_id: str) -> None:
        conversion = self._conversions.get(thread_id)

        async def running() -> bool:
            if conversion and conversion.turn_id:
                return not conversion.ended.done()
            return bool((await self._read(thread_id)).get("status", {}).get("type") == "active")

        while await running():
            # Without an id Codex interrupts whatever runs, and nothing but our own turn can run on a fork.
            turn_id = (conversion and conversion.turn_id) or ""
            with contextlib.suppress(Refused, Unresponsive):
                await self._rpc.call("turn/interrupt", timeout=INTERRUPT_SECONDS, threadId=thread_id, turnId=turn_id)
            await asyncio.sleep(LOOK_SECONDS)

    async def _read(self, thread_id: str) -> dict[str, Any]:
        try:
            return dict((await self._rpc.call("thread/read", threadId=thread_id))["thread"])
        except Refused:
            if thread_id in await self._loaded():
                raise
            return {}

    def _give_up(self, _: object) -> None:
        for conversion in self._conversions.values():
            if not conversion.ended.done():
                conversion.ended.set_result(None)


def mode(name: str, model: str | None, effort: str | None) -> dict[str, Any]:
    """A mode stays until another is named, and resets the effort unless it is given that too."""
    return {"mode": name, "settings": {"model": model, "reasoning_effort": effort, "developer_instructions": None}}
