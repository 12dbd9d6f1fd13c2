"""The threads that the relay has loaded: opening, reading, forking and unloading them."""

import asyncio
import uuid
import weakref
from collections.abc import Iterator
from dataclasses import replace

from core.agents.claude.home import Home
from core.agents.claude.relay import checks
from core.agents.claude.relay.context import Context
from core.agents.claude.relay.history import History
from core.agents.claude.relay.thread import LoadedThread
from core.agents.claude.sandbox import project
from core.agents.errors import Refused, ThreadHeld, ThreadMissing
from core.agents.types import ForkSpec, ThreadSpec, TurnView


class Threads:
    def __init__(self, context: Context, home: Home, conversions: Home) -> None:
        """A temporary fork is kept in `conversions`, and only for as long as it is loaded."""
        self._context, self._home, self._conversions = context, home, conversions
        self.loaded: dict[str, LoadedThread] = {}
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._trial: checks.Trial | None = None

    async def trial(self) -> checks.Trial:
        self._trial = self._trial or await checks.trial(self._context.setup, self._context.env)
        return self._trial

    def get(self, thread_id: str) -> LoadedThread:
        if not (thread := self.loaded.get(thread_id)):
            raise Refused("the thread is not loaded")
        return thread

    async def open(self, thread_id: str | None, spec: ThreadSpec) -> tuple[LoadedThread, bool]:
        """Return the thread, and whether it was loaded already. Another sandbox takes a new load."""
        spec = replace(spec, sandbox=await asyncio.to_thread(project.tightened, spec.sandbox))
        known = thread_id is not None
        thread_id = thread_id or str(uuid.uuid4())
        async with self._lock(thread_id):
            if await asyncio.to_thread(self._home.is_open_elsewhere, thread_id):
                raise ThreadHeld("another Claude Code has the session open")
            if (thread := self.loaded.get(thread_id)) and thread.spec.sandbox != spec.sandbox:
                await self._unload(thread_id)
            was_loaded = thread_id in self.loaded
            history = await self._history(thread_id) if known else History.new(self._home, thread_id)
            await asyncio.to_thread(history.check_resumable)
            thread = self.loaded.setdefault(thread_id, LoadedThread(self._context, history, spec))
            thread.spec = spec
            return thread, was_loaded

    async def newest_first(self, thread_id: str) -> Iterator[TurnView]:
        async with self._lock(thread_id):
            turns = list((await self._history(thread_id)).journal.turns.values())
        state = thread.state if (thread := self.loaded.get(thread_id)) else None
        live, running = (state.newest if state.active else None, state.running) if state else (None, ())
        return (turn.view(turn.native_id == live, running) for turn in reversed(turns))

    async def fork(self, thread_id: str, spec: ForkSpec) -> None:
        async with self._lock(thread_id), self._lock(spec.source):
            source = await self._history(spec.source)
            home = self._conversions if spec.prompt else self._home
            history = await source.fork(spec.through, home, thread_id)
            if spec.prompt:
                sandbox = replace(spec.sandbox, access=replace(spec.sandbox.access, writable=()))
                only_reads = ThreadSpec(sandbox, "", ())
                self.loaded[thread_id] = LoadedThread(self._context, history, only_reads, schema=spec.schema or {})

    async def unload(self, thread_id: str) -> None:
        async with self._lock(thread_id):
            await self._unload(thread_id)

    async def unload_all(self) -> None:
        await asyncio.gather(*map(self.unload, list(self.loaded)))

    async def _unload(self, thread_id: str) -> None:
        if thread := self.loaded.get(thread_id):
            await thread.close()
            await asyncio.to_thread(self._conversions.remove, thread_id)
            del self.loaded[thread_id]
            self._context.carryon.notify("unloaded", thread_id=thread_id)

    async def _history(self, thread_id: str) -> History:
        """Return the history, with the turns that someone has run in a terminal."""
        if thread := self.loaded.get(thread_id):
            await thread.catch_up()
            return thread.history
        history = await asyncio.to_thread(History.read, self._home, thread_id)
        if not history.journal.turns:
            raise ThreadMissing("Claude Code has stored nothing of the thread")
        await history.catch_up()
        return history

    def _lock(self, thread_id: str) -> asyncio.Lock:
        return self._locks.setdefault(thread_id, asyncio.Lock())
