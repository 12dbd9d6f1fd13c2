"""JSON-RPC to the app-server, over a WebSocket on its Unix socket."""

import asyncio
import contextlib
import contextvars
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, Protocol, Self

import aiohttp
import structlog
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_fixed

from core.agents.codex.decoding import decode
from core.agents.errors import (
    Disconnected,
    HistoryGone,
    LeftUnanswered,
    Refused,
    ThreadHeld,
    ThreadMissing,
    Unresponsive,
)

log = structlog.get_logger()

CALL_SECONDS = 30
INTERRUPT_SECONDS = 2  # Codex never answers for a turn that is already interrupted.
_UNREAD = ("account/rateLimits/updated", "thread/readState/changed", "thread/status/changed", "turn/diff/updated")
GREETING: dict[str, Any] = {
    "clientInfo": {"name": "carryon", "version": version("lark-carryon")},
    "capabilities": {"experimentalApi": True, "optOutNotificationMethods": _UNREAD},
}


@dataclass(frozen=True)
class Incoming:
    """A notification from the server or, with an id, a request."""

    method: str
    params: Any
    id: int | str | None = None


Handler = Callable[[Incoming], Awaitable[Any]]
"""For a request it returns the result, or raises `Refused` or `LeftUnanswered`."""


class Caller(Protocol):
    """The runtime's connection, or any other way to put questions to a Codex."""

    async def call(self, method: str, **params: Any) -> Any: ...


class NoMessageYet(Refused):
    """The thread is loaded, but has had no message, and so has no turns."""


class Archived(Refused):
    """The thread must be taken out of the archive before it can be used."""


class LoginChanged(Refused):
    """Codex dropped the call while it loaded its config, because it noticed another login. The next try works."""


_REFUSALS: dict[str, type[Refused]] = {
    "already has an active writer": ThreadHeld,
    "no rollout found": ThreadMissing,
    "thread not loaded": ThreadMissing,
    "missing source rollout": HistoryGone,
    "not materialized yet": NoMessageYet,
    "archived": Archived,
    "application network permission was revoked": LoginChanged,
}


def refusal(message: str) -> Refused:
    """Codex gives these errors no codes of their own, so they are told apart by their text."""
    return next((kind for text, kind in _REFUSALS.items() if text in message), Refused)(message)


async def pages(codex: Caller, method: str, limit: int = 25, most: int = 100, /, **params: Any) -> AsyncIterator[Any]:
    """Yield a list's entries. Its pages grow, so that the usual short read is cheap and a long one takes few calls."""
    cursor = None
    while True:
        page = await codex.call(method, cursor=cursor, limit=limit, **params)
        for entry in page["data"]:
            yield entry
        if not (cursor := page["nextCursor"]):
            return
        limit = min(limit * 4, most)


class RpcConnection:
    def __init__(
        self, http: aiohttp.ClientSession, socket: aiohttp.ClientWebSocketResponse[Literal[False]], handler: Handler
    ) -> None:
        self._http, self._socket, self._handler = http, socket, handler
        self._ids = itertools.count(1)
        self._replies: dict[int, asyncio.Future[Any]] = {}
        self._handling: dict[asyncio.Task[None], Incoming] = {}
        self.listening = asyncio.create_task(self._listen(), context=contextvars.Context())
        """It is done once the connection has closed. Its context is empty, so that its log lines name no request."""

    @classmethod
    async def open(cls, path: Path, handler: Handler) -> Self:
        # The path is a link to the real socket, whose own path is short enough to connect to.
        real = await asyncio.to_thread(path.resolve)
        http = aiohttp.ClientSession(connector=aiohttp.UnixConnector(str(real)))
        async with contextlib.AsyncExitStack() as undo:
            undo.push_async_callback(http.close)
            try:
                async with asyncio.timeout(CALL_SECONDS):
                    # With a limit on its size, one message would make its thread's history unreadable for good.
                    socket = await http.ws_connect("http://localhost/", max_msg_size=0, decode_text=False)
            except TimeoutError:
                raise Unresponsive(f"Codex did not take a connection within {CALL_SECONDS} s") from None
            except (aiohttp.ClientError, OSError) as error:
                raise Disconnected(f"cannot connect to Codex at {real}: {type(error).__name__}") from error
            connection = cls(http, socket, handler)
            await connection.call("initialize", **GREETING)
            await connection._send({"method": "initialized"})
            undo.pop_all()
        return connection

    @retry(retry=retry_if_exception_type(LoginChanged), stop=stop_after_attempt(3), wait=wait_fixed(0.2), reraise=True)
    async def call(self, method: str, *, timeout: float = CALL_SECONDS, **params: object) -> Any:
        return await self.call_as(self.next_id(), method, params, timeout)

    def next_id(self) -> int:
        return next(self._ids)

    async def call_as(self, number: int, method: str, params: object, timeout: float | None) -> Any:
        reply = self._replies[number] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(timeout):
                await self._send({"id": number, "method": method, "params": params})
                message = await reply
        except TimeoutError:
            raise Unresponsive(f"Codex did not answer {method} within {timeout} s") from None
        finally:
            del self._replies[number]
        if message is None:
            raise Disconnected(f"the connection to Codex closed during {method}")
        if "error" in message:
            raise refusal(message["error"]["message"])
        return message["result"]

    async def close(self) -> None:
        self.listening.cancel()
        await asyncio.wait([self.listening])
        await self._hang_up()

    async def _hang_up(self) -> None:
        await self._http.close()  # This comes first, so that a Codex that hangs is not waited for.
        await self._socket.close()

    async def _send(self, message: object) -> None:
        try:
            await self._socket.send_json(message)
        except (aiohttp.ClientError, OSError) as error:
            raise Disconnected(f"cannot write to Codex: {error!r}") from error

    async def _listen(self) -> None:
        try:
            async for frame in self._socket:
                self._route(await decode(frame.data))
        except Exception as error:
            # It may have been a reply or a turn's end. A new connection reads afresh whatever it said.
            log.error("codex_message_unreadable", error=error, effect="reconnecting")
        finally:
            for reply in self._replies.values():
                if not reply.done():
                    reply.set_result(None)
            for task, message in self._handling.items():
                if message.id is not None:  # Codex asks again when we re-attach.
                    task.cancel()
            await self._hang_up()

    def _route(self, message: dict[str, Any]) -> None:
        if "method" in message:  # It gets a task of its own, so that a slow handler holds up no reply.
            incoming = Incoming(message["method"], message.get("params"), message.get("id"))
            task = asyncio.create_task(self._handle(incoming))
            self._handling[task] = incoming
            task.add_done_callback(self._handling.pop)
        elif (reply := self._replies.get(message["id"])) and not reply.done():
            reply.set_result(message)

    async def _handle(self, message: Incoming) -> None:
        try:
            response = {"result": await self._handler(message)}
        except LeftUnanswered:
            return
        except Refused as error:
            response = {"error": {"code": -32601, "message": str(error)}}
        except Exception:
            log.exception("codex_message_unhandled", method=message.method)
            response = {"error": {"code": -32603, "message": "Carryon could not handle this request"}}
        if message.id is not None:
            with contextlib.suppress(Disconnected):
                await self._send({"id": message.id, **response})
