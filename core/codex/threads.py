"""The calls that Carryon makes on threads, over one connection to one runtime."""

import asyncio
import weakref
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.codex.history import NativeTurn
from core.codex.rpc import CodexError, Connection, Refused
from core.codex.sandbox import Sandbox
from storage.values import Prompt

MAX_TURNS_READ = 1000
INTERRUPT_SECONDS = 2  # Codex never answers for a turn that is already interrupted


class TooLong(CodexError):
    """The turn that was looked for is more than `MAX_TURNS_READ` turns back."""


@dataclass(frozen=True)
class Terminal:
    item_id: str
    process_id: str


class Threads:
    def __init__(self, runtime_id: int, rpc: Connection) -> None:
        self.runtime_id, self.rpc = runtime_id, rpc
        self._profiles: dict[str, str | None] = {}
        """The threads that this connection is subscribed to, and the profile of each."""
        self._watchers: weakref.WeakValueDictionary[str, asyncio.Event] = weakref.WeakValueDictionary()
        rpc.listening.add_done_callback(self._wake_all)

    def _wake_all(self, _: object) -> None:
        for event in self._watchers.values():
            event.set()

    def next_change(self, thread_id: str) -> asyncio.Event:
        """Set when a turn of the thread next ends, or the connection does. Take it before reading."""
        return self._watchers.setdefault(thread_id, asyncio.Event())

    def changed(self, thread_id: str, closed: bool = False) -> None:
        if closed:
            self._profiles.pop(thread_id, None)
        if event := self._watchers.pop(thread_id, None):
            event.set()

    async def create(self, sandbox: Sandbox, instructions: str, tools: object) -> tuple[str, Path]:
        """Start a thread, and return its id and where its rollout file will be."""
        reply = await self.rpc.call(
            "thread/start", developerInstructions=instructions, dynamicTools=tools, **_settings(sandbox)
        )
        self._confirm(reply, sandbox)
        return reply["thread"]["id"], Path(reply["thread"]["path"])

    async def watch(self, thread_id: str) -> bool:
        """Subscribe to a thread if it is loaded, and say whether it is. Its terminals are not disturbed."""
        if thread_id not in self._profiles and thread_id in await self.loaded():
            reply = await self.rpc.call("thread/resume", threadId=thread_id, excludeTurns=True)
            self._profiles[thread_id] = _profile(reply)
        return thread_id in self._profiles

    async def load(self, thread_id: str, sandbox: Sandbox) -> Path | None:
        """Have the thread loaded in this sandbox. If that took a new load, return its rollout file."""
        if await self.watch(thread_id):
            if self._profiles[thread_id] == sandbox.profile:
                return None
            # Codex applies new settings only to a thread that has no subscriber.
            del self._profiles[thread_id]
            await self.rpc.call("thread/unsubscribe", threadId=thread_id)
        if await self.queue(thread_id):
            raise Refused("another Codex client has queued input on it, which would run as soon as it is loaded")
        reply = await self.rpc.call("thread/resume", threadId=thread_id, excludeTurns=True, **_settings(sandbox))
        self._confirm(reply, sandbox)
        return Path(reply["thread"]["path"])

    async def unload(self, thread_id: str) -> None:
        """The only way to cancel a finished turn's parked script. It ends the thread's terminals too."""
        self._profiles.pop(thread_id, None)
        await self.rpc.call("thread/unsubscribe", threadId=thread_id)
        await self.rpc.call(
            "thread/resume", threadId=thread_id, excludeTurns=True, config={"thread_unload_delay_secs": 0}
        )
        await self.rpc.call("thread/unsubscribe", threadId=thread_id)
        while thread_id in await self.loaded():
            await asyncio.sleep(0.02)

    async def start_turn(self, thread_id: str, turn_id: str, prompt: Prompt, sandbox: Sandbox) -> str:
        reply = await self.rpc.call(
            "turn/start",
            threadId=thread_id,
            clientUserMessageId=turn_id,
            input=[{"type": "text", "text": prompt.text}],
            additionalContext={"carryon": {"kind": "application", "value": prompt.context}},
            permissions=sandbox.profile,
            approvalPolicy="never",
        )
        return str(reply["turn"]["id"])

    async def interrupt(self, thread_id: str, native_id: str) -> None:
        assert native_id, "an empty id would interrupt whatever is running"
        await self.rpc.call("turn/interrupt", timeout=INTERRUPT_SECONDS, threadId=thread_id, turnId=native_id)

    async def newest_turn(self, thread_id: str) -> NativeTurn | None:
        """Without its items."""
        async for turn in self._turns(thread_id, "notLoaded"):
            return turn
        return None

    async def turns_back_to(self, thread_id: str, last: Callable[[NativeTurn], bool]) -> list[NativeTurn]:
        """Whole turns, newest first, up to and including the first for which `last` is true."""
        turns = []
        async for turn in self._turns(thread_id, "full"):
            turns.append(turn)
            if last(turn):
                break
            if len(turns) == MAX_TURNS_READ:
                raise TooLong(thread_id)
        return turns

    async def terminals(self, thread_id: str) -> list[Terminal]:
        if not await self.watch(thread_id):
            return []  # they end when their thread is unloaded
        listed = self._pages("thread/backgroundTerminals/list", threadId=thread_id)
        return [Terminal(raw["itemId"], raw["processId"]) async for raw in listed]

    async def terminate(self, thread_id: str, terminal: Terminal) -> None:
        await self.rpc.call("thread/backgroundTerminals/terminate", threadId=thread_id, processId=terminal.process_id)

    async def queue(self, thread_id: str) -> list[str]:
        return [raw["id"] async for raw in self._pages("thread/queue/list", threadId=thread_id)]

    async def loaded(self) -> list[str]:
        return [thread_id async for thread_id in self._pages("thread/loaded/list", limit=100)]

    async def _turns(self, thread_id: str, view: str) -> AsyncIterator[NativeTurn]:
        try:
            async for raw in self._pages("thread/turns/list", limit=1, threadId=thread_id, itemsView=view):
                yield NativeTurn.parse(raw)
        except Refused as error:
            if "not materialized yet" not in str(error):  # a thread that has had no message has no turns
                raise

    async def _pages(self, method: str, limit: int = 25, **params: Any) -> AsyncIterator[Any]:
        """Pages grow, so that the usual short read is cheap and a long one takes few calls."""
        cursor = None
        while True:
            page = await self.rpc.call(method, cursor=cursor, limit=limit, **params)
            for entry in page["data"]:
                yield entry
            if not (cursor := page["nextCursor"]):
                return
            limit = min(limit * 4, 100)

    def _confirm(self, reply: Any, sandbox: Sandbox) -> None:
        active = self._profiles[reply["thread"]["id"]] = _profile(reply)
        if active != sandbox.profile:
            raise Refused("Codex did not apply the project's sandbox; another client may be attached to the thread")


def _settings(sandbox: Sandbox) -> dict[str, Any]:
    return {
        "cwd": str(sandbox.folder),
        "permissions": sandbox.profile,
        "approvalPolicy": "never",
        "config": sandbox.config,
    }


def _profile(reply: Any) -> str | None:
    return (reply["activePermissionProfile"] or {}).get("id")
