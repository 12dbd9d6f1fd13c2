"""The interface's `Connection`, on one connection to the relay."""

import asyncio
import contextlib
import weakref
from collections.abc import Awaitable, Callable, Collection, Sequence
from pathlib import Path
from typing import Self

from core.agents import changes
from core.agents.base import AgentHost, ReadWitness
from core.agents.claude import wire
from core.agents.claude.forks import ClaudeForks
from core.agents.claude.incoming import Incoming
from core.agents.claude.state import ThreadState
from core.agents.errors import Disconnected, ThreadMissing
from core.agents.types import Activity, Bookmark, Call, History, StartPoint, Thread, ThreadSpec, TurnRef, TurnView
from core.digest import sha256
from storage.values import ModelChoice, Prompt

START_SECONDS = 90
"""The first call that needs Claude Code's list of models waits for it to start."""


class ClaudeConnection:
    def __init__(self, runtime_id: int, relay: wire.Peer, incoming: Incoming) -> None:
        self.runtime_id, self._relay, self._incoming = runtime_id, relay, incoming
        self.forks = ClaudeForks(relay)
        self._loading: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        relay.listening.add_done_callback(incoming.changes.announce_all)

    @classmethod
    async def open(cls, runtime_id: int, socket: Path, host: AgentHost) -> Self:
        try:
            with wire.short_path(socket) as address:
                reader, writer = await asyncio.open_unix_connection(address, limit=wire.MAX_MESSAGE_BYTES)
        except OSError as error:
            raise Disconnected(f"cannot connect to Claude Code at {socket}: {type(error).__name__}") from error
        incoming = Incoming(host)
        relay = wire.Peer(reader, writer, incoming)
        async with contextlib.AsyncExitStack() as undo:
            undo.push_async_callback(relay.close)
            await relay.call("attach")
            undo.pop_all()
        return cls(runtime_id, relay, incoming)

    @property
    def closed(self) -> asyncio.Future[None]:
        return self._relay.listening

    async def close(self) -> None:
        await self._relay.close()

    async def verify(self, secret: Path) -> None:
        await self._relay.call("verify", timeout=START_SECONDS, secret=secret)

    async def models(self) -> dict[str, list[str]]:
        return wire.parse(dict[str, list[str]], await self._relay.call("models", timeout=START_SECONDS))

    async def default_model(self, folder: Path) -> ModelChoice:
        return wire.parse(ModelChoice, await self._relay.call("default_model", timeout=START_SECONDS))

    async def open_thread(self, thread_id: str | None, spec: ThreadSpec) -> Thread:
        async with self._lock(thread_id) if thread_id else contextlib.nullcontext():
            opened = await self._relay.call("open", timeout=START_SECONDS, thread_id=thread_id, spec=spec)
        return wire.parse(Thread, opened)

    async def await_idle(self, thread_id: str, since: Bookmark) -> StartPoint:
        async def start_point() -> StartPoint | None:
            state = await self._state(thread_id)
            return None if state.active else StartPoint(state.newest, 0)

        return await changes.until_idle(self._incoming.changes, thread_id, start_point)

    async def loaded_threads(self) -> list[str]:
        return wire.parse(list[str], await self._relay.call("loaded"))

    async def has_history(self, thread_id: str) -> bool:
        return bool(await self._relay.call("has_history", thread_id=thread_id))

    async def is_active(self, thread_id: str) -> bool:
        return (await self._state(thread_id)).active

    async def busy_with(self, thread_id: str) -> str | None:
        state = await self._state(thread_id)
        return "a running turn" if state.active else "a background terminal" if state.running else None

    async def unload(self, thread_id: str) -> None:
        async with self._lock(thread_id):
            await self._relay.call("unload", thread_id=thread_id)

    async def unload_if_idle(self, thread_id: str, unwanted: Callable[[], Awaitable[bool]]) -> bool:
        async with self._lock(thread_id):
            if not await unwanted():
                return False
            state = await self._state(thread_id)
            if state.loaded and (state.active or state.running or not state.newest):
                return False
            await self._relay.call("unload", thread_id=thread_id)
        return True

    async def start_turn(self, turn: TurnRef, prompt: Prompt) -> str:
        return str(await self._relay.call("start_turn", turn=turn, prompt=prompt))

    async def steer(self, turn: TurnRef, steer_id: str, text: str) -> None:
        await self._relay.call("steer", turn=turn, steer_id=steer_id, text=text)

    async def interrupt(self, thread_id: str, native_id: str) -> None:
        await self._relay.call("interrupt", thread_id=thread_id, native_id=native_id)

    def next_change(self, thread_id: str) -> asyncio.Event:
        return self._incoming.changes.next(thread_id)

    def activity(self, thread_id: str) -> Activity:
        return self._incoming.activities.get(thread_id) or Activity()

    async def awaits_model(self, thread_id: str, since: Bookmark) -> bool:
        return (await self._state(thread_id)).awaits_model

    async def turns_since(self, turn: TurnRef) -> list[TurnView]:
        raw = await self._relay.call("turns_since", turn=turn)
        return await asyncio.to_thread(lambda: [wire.parse(TurnView, each) for each in raw])

    def take_announced_end(self, thread_id: str) -> TurnView | None:
        return self._incoming.announced.pop(thread_id, None)

    def take_failed_servers(self, thread_id: str) -> list[str]:
        return []  # Claude Code is given none of the user's MCP servers.

    async def read_history(self, turn: TurnRef, since: Bookmark, witness: ReadWitness) -> History:
        running = tuple(sorted(await self.running_calls(turn.thread_id)))
        turns = tuple(it for it in reversed(await self.turns_since(turn)) if it.native_id != turn.after_native_id)
        await witness([view.native_id for view in turns])  # The journal lists each witnessed call, even a refused one.
        return History(turns, running, digest=await asyncio.to_thread(lambda: sha256([*map(repr, turns)])))

    async def running_calls(self, thread_id: str) -> Sequence[str]:
        return list((await self._state(thread_id)).running)

    async def end_calls(self, thread_id: str, call_ids: Collection[str]) -> None:
        await self._relay.call("end_calls", thread_id=thread_id, call_ids=list(call_ids))

    async def read_call(self, turn: TurnRef, call_id: str) -> Call | None:
        with contextlib.suppress(ThreadMissing):
            if found := await self._relay.call("ended_call", turn=turn, call_id=call_id):
                return wire.parse(Call, found)
        return None

    async def suspended_turns(self, since: Bookmark) -> tuple[str, ...]:
        return ()  # No tool of Claude Code's outlasts its turn, except for commands.

    async def _state(self, thread_id: str) -> ThreadState:
        return wire.parse(ThreadState, await self._relay.call("state", thread_id=thread_id))

    def _lock(self, thread_id: str) -> asyncio.Lock:
        return self._loading.setdefault(thread_id, asyncio.Lock())
