"""The calls that Carryon makes to the relay."""

import asyncio
from pathlib import Path

from core.agents.claude import wire
from core.agents.claude.home import Home
from core.agents.claude.relay import checks
from core.agents.claude.relay.context import Context
from core.agents.claude.relay.history import History
from core.agents.claude.relay.threads import Threads
from core.agents.claude.state import ThreadState
from core.agents.errors import Refused
from core.agents.types import Bookmark, Call, CallStatus, ForkSpec, Thread, ThreadSpec, TurnRef, TurnView
from storage.values import ModelChoice, Prompt, Usage


class Server:
    """It serves one connection."""

    def __init__(
        self, context: Context, threads: Threads, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._context, self._threads = context, threads
        self._peer = wire.Peer(reader, writer, self)
        self.closed = self._peer.listening

    async def attach(self) -> None:
        """From now on, this connection gets the questions, also those that are still open."""
        self._context.carryon.attach(self._peer)
        for thread in self._threads.loaded.values():
            if thread.turn:
                thread.turn.progress.publish()

    async def verify(self, secret: Path) -> None:
        await checks.sandbox_confines(self._context.setup, self._context.env, secret)
        await self._threads.trial()

    async def models(self) -> dict[str, list[str]]:
        return (await self._threads.trial()).models

    async def default_model(self) -> ModelChoice:
        trial = await self._threads.trial()
        return ModelChoice(trial.model, trial.effort)

    async def open(self, thread_id: str | None, spec: ThreadSpec) -> Thread:
        trial = await self._threads.trial()
        thread, was_loaded = await self._threads.open(thread_id, spec)
        loaded_at = None if was_loaded else Bookmark(str(thread.history.journal.path), 0)
        return Thread(thread.id, trial.model, trial.effort, loaded_at)

    async def loaded(self) -> list[str]:
        return list(self._threads.loaded)

    async def state(self, thread_id: str) -> ThreadState:
        return thread.state if (thread := self._threads.loaded.get(thread_id)) else ThreadState()

    async def has_history(self, thread_id: str) -> bool:
        return History.new(Home(self._context.setup.home), thread_id).transcript_bytes > 0

    async def unload(self, thread_id: str) -> None:
        await self._threads.unload(thread_id)

    async def start_turn(self, turn: TurnRef, prompt: Prompt) -> str:
        return await self._threads.get(turn.thread_id).start_turn(turn, prompt)

    async def steer(self, turn: TurnRef, steer_id: str, text: str) -> None:
        self._threads.get(turn.thread_id).running_turn(turn.native_id).steer(steer_id, text)

    async def interrupt(self, thread_id: str, native_id: str) -> None:
        self._threads.get(thread_id).running_turn(native_id).interrupt()

    async def end_calls(self, thread_id: str, call_ids: list[str]) -> None:
        if thread := self._threads.loaded.get(thread_id):
            thread.commands.end(call_ids)

    async def turns_since(self, turn: TurnRef) -> list[TurnView]:
        views = []
        for view in await self._threads.newest_first(turn.thread_id):
            views.append(view)
            if view.native_id in (turn.native_id, turn.after_native_id):
                break
        return views

    async def ended_call(self, turn: TurnRef, call_id: str) -> Call | None:
        calls = (call for view in await self.turns_since(turn) for call in view.calls)
        return next((call for call in calls if call.id == call_id and call.status is not CallStatus.RUNNING), None)

    async def last_finished_turn(self, thread_id: str) -> str | None:
        return next((view.native_id for view in await self._threads.newest_first(thread_id) if view.ended), None)

    async def fork(self, thread_id: str, spec: ForkSpec) -> None:
        await self._threads.fork(thread_id, spec)

    async def convert(self, thread_id: str, spec: ForkSpec) -> tuple[TurnView, Usage]:
        thread = self._threads.get(thread_id)
        turn = TurnRef(thread_id, thread_id, model=spec.model, effort=spec.effort)
        if not spec.prompt:
            raise Refused("the fork has no prompt")
        record = thread.history.journal.turns[await thread.start_turn(turn, Prompt(spec.prompt, ""))]
        await thread.idle()
        return record.view(live=False), record.usage or Usage()
