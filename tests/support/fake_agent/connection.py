"""The fake's `Connection`."""

import asyncio
import contextlib

from bot.demo.model import CODE_MODE_MODEL, DIRECT_MODEL
from core.agents import types
from core.agents.errors import Disconnected, Refused, ThreadBusy, ThreadMissing
from core.agents.types import Activity, Bookmark, History, StartPoint
from core.digest import sha256
from storage.values import ModelChoice
from tests.support.fake_agent.forks import FakeForks
from tests.support.fake_agent.play import Play
from tests.support.fake_agent.state import Loaded, Thread, Turn

BUSY_SECONDS = 0.5


class FakeConnection:
    def __init__(self, runtime_id, runtime, host):
        self.runtime_id, self.host = runtime_id, host
        self.closed = asyncio.get_running_loop().create_future()
        self.forks = FakeForks(self, runtime)
        self._runtime, self._threads = runtime, runtime.agent.threads
        self._changes, self._announced, self._tasks = {}, {}, set()

    # These are for the rest of the fake.

    def require_open(self):
        if self.closed.done():
            raise Disconnected("the connection to the fake agent is closed")

    def thread(self, thread_id):
        """As with Codex, a thread is stored only with its first turn."""
        self.require_open()
        if loaded := self._runtime.loaded.get(thread_id):
            return loaded.thread
        if not ((thread := self._threads.get(thread_id)) and thread.turns):
            raise ThreadMissing(f"there is no thread {thread_id}")
        return thread

    def loaded(self, thread_id):
        if not (loaded := self._if_loaded(thread_id)):
            raise Refused(f"the thread {thread_id} is not loaded")
        return loaded

    def while_open(self, news):
        self._tasks.add(task := asyncio.create_task(news))
        task.add_done_callback(self._tasks.discard)

    def turn_ended(self, thread_id, view):
        if event := self._changes.pop(thread_id, None):
            self._announced[thread_id] = view
            event.set()

    def turn_has_news(self, thread_id):
        if event := self._changes.pop(thread_id, None):
            event.set()

    def drop(self):
        if not self.closed.done():
            self.closed.set_result(None)
        for event in self._changes.values():
            event.set()
        for task in self._tasks:
            task.cancel()

    def _if_loaded(self, thread_id):
        self.require_open()
        return self._runtime.loaded.get(thread_id)

    def _running(self, thread_id, native_id):
        if not (loaded := self.loaded(thread_id)).active or loaded.thread.turns[-1].id != native_id:
            raise Refused("that turn is not running")
        return loaded

    def _since(self, ref):
        """Return the turns, newest first, back to this one or to the one before it."""
        found = []
        for turn in reversed(self.thread(ref.thread_id).turns):
            found.append(turn)
            if turn.id in (ref.native_id, ref.after_native_id):
                break
        return found

    # The rest is the interface.

    async def close(self):
        self.drop()

    async def verify(self, secret):
        self.require_open()

    async def models(self):
        self.require_open()
        return dict.fromkeys((DIRECT_MODEL, CODE_MODE_MODEL), ("medium", "low", "high"))

    async def default_model(self, folder):
        return ModelChoice(DIRECT_MODEL)

    async def open_thread(self, thread_id, spec):
        self.require_open()
        thread = self.thread(thread_id) if thread_id else Thread(tools=frozenset(tool.name for tool in spec.tools))
        self._threads[thread.id], loaded_at = thread, None
        loaded = self._if_loaded(thread.id)
        if not loaded or loaded.fork_key or loaded.sandbox != spec.sandbox:
            if loaded and loaded.active:
                raise Refused("a thread cannot change its sandbox during a turn")
            self._runtime.unload(thread.id)
            if thread_id and not thread.turns:
                raise ThreadMissing("nothing of the thread was stored")
            self._runtime.loaded[thread.id] = Loaded(thread, spec.sandbox)
            loaded_at = Bookmark(thread.id, len(thread.items))
        return types.Thread(thread.id, thread.model, thread.effort, loaded_at)

    async def await_idle(self, thread_id, since):
        if await self.is_active(thread_id):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.next_change(thread_id).wait(), BUSY_SECONDS)
            if await self.is_active(thread_id):
                raise ThreadBusy
        thread = self.thread(thread_id)
        return StartPoint(thread.turns[-1].id if thread.turns else None, len(thread.items))

    async def loaded_threads(self):
        self.require_open()
        return list(self._runtime.loaded)

    async def is_active(self, thread_id):
        return bool((loaded := self._if_loaded(thread_id)) and loaded.active)

    async def has_history(self, thread_id):
        return bool(self.thread(thread_id).turns)

    async def busy_with(self, thread_id):
        if await self.is_active(thread_id):
            return "a running turn"
        return "a background terminal" if await self.running_calls(thread_id) else None

    async def unload(self, thread_id):
        self.require_open()
        self._runtime.unload(thread_id)

    async def unload_if_idle(self, thread_id, unwanted):
        if not await unwanted():
            return False
        if self._if_loaded(thread_id) and (not self.thread(thread_id).turns or await self.busy_with(thread_id)):
            return False
        await self.unload(thread_id)
        return True

    async def start_turn(self, turn, prompt):
        if (loaded := self.loaded(turn.thread_id)).active:
            raise Refused("a turn is running")
        loaded.thread.model, loaded.thread.effort = turn.model or loaded.thread.model, turn.effort
        play = Play(self._runtime, loaded, native := Turn(), prompt.purpose.read_only)
        play.begin(turn.id, "Sum it all up." if turn.compact else prompt.text, prompt.context, prompt.images)
        return native.id

    async def steer(self, turn, steer_id, text):
        self._running(turn.thread_id, turn.native_id).steers.append((steer_id, text))

    async def interrupt(self, thread_id, native_id):
        self._running(thread_id, native_id).playing.cancel()

    def next_change(self, thread_id):
        return self._changes.setdefault(thread_id, asyncio.Event())

    def activity(self, thread_id):
        return loaded.activity if (loaded := self._runtime.loaded.get(thread_id)) else Activity()

    async def awaits_model(self, thread_id, since):
        return await self.is_active(thread_id) and not self.loaded(thread_id).in_a_tool

    async def turns_since(self, turn):
        return [native.view() for native in self._since(turn)]

    def take_announced_end(self, thread_id):
        return self._announced.pop(thread_id, None)

    def take_failed_servers(self, thread_id):
        return ()

    async def read_history(self, turn, since, witness):
        turns = [native for native in reversed(self._since(turn)) if native.id != turn.after_native_id]
        views, running = tuple(native.view() for native in turns), tuple(await self.running_calls(turn.thread_id))
        refused = tuple(call_id for native in turns for call_id in native.refused)
        digest = sha256(self.thread(turn.thread_id).items[since.offset :])
        await witness([native.id for native in turns])
        return History(views, running, not_run=refused, digest=digest)

    async def running_calls(self, thread_id):
        return sorted(loaded.commands) if (loaded := self._if_loaded(thread_id)) else []

    async def end_calls(self, thread_id, call_ids):
        if loaded := self._if_loaded(thread_id):
            for call_id in call_ids:
                loaded.end_command(call_id)

    async def read_call(self, turn, call_id):
        turns = self.thread(turn.thread_id).turns
        return next((native.calls.get(call_id) for native in turns if native.id == turn.native_id), None)

    async def suspended_turns(self, since):
        return ()
