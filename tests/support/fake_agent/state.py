"""What the fake keeps: threads and turns, which outlast a runtime, and what is loaded in one."""

import asyncio
import contextlib
import os
import signal
import uuid
from dataclasses import dataclass, field

from bot.demo.model import DIRECT_MODEL
from core.agents.types import Activity, Call, Image, Sandbox, TurnView
from storage.states import Failure, TurnStatus
from storage.values import Subject, Usage


def new_id():
    return str(uuid.uuid4())


@dataclass
class Turn:
    id: str = field(default_factory=new_id)
    status: TurnStatus = TurnStatus.RUNNING
    ended: bool = False
    input_ids: list[str | None] = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)
    """These calls were witnessed, never ran, and are not among `calls`."""
    outlasted_by: list[str] = field(default_factory=list)
    asides: list[tuple[str, Subject]] = field(default_factory=list)
    images: list[Image] = field(default_factory=list)
    answer: str = ""
    failure: Failure | None = None
    detail: str = ""
    resets_at: float | None = None
    usage: Usage | None = None

    def view(self):
        return TurnView(
            native_id=self.id,
            status=self.status,
            input_ids=tuple(self.input_ids),
            calls=tuple(self.calls.values()),
            ended=self.ended,
            answer=self.answer,
            failure=self.failure,
            resets_at=self.resets_at,
            detail=self.detail,
            outlasted_by=tuple(self.outlasted_by),
            asides=tuple(self.asides),
            images=tuple(self.images),
        )


@dataclass
class Thread:
    id: str = field(default_factory=new_id)
    tools: frozenset[str] = frozenset()
    model: str = DIRECT_MODEL
    effort: str | None = None
    turns: list[Turn] = field(default_factory=list)
    items: list[tuple[str, dict]] = field(default_factory=list)
    """These are all that the model is shown, in the form of the Responses API, each with the id of its turn."""


@dataclass
class Loaded:
    """A thread in a runtime."""

    thread: Thread
    sandbox: Sandbox
    fork_key: str | None = None
    playing: asyncio.Task | None = None
    steers: list[tuple[str, str]] = field(default_factory=list)
    in_a_tool: bool = False
    activity: Activity = field(default_factory=Activity)
    allowed: set[str] = field(default_factory=set)
    """These commands were allowed for the session."""
    commands: dict[str, asyncio.subprocess.Process] = field(default_factory=dict)

    @property
    def active(self):
        return self.playing is not None

    def end_command(self, call_id):
        with contextlib.suppress(KeyError, ProcessLookupError):
            os.killpg(self.commands[call_id].pid, signal.SIGKILL)


class Runtime:
    """It stands for the process, and ends when that does."""

    def __init__(self, agent):
        self.agent, self.alive = agent, True
        self.loaded: dict[str, Loaded] = {}
        self.connection = None
        self._connected = asyncio.Event()

    def attach(self, connection):
        self.connection = connection
        self._connected.set()
        self._connected = asyncio.Event()

    async def ask_host(self, method, *arguments):
        """Wait for a connection, and ask again on the next one if it closes before the answer."""
        while True:
            if not (connection := self.connection) or connection.closed.done():
                await self._connected.wait()
                continue
            asking = asyncio.ensure_future(getattr(connection.host, method)(*arguments))
            try:
                await asyncio.wait([asking, connection.closed], return_when=asyncio.FIRST_COMPLETED)
                if asking.done():
                    return asking.result()
            finally:
                asking.cancel()

    def tell_host(self, method, *arguments):
        """News is lost if nobody is connected."""
        if (connection := self.connection) and not connection.closed.done():
            connection.while_open(getattr(connection.host, method)(*arguments))

    def unload(self, thread_id):
        if loaded := self.loaded.pop(thread_id, None):
            if loaded.playing:
                loaded.playing.cancel()
            for call_id in loaded.commands:
                loaded.end_command(call_id)

    def end(self):
        self.alive = False
        for thread_id in list(self.loaded):
            self.unload(thread_id)
        if self.connection:
            self.connection.drop()
