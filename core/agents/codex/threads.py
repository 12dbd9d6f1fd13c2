"""The calls that Carryon makes on threads, over one connection to one runtime."""

import asyncio
import time
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from core.agents.codex.activity import Activity
from core.agents.codex.forks import Forks, mode
from core.agents.codex.history import Item, NativeTurn
from core.agents.codex.profiles import START_FOLDER, Sandbox
from core.agents.codex.rpc import INTERRUPT_SECONDS, Incoming, RpcConnection
from core.agents.errors import HistoryTooLong, Refused
from storage.db.text import storable
from storage.states import Purpose
from storage.tables import Turn
from storage.values import Prompt

MAX_TURNS_READ = 1000
UNLOAD_SECONDS = 10
_UNLOADED = ("thread/closed", "thread/archived")


def history_is_gone(error: Refused) -> bool:
    """Whether Codex refused because the thread's rollout file has been removed."""
    return "missing source rollout" in str(error)


@dataclass(frozen=True)
class Terminal:
    item_id: str
    process_id: str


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
    def __init__(self, runtime_id: int, rpc: RpcConnection) -> None:
        self.runtime_id, self.rpc = runtime_id, rpc
        self.subscribed: dict[str, Loaded] = {}
        self.activity = Activity()
        self.last_words: dict[str, Any] = {}
        """For each thread that is followed, the summary that came with its turn's end. It holds the answer."""
        self.forks = Forks(rpc, self.loaded)
        self._watchers: weakref.WeakValueDictionary[str, asyncio.Event] = weakref.WeakValueDictionary()
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        rpc.listening.add_done_callback(self._wake_all)

    def _wake_all(self, _: object) -> None:
        for event in self._watchers.values():
            event.set()

    def _loading(self, thread_id: str) -> asyncio.Lock:
        """Held while a thread's subscription changes."""
        return self._locks.setdefault(thread_id, asyncio.Lock())

    def next_change(self, thread_id: str) -> asyncio.Event:
        """Set when a turn of the thread next ends, or the connection does. Take it before reading."""
        return self._watchers.setdefault(thread_id, asyncio.Event())

    def hear(self, message: Incoming) -> None:
        if not (isinstance(message.params, dict) and (thread_id := message.params.get("threadId"))):
            return
        self.activity.note(thread_id, message)
        self.forks.hear(thread_id, message)
        if message.method in _UNLOADED:
            self.subscribed.pop(thread_id, None)
        if message.method in ("turn/completed", *_UNLOADED) and (event := self._watchers.pop(thread_id, None)):
            self.last_words[thread_id] = message.params.get("turn")
            event.set()

    async def create(self, sandbox: Sandbox, instructions: str, tools: object) -> tuple[str, Path]:
        """Start a thread, and return its id and where its rollout file will be."""
        reply = await self.rpc.call(
            "thread/start", developerInstructions=instructions, dynamicTools=tools, **sandbox.thread_settings()
        )
        self._confirm(reply, sandbox)
        return reply["thread"]["id"], Path(reply["thread"]["path"])

    async def watch(self, thread_id: str) -> bool:
        """Subscribe to a thread if it is loaded, and say whether it is. Its terminals are not disturbed."""
        async with self._loading(thread_id):
            try:
                return await self._subscribe(thread_id)
            except Refused as error:
                if not history_is_gone(error):
                    raise
                return True

    async def load(self, thread_id: str, sandbox: Sandbox, check: Callable[[], Awaitable[None]]) -> Path | None:
        """Have the thread loaded in this sandbox. If that takes a load, `check` first, and return its rollout file."""
        async with self._loading(thread_id):
            if await self._subscribe(thread_id):
                if self.subscribed[thread_id].profile in (sandbox.profile, sandbox.for_reading().profile):
                    return None
                await self._release(thread_id)
            if await self._unarchived(thread_id, partial(self.queue, thread_id)):
                raise Refused("another Codex client has queued input on it, which would run as soon as it is loaded")
            await check()
            resume = partial(self.rpc.call, "thread/resume", threadId=thread_id, excludeTurns=True)
            reply = await self._unarchived(thread_id, partial(resume, **sandbox.thread_settings()))
            self._confirm(reply, sandbox)
            return Path(reply["thread"]["path"])

    async def unload(self, thread_id: str) -> None:
        """The only way to cancel a finished turn's parked script. It ends the thread's terminals too."""
        async with self._loading(thread_id):
            await self._unload(thread_id)

    async def unload_if_idle(self, thread_id: str, unwanted: Callable[[], Awaitable[bool]]) -> bool:
        """`unwanted` is asked again while nobody can load the thread, so no turn finds it gone from under it."""
        if not await unwanted() or not await self._has_history(thread_id):
            return False
        async with self._loading(thread_id):
            if not await unwanted() or await self.busy_with(thread_id):
                return False
            await self._unload(thread_id)
        return True

    async def let_go(self, thread_id: str) -> str | None:
        """Unload a thread so that another process can have it, or else say what that would end."""
        async with self._loading(thread_id):
            if thread_id in await self.loaded():
                if busy := await self.busy_with(thread_id):
                    return busy
                await self._unload(thread_id)
        return None

    async def busy_with(self, thread_id: str) -> str | None:
        """What unloading a loaded thread would end."""
        try:
            if not (newest := await self.newest_turn(thread_id)):
                return None
            running = newest.in_progress
        except Refused as error:
            if not history_is_gone(error):
                raise
            running = await self.is_active(thread_id)
        if running:
            return "a running turn"
        return "a background terminal" if await self._terminals(thread_id) else None

    async def is_active(self, thread_id: str) -> bool:
        """Whether a turn is running on it. Unlike the history, this needs no file."""
        return thread_id in await self.loaded() and await self._status(thread_id) not in ("idle", "systemError")

    async def start_turn(self, turn: Turn, prompt: Prompt, sandbox: Sandbox) -> str:
        reply = await self.rpc.call(
            "turn/start",
            threadId=turn.thread_id,
            clientUserMessageId=turn.id,
            input=[
                {"type": "text", "text": prompt.text},
                *({"type": "localImage", "path": it} for it in prompt.images),
            ],
            additionalContext={"carryon": {"kind": "application", "value": prompt.context}},
            model=turn.model,
            effort=turn.effort,
            collaborationMode=mode("plan" if prompt.purpose is Purpose.PLAN else "default", turn.model, turn.effort),
            **(sandbox.for_reading() if prompt.purpose.read_only else sandbox).turn_settings(),
        )
        return str(reply["turn"]["id"])

    async def steer(self, turn: Turn, steer_id: str, text: str) -> None:
        await self.rpc.call(
            "turn/steer",
            threadId=turn.thread_id,
            expectedTurnId=turn.native_id,
            clientUserMessageId=steer_id,
            input=[{"type": "text", "text": text}],
        )

    async def compact(self, thread_id: str) -> None:
        await self.rpc.call("thread/compact/start", threadId=thread_id)

    async def models(self) -> dict[str, list[str]]:
        """Each model that Codex offers, with its efforts, the default first."""
        return {raw["model"]: _efforts(raw) async for raw in self._pages("model/list")}

    async def interrupt(self, thread_id: str, native_id: str) -> None:
        assert native_id, "an empty id would interrupt whatever is running"
        await self.rpc.call("turn/interrupt", timeout=INTERRUPT_SECONDS, threadId=thread_id, turnId=native_id)

    async def newest_turn(self, thread_id: str) -> NativeTurn | None:
        """Without its items."""
        async for turn in self._turns(thread_id, "notLoaded"):
            return turn
        return None

    async def last_finished(self, thread_id: str) -> str | None:
        async for turn in self._turns(thread_id, "notLoaded"):
            if turn.ended:
                return turn.id
        return None

    async def turns_back_to(self, thread_id: str, last: Callable[[NativeTurn], bool]) -> list[NativeTurn]:
        """Whole turns, newest first, up to and including the first for which `last` is true."""
        turns = []
        async for turn in self._turns(thread_id, "full"):
            turns.append(turn)
            if last(turn):
                break
            if len(turns) == MAX_TURNS_READ:
                raise HistoryTooLong(thread_id)
        return turns

    async def terminals(self, thread_id: str) -> list[Terminal]:
        if not await self.watch(thread_id):
            return []  # they end when their thread is unloaded
        return await self._terminals(thread_id)

    async def item(self, thread_id: str, native_id: str, item_id: str) -> Item | None:
        async for entry in self._pages("thread/items/list", threadId=thread_id, turnId=native_id, sortDirection="desc"):
            if entry["item"]["id"] == item_id:
                return Item.parse(entry["item"])
        return None

    async def terminate(self, thread_id: str, terminal: Terminal) -> None:
        await self.rpc.call("thread/backgroundTerminals/terminate", threadId=thread_id, processId=terminal.process_id)

    async def queue(self, thread_id: str) -> list[str]:
        return [raw["id"] async for raw in self._pages("thread/queue/list", threadId=thread_id)]

    async def loaded(self) -> list[str]:
        return [thread_id async for thread_id in self._pages("thread/loaded/list", limit=100)]

    async def _subscribe(self, thread_id: str) -> bool:
        if thread_id not in self.subscribed and thread_id in await self.loaded():
            reply = await self.rpc.call("thread/resume", threadId=thread_id, excludeTurns=True)
            self.subscribed[thread_id] = Loaded.parse(reply)
        return thread_id in self.subscribed

    async def _unsubscribe(self, thread_id: str) -> None:
        self.subscribed.pop(thread_id, None)
        await self.rpc.call("thread/unsubscribe", threadId=thread_id)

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
        await self.rpc.call("thread/archive", threadId=thread_id)
        await self.rpc.call("thread/unarchive", threadId=thread_id)

    async def _unarchived(self, thread_id: str, call: Callable[[], Awaitable[Any]]) -> Any:
        """A crash in the middle of `_release` leaves the thread archived."""
        try:
            return await call()
        except Refused as error:
            if "archived" not in str(error):
                raise
        await self.rpc.call("thread/unarchive", threadId=thread_id)
        return await call()

    async def _status(self, thread_id: str) -> str:
        return str((await self.rpc.call("thread/read", threadId=thread_id))["thread"]["status"]["type"])

    async def _has_history(self, thread_id: str) -> bool:
        try:
            return await self.newest_turn(thread_id) is not None
        except Refused as error:
            if not history_is_gone(error):
                raise
            return False

    async def _unload(self, thread_id: str) -> None:
        if await self._release(thread_id):
            return
        # This loads it once more. In its own folder, Codex would obey the repository's config.
        briefly: dict[str, Any] = {"cwd": START_FOLDER, "config": {"thread_unload_delay_secs": 0}}
        await self.rpc.call("thread/resume", threadId=thread_id, excludeTurns=True, **briefly)
        await self._unsubscribe(thread_id)
        until = time.monotonic() + UNLOAD_SECONDS
        while thread_id in await self.loaded():
            if time.monotonic() > until:
                raise Refused("the thread stays loaded; another client may be attached to it")
            await asyncio.sleep(0.02)

    async def _terminals(self, thread_id: str) -> list[Terminal]:
        listed = self._pages("thread/backgroundTerminals/list", threadId=thread_id)
        return [Terminal(storable(raw["itemId"]), raw["processId"]) async for raw in listed]

    async def _turns(self, thread_id: str, view: str) -> AsyncIterator[NativeTurn]:
        try:
            async for raw in self._pages("thread/turns/list", limit=1, threadId=thread_id, itemsView=view):
                yield await asyncio.to_thread(NativeTurn.parse, raw) if raw["items"] else NativeTurn.parse(raw)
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
        loaded = self.subscribed[reply["thread"]["id"]] = Loaded.parse(reply)
        if loaded.profile != sandbox.profile:
            raise Refused("Codex did not apply the project's sandbox; another client may be attached to the thread")


def _efforts(model: Any) -> list[str]:
    supported = (it["reasoningEffort"] for it in model["supportedReasoningEfforts"])
    return [*dict.fromkeys([model["defaultReasoningEffort"], *supported])]
