"""Calls between Carryon and the relay, in both directions, as lines of JSON on a Unix socket."""

import asyncio
import contextlib
import contextvars
import dataclasses
import functools
import inspect
import itertools
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import structlog
from pydantic import TypeAdapter

from core.agents import errors
from core.agents.errors import Disconnected, LeftUnanswered, Refused, Unresponsive

log = structlog.get_logger()

T = TypeVar("T")

CALL_SECONDS = 30
MAX_MESSAGE_BYTES = 256 * 1024 * 1024


def encode(value: object) -> bytes:
    return json.dumps(value, default=_plain).encode()


def parse(kind: type[T], value: object) -> T:
    parsed: T = _adapter(kind).validate_python(value)  # type: ignore[arg-type]
    return parsed


@contextlib.contextmanager
def short_path(socket: Path) -> Iterator[str]:
    """A socket's address has about 100 bytes at most, so it is reached through a descriptor of its folder."""
    folder = os.open(socket.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{socket.name}"
    finally:
        os.close(folder)


class Peer:
    """The other end may call each public method of `served`. Its arguments are parsed by their annotations."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, served: object) -> None:
        self._reader, self._writer, self._served = reader, writer, served
        self._ids = itertools.count(1)
        self._replies: dict[int, asyncio.Future[Any]] = {}
        self._handling: dict[asyncio.Task[None], bool] = {}
        self.listening = asyncio.create_task(self._listen(), context=contextvars.Context())
        """It is done once the connection has closed."""

    async def call(self, method: str, /, timeout: float | None = CALL_SECONDS, **params: object) -> Any:
        if self.listening.done():
            raise Disconnected("the connection to Claude Code is closed")
        reply = self._replies[number := next(self._ids)] = asyncio.get_running_loop().create_future()
        try:
            self._send({"id": number, "method": method, "params": params})
            async with asyncio.timeout(timeout):
                message = await reply
        except TimeoutError:
            raise Unresponsive(f"Claude Code did not answer {method} within {timeout} s") from None
        finally:
            del self._replies[number]
        if message is None:
            raise Disconnected(f"the connection to Claude Code closed during {method}")
        if "error" in message:
            raise getattr(errors, message["error"], Refused)(*message["args"])
        return message["result"]

    def notify(self, method: str, /, **params: object) -> None:
        self._send({"method": method, "params": params})

    async def close(self) -> None:
        self._writer.transport.abort()
        await asyncio.wait([self.listening])

    def _send(self, message: object) -> None:
        if not self._writer.is_closing():
            self._writer.write(encode(message) + b"\n")

    async def _listen(self) -> None:
        try:
            # A line that the other end's crash has cut short is not acted on.
            while (line := await self._reader.readline()).endswith(b"\n"):
                self._route(json.loads(line))
        except (OSError, ValueError) as error:
            log.warning("claude_connection_lost", error=repr(error))
        finally:
            for reply in self._replies.values():
                if not reply.done():
                    reply.set_result(None)
            for task, asked_again in self._handling.items():
                if asked_again:
                    task.cancel()
            self._writer.close()

    def _route(self, message: dict[str, Any]) -> None:
        if "method" in message:
            task = asyncio.create_task(self._handle(message.get("id"), message["method"], message["params"]))
            self._handling[task] = message["method"] in getattr(self._served, "ASKED_AGAIN", ())
            task.add_done_callback(self._handling.pop)
        elif (reply := self._replies.get(message["id"])) and not reply.done():
            reply.set_result(message)

    async def _handle(self, number: int | None, name: str, params: Mapping[str, object]) -> None:
        try:
            method = getattr(self._served, name.lstrip("_"))
            kinds = inspect.get_annotations(method)
            response = {"result": await method(**{key: parse(kinds[key], value) for key, value in params.items()})}
        except LeftUnanswered:
            return
        except errors.CheckFailed as error:
            response = {"error": "CheckFailed", "args": [error.cause, error.fix]}
        except errors.AgentError as error:
            response = {"error": type(error).__name__, "args": [str(error)]}
        except Exception as error:
            log.exception("claude_message_unhandled", method=name)
            response = {"error": "Refused", "args": [f"{name} failed: {error}"]}
        if number is not None:
            self._send({"id": number, **response})


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return vars(value)
    return dict(value) if isinstance(value, Mapping) else os.fspath(value)  # type: ignore[call-overload]
