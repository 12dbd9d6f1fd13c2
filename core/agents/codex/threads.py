"""Loading and unloading threads, and keeping one connection subscribed to those that are loaded."""

import asyncio
import time
import weakref
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from core.agents.codex import history, profiles
from core.agents.codex.profiles import START_FOLDER, Profile
from core.agents.codex.rpc import Archived, RpcConnection, pages
from core.agents.errors import HistoryGone, Refused, ThreadMissing
from storage.db.text import storable
from storage.states import TurnStatus

UNLOAD_SECONDS = 10
LOOK_SECONDS = 0.02


@dataclass(frozen=True)
class Loaded:
    """The settings that Codex says a thread has."""

    profile: str | None
    model: str | None
    effort: str | None
    provider: str | None

    @classmethod
    def parse(cls, reply: Any) -> Self:
        profile = (reply["activePermissionProfile"] or {}).get("id")
        return cls(profile, reply["model"], reply["reasoningEffort"], reply.get("modelProvider"))


class Threads:
    def __init__(self, rpc: RpcConnection) -> None:
        self._rpc = rpc
        self.subscribed: dict[str, Loaded] = {}
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    async def create(self, profile: Profile, instructions: str, tools: object) -> tuple[str, Path]:
        """Start a thread, and return its id and where its rollout file will be."""
        reply = await self._rpc.call(
            "thread/start", developerInstructions=instructions, dynamicTools=tools, **profile.thread_settings()
        )
        self._confirm(reply, profile)
        return reply["thread"]["id"], Path(reply["thread"]["path"])

    async def load(
        self, thread_id: str, profile: Profile, instructions: str, check: Callable[[], Awaitable[None]]
    ) -> Path | None:
        """Have the thread loaded with this profile. If that takes a load, `check` first, and return its rollout."""
        async with self._loading(thread_id):
            if await self._subscribe(thread_id):
                if profiles.usual(self.subscribed[thread_id].profile or "") == profile.name:
                    return None
                await self._release(thread_id)
            if await self._unarchived(thread_id, partial(history.queued, self._rpc, thread_id)):
                raise Refused("another Codex client has queued input on it, which would run as soon as it is loaded")
            await check()
            resume = partial(self._rpc.call, "thread/resume", threadId=thread_id, excludeTurns=True)
            reply = await self._unarchived(
                thread_id, partial(resume, developerInstructions=instructions, **profile.thread_settings())
            )
            self._confirm(reply, profile)
            return Path(reply["thread"]["path"])

    def distrust(self, thread_id: str) -> None:
        """Have the next `load` load the thread afresh, and so check it again."""
        self.subscribed[thread_id] = replace(self.subscribed[thread_id], profile=None)

    async def watch(self, thread_id: str) -> bool:
        """Subscribe to a thread if it is loaded, and say whether it is. Its terminals are not disturbed."""
        async with self._loading(thread_id):
            try:
                return await self._subscribe(thread_id)
            except HistoryGone:
                return True

    async def unload(self, thread_id: str) -> None:
        """This is the only way to cancel a finished turn's parked script. It ends the thread's terminals too."""
        async with self._loading(thread_id):
            await self._unload(thread_id)

    async def unload_if_idle(self, thread_id: str, unwanted: Callable[[], Awaitable[bool]]) -> bool:
        """A thread without a history stays loaded, since Codex could not load it again."""
        if not await unwanted():
            return False
        async with self._loading(thread_id):
            if thread_id not in await self.loaded():
                return True
            if not await self.has_history(thread_id) or not await unwanted() or await self.busy_with(thread_id):
                return False
            await self._unload(thread_id)
        return True

    async def has_history(self, thread_id: str) -> bool:
        try:
            return await history.newest(self._rpc, thread_id) is not None
        except (HistoryGone, ThreadMissing):
            return False

    async def busy_with(self, thread_id: str) -> str | None:
        try:
            if not (newest := await history.newest(self._rpc, thread_id)):
                return None
            running = newest.status is TurnStatus.RUNNING
        except HistoryGone:
            running = await self.is_active(thread_id)
        if running:
            return "a running turn"
        return "a background terminal" if await self._terminals(thread_id) else None

    async def is_active(self, thread_id: str) -> bool:
        return thread_id in await self.loaded() and await self._status(thread_id) not in ("idle", "systemError")

    async def terminals(self, thread_id: str) -> list[tuple[str, str]]:
        """Return the call id and the process id of each. They end when their thread is unloaded."""
        return await self._terminals(thread_id) if await self.watch(thread_id) else []

    async def loaded(self) -> list[str]:
        return [thread_id async for thread_id in pages(self._rpc, "thread/loaded/list", 100)]

    def _loading(self, thread_id: str) -> asyncio.Lock:
        """Return the lock that is held while a thread's subscription changes."""
        return self._locks.setdefault(thread_id, asyncio.Lock())

    async def _subscribe(self, thread_id: str) -> bool:
        if thread_id not in self.subscribed and thread_id in await self.loaded():
            reply = await self._rpc.call("thread/resume", threadId=thread_id, excludeTurns=True)
            self.subscribed[thread_id] = Loaded.parse(reply)
        return thread_id in self.subscribed

    async def _unsubscribe(self, thread_id: str) -> None:
        self.subscribed.pop(thread_id, None)
        await self._rpc.call("thread/unsubscribe", threadId=thread_id)

    async def _release(self, thread_id: str) -> bool:
        """Have the next resume apply its settings, and say whether that took unloading the thread.

        Codex applies them only to a thread that is idle and has no subscriber. One whose last turn failed does not
        count as idle, and archiving it is the only way to unload it.
        """
        await self._unsubscribe(thread_id)
        if failed := await self._status(thread_id) == "systemError":
            await asyncio.shield(self._archive_briefly(thread_id))
        return failed

    async def _archive_briefly(self, thread_id: str) -> None:
        await self._rpc.call("thread/archive", threadId=thread_id)
        await self._rpc.call("thread/unarchive", threadId=thread_id)

    async def _unarchived(self, thread_id: str, call: Callable[[], Awaitable[Any]]) -> Any:
        """A crash in the middle of `_release` leaves the thread archived."""
        try:
            return await call()
        except Archived:
            await self._rpc.call("thread/unarchive", threadId=thread_id)
        return await call()

    async def _status(self, thread_id: str) -> str:
        return str((await self._rpc.call("thread/read", threadId=thread_id))["thread"]["status"]["type"])

    async def _unload(self, thread_id: str) -> None:
        if await self._release(thread_id):
            return
        # This loads it once more. In its own folder, Codex would obey the repository's config.
        briefly: dict[str, Any] = {"cwd": START_FOLDER, "config": {"thread_unload_delay_secs": 0}}
        await self._rpc.call("thread/resume", threadId=thread_id, excludeTurns=True, **briefly)
        await self._unsubscribe(thread_id)
        until = time.monotonic() + UNLOAD_SECONDS
        while thread_id in await self.loaded():
            if time.monotonic() > until:
                raise Refused("the thread stays loaded; another client may be attached to it")
            await asyncio.sleep(LOOK_SECONDS)

    async def _terminals(self, thread_id: str) -> list[tuple[str, str]]:
        listed = pages(self._rpc, "thread/backgroundTerminals/list", threadId=thread_id)
        return [(storable(raw["itemId"]), raw["processId"]) async for raw in listed]

    def _confirm(self, reply: Any, profile: Profile) -> None:
        loaded = self.subscribed[reply["thread"]["id"]] = Loaded.parse(reply)
        if loaded.profile != profile.name:
            raise Refused("Codex did not apply the project's sandbox; another client may be attached to the thread")
