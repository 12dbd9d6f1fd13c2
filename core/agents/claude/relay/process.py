"""One running Claude Code, which speaks lines of JSON on its standard input and output."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import Mapping
from subprocess import PIPE
from typing import Any, Protocol, Self

import structlog

from core.agents.claude import environment, tools, wire
from core.agents.claude.relay.launch import SERVER, Launch
from core.agents.claude.sandbox import confined_process
from core.agents.claude.sandbox.command import Output
from core.agents.claude.setup import Setup
from core.agents.errors import CannotStart, CheckFailed, Refused
from storage.db.text import storable

log = structlog.get_logger()

Json = dict[str, Any]

START_SECONDS = 60
EXIT_SECONDS = 1


class Listener(Protocol):
    async def hear(self, event: Json) -> None:
        """Events are given one at a time, in order."""

    async def respond(self, request_id: str, request: Json) -> Json:
        """Each request has its own task, which is cancelled if Claude Code withdraws it. It may raise `Refused`."""


class Process:
    def __init__(self, launch: Launch, child: asyncio.subprocess.Process, listener: Listener) -> None:
        self.launch, self._child, self._listener = launch, child, listener
        self._ids, self._errors = itertools.count(1), Output(0, 1000)
        self._replies: dict[str, asyncio.Future[Json | None]] = {}
        self._responding: dict[str, asyncio.Task[None]] = {}
        self.greeting: Json = {}
        self.applied: Json = {}
        """This has the model and the effort that Claude Code says it uses."""
        self.exited = asyncio.create_task(self._read())

    @classmethod
    async def start(
        cls, setup: Setup, env: Mapping[str, str], launch: Launch, resume: bool, listener: Listener
    ) -> Self:
        """Return once Claude Code has shown that it obeys our settings, or raise `CannotStart`."""
        argv = await asyncio.to_thread(launch.argv, setup, resume)
        child = await confined_process.start(argv, stderr=PIPE, env=launch.env(env), limit=wire.MAX_MESSAGE_BYTES)
        process = cls(launch, child, listener)
        try:
            async with asyncio.timeout(START_SECONDS):
                await process._greet({name: env[name] for name in environment.SECRETS if name in env})
        except BaseException as error:
            await process.end(gently=False)
            if isinstance(error, Refused | TimeoutError):
                reason = process.last_words or str(error) or f"it did not answer within {START_SECONDS} s"
                raise CannotStart(f"Claude Code did not start: {reason}") from None
            raise
        return process

    @property
    def last_words(self) -> str:
        return " ".join(self._errors.last.decode(errors="replace").split())

    def send(self, message: Json) -> None:
        assert self._child.stdin
        if not self._child.stdin.is_closing():
            self._child.stdin.write(json.dumps(message).encode() + b"\n")

    def ask(self, subtype: str, **fields: object) -> str:
        """Send a request without waiting for its reply, and return its id."""
        request_id = str(next(self._ids))
        self.send({"type": "control_request", "request_id": request_id, "request": {"subtype": subtype, **fields}})
        return request_id

    async def end(self, gently: bool = True) -> None:
        if gently:  # It then finishes writing its transcript.
            self.ask("end_session")
            await asyncio.wait([self.exited], timeout=EXIT_SECONDS)
        await confined_process.end(self._child)
        await asyncio.wait([self.exited])

    async def _greet(self, secrets: Mapping[str, str]) -> None:
        servers = [SERVER] if self.launch.schema is None else []
        self.greeting = await self._call(
            "initialize", sdkMcpServers=servers, appendSystemPrompt=self.launch.instructions
        )
        await self._call("apply_flag_settings", settings={"env": secrets})
        settings = await self._call("get_settings")
        # One setting that it does not accept makes Claude Code drop all of them, and say nothing.
        asked = settings.get("effective", {}).get("permissions", {}).get("ask", ())
        if settings.get("errors") or not set(tools.BUILT_IN) <= set(asked) or _overrides_ours(settings):
            raise CheckFailed(
                "The witness cannot start: Claude Code would not ask Carryon before each tool call.",
                "Ask whoever manages Claude Code on this machine to allow permission rules that are not managed.",
            )
        self.applied = settings["applied"]

    async def _call(self, subtype: str, **fields: object) -> Json:
        reply = self._replies[self.ask(subtype, **fields)] = asyncio.get_running_loop().create_future()
        if self.exited.done() or not (response := await reply):
            raise Refused("it ended at once")
        if response["subtype"] != "success":
            raise Refused(str(response.get("error")))
        return response.get("response") or {}

    async def _read(self) -> None:
        assert self._child.stdout
        errors = asyncio.create_task(self._read_errors())
        try:
            async for line in self._child.stdout:
                await self._route(storable(json.loads(line)))
        except Exception:  # It may have been a call's result or a turn's end, so this Claude Code cannot go on.
            log.exception("claude_message_unreadable", thread=self.launch.thread_id)
            self._errors.add(b"\nCarryon could not read one of its messages.")
        finally:
            for task in self._responding.values():
                task.cancel()
            await confined_process.end(self._child)
            await errors
            for reply in self._replies.values():
                if not reply.done():
                    reply.set_result(None)

    async def _read_errors(self) -> None:
        assert self._child.stderr
        while chunk := await self._child.stderr.read(65536):
            self._errors.add(chunk)

    async def _route(self, message: Json) -> None:
        match message:
            case {"type": "control_request", "request_id": str(request_id), "request": dict(request)}:
                task = self._responding[request_id] = asyncio.create_task(self._respond(request_id, request))
                task.add_done_callback(lambda _: self._responding.pop(request_id, None))
            case {"type": "control_cancel_request", "request_id": str(request_id)}:
                if request_id in self._responding:
                    self._responding[request_id].cancel()
            case {"type": "control_response", "response": {"request_id": str(request_id)}}:
                if (reply := self._replies.pop(request_id, None)) and not reply.done():
                    reply.set_result(message["response"])
            case _:
                await self._listener.hear(message)

    async def _respond(self, request_id: str, request: Json) -> None:
        response: Json = {"subtype": "error", "error": "Carryon could not handle this request."}
        try:
            with contextlib.suppress(Refused):
                response = {"subtype": "success", "response": await self._listener.respond(request_id, request)}
        except Exception:
            log.exception("claude_request_unhandled", thread=self.launch.thread_id)
        self.send({"type": "control_response", "response": {"request_id": request_id, **response}})


def _overrides_ours(settings: Json) -> bool:
    return bool(settings["effective"].get("allowManagedPermissionRulesOnly"))
