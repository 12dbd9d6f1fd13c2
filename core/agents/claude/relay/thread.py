"""A loaded thread: its history, its commands, its running turn, and the Claude Code that runs its turns."""

import asyncio
import uuid
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import structlog

from core.agents.claude.journal import End, Entry
from core.agents.claude.relay import launch, prompts, tool_server
from core.agents.claude.relay.built_in import BuiltIn
from core.agents.claude.relay.calls import Calls
from core.agents.claude.relay.commands import Commands
from core.agents.claude.relay.context import Context
from core.agents.claude.relay.history import History
from core.agents.claude.relay.launch import Launch
from core.agents.claude.relay.process import Json, Process
from core.agents.claude.relay.progress import Progress
from core.agents.claude.relay.turn import Turn
from core.agents.claude.state import ThreadState
from core.agents.errors import CannotStart, Refused
from core.agents.types import Access, ThreadSpec, TurnRef, TurnView
from storage.states import Failure, TurnStatus
from storage.values import Prompt

log = structlog.get_logger()

IDLE_SECONDS = 120
"""Claude Code is ended after this long without a turn. The thread stays loaded, and its commands go on."""


class LoadedThread:
    def __init__(
        self, context: Context, history: History, spec: ThreadSpec, schema: Mapping[str, Any] | None = None
    ) -> None:
        self.id, self.history, self.spec = history.thread_id, history, spec
        self._context, self._schema = context, schema
        self.commands = Commands()
        self.turn: Turn | None = None
        self._built_in: BuiltIn | None = None
        self._process: Process | None = None
        self._running: asyncio.Task[None] | None = None
        self._resting: asyncio.Task[None] | None = None
        self._starting, self._closed = asyncio.Lock(), False

    @property
    def state(self) -> ThreadState:
        newest, turn = self.history.journal.newest, self.turn
        awaits_model = turn is not None and turn.awaits_model
        return ThreadState(True, newest.native_id if newest else None, bool(turn), awaits_model, self.commands.running)

    def running_turn(self, native_id: str | None) -> Turn:
        if not self.turn or self.turn.native_id != native_id:
            raise Refused("that turn is not running")
        return self.turn

    async def catch_up(self) -> None:
        """A Claude Code that is running knows nothing of the turns from a terminal, so it must be started again."""
        async with self._starting:
            if not self.turn and await self.history.catch_up():
                await self._end_process()

    async def start_turn(self, ref: TurnRef, prompt: Prompt) -> str:
        """Return the turn's native id once the turn is on record. A call that is repeated starts nothing.

        An id from before the turn's starting point does not count. After a restore, a person may ask for it again.
        """
        async with self._starting:
            journal = self.history.journal
            since = takewhile(lambda it: it.native_id != ref.after_native_id, reversed(journal.turns.values()))
            if earlier := next((it for it in since if it.first.input_id == ref.id), None):
                return earlier.native_id
            if self.turn or self._closed:
                raise Refused("another turn is running" if self.turn else "the thread is not loaded")
            native_id, sandbox = str(uuid.uuid4()), self.spec.sandbox
            try:
                message = await asyncio.to_thread(prompts.message, native_id, ref, prompt, sandbox)
                wanted = await asyncio.to_thread(self._launch, ref, sandbox.access)
                await asyncio.to_thread(self.history.begin_turn, native_id, ref.id)
            except OSError as error:
                raise Refused(f"{error.filename or journal.path} cannot be used: {error.strerror}") from None
            calls = Calls(self._context, journal, self.id, native_id, sandbox, prompt.purpose.read_only)
            self.turn = Turn(calls, Progress(self._context, self.id), message)
            self._built_in = BuiltIn(calls, self.turn.progress)
            self._running = asyncio.create_task(self._run(self.turn, wanted))
            return native_id

    async def idle(self) -> None:
        if self._running:
            await asyncio.wait([self._running])

    async def close(self) -> None:
        async with self._starting:
            self._closed = True
            if self.turn:
                self.turn.interrupt()
            await self.idle()
            if self._resting:
                self._resting.cancel()
            await asyncio.gather(self._end_process(), self.commands.close())

    async def hear(self, event: Json) -> None:
        if self.turn and self._built_in:
            await self._built_in.hear(event)
            self.turn.hear(event)

    async def respond(self, request_id: str, request: Json) -> Json:
        """Outside a turn of ours, no tool runs."""
        match request:
            case {"subtype": "mcp_message", "message": dict(message)}:
                return {"mcp_response": await tool_server.respond(message, self.spec.tools, self.turn, self.commands)}
            case {"subtype": "can_use_tool"} if self.turn and self._built_in:
                return await self.turn.serve(self._built_in.permit(request))
        name = str(request.get("subtype"))
        self._context.carryon.notify("request_refused", thread_id=self.id, request_id=request_id, name=name)
        raise Refused

    async def _run(self, turn: Turn, wanted: Launch) -> None:
        try:
            if self._resting:
                self._resting.cancel()
            end = await turn.run(self._process_for(wanted))
        except (CannotStart, OSError) as error:
            end = End(TurnStatus.FAILED, failure=Failure.RUNTIME_UNAVAILABLE, detail=str(error))
        except Exception as error:
            log.exception("claude_turn_failed", thread=self.id)
            end = End(TurnStatus.FAILED, failure=Failure.OTHER, detail=f"Carryon's relay failed: {error!r}")
        if not turn.left_idle:
            await self._end_process(gently=False)
        await turn.close()
        end = End(end.status, end.answer, end.failure, end.detail, self.commands.started_by(turn.calls))
        self.history.journal.add(Entry(turn.native_id, end=end))
        self.turn = self._built_in = None
        summary = TurnView(turn.native_id, end.status, answer=end.answer)
        self._context.carryon.notify("turn_ended", thread_id=self.id, summary=summary)
        self._resting = asyncio.create_task(self._rest())

    async def _process_for(self, wanted: Launch) -> Process:
        if not (self._process and self._process.launch == wanted and not self._process.exited.done()):
            await self._end_process()
            resume = await asyncio.to_thread(self.history.prepare_to_load)
            self._process = await Process.start(self._context.setup, self._context.env, wanted, resume, self)
        return self._process

    async def _rest(self) -> None:
        await asyncio.sleep(IDLE_SECONDS)
        async with self._starting:
            await self._end_process()

    async def _end_process(self, gently: bool = True) -> None:
        if process := self._process:
            await process.end(gently)
            self._process = None

    def _launch(self, ref: TurnRef, access: Access) -> Launch:
        home = self.history.home
        parts = (self.spec.instructions, prompts.INSTRUCTIONS, home.own_instructions())
        instructions = "\n\n".join(filter(None, parts)) if self._schema is None else ""
        return Launch(home, self.id, access, instructions, ref.model, ref.effort, self._schema, launch.inodes(access))
