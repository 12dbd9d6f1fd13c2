"""The long connection receives events without a public URL. As on the webhook, each is committed, then acked."""

import asyncio
import base64
import contextlib
import json
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace

import aiohttp
import structlog
from pydantic import BaseModel, Field
from yarl import URL

from bot.lark import network
from bot.lark.events import MAX_EVENT_BYTES, Envelope
from bot.lark.sdk import CONTROL, Frame
from config.settings import Lark
from storage.db.retries import backoff

log = structlog.get_logger()

CONNECT_SECONDS = 10
PING_SECONDS = 30  # Lark asks for a ping every 120 s, but a dead socket should be noticed sooner.
MAX_SPLIT_EVENTS = 16

Socket = aiohttp.ClientWebSocketResponse


class _Pace(BaseModel):
    ping_seconds: float = Field(default=PING_SECONDS, alias="PingInterval", gt=0)


class _Endpoint(BaseModel):
    url: str = Field(alias="URL")
    pace: _Pace = Field(default=_Pace(), alias="ClientConfig")


class CannotConnect(Exception):
    """The message says why, and holds no secret."""


class LongConnection:
    def __init__(
        self,
        app: Lark,
        take_in: Callable[[Envelope], Awaitable[dict[str, object]]],
        on_open: Callable[[], Awaitable[None]],
    ) -> None:
        self._app, self._take_in, self._on_open = app, take_in, on_open
        self._pieces: dict[str, dict[int, bytes]] = {}

    async def run(self) -> None:
        failures = 0
        async with asyncio.TaskGroup() as acks:
            while True:
                began, cause = time.monotonic(), "Lark closed it"
                try:
                    async with connect(self._app) as (socket, endpoint):
                        await self._listen(socket, endpoint, acks)
                except CannotConnect as error:
                    cause = str(error)
                failures = 0 if time.monotonic() - began > PING_SECONDS else failures + 1
                log.warning("long_connection_down", cause=cause, failures=failures)
                await asyncio.sleep(backoff(failures, most=120) * random.uniform(0.5, 1))

    async def _listen(self, socket: Socket, endpoint: _Endpoint, acks: asyncio.TaskGroup) -> None:
        every = min(endpoint.pace.ping_seconds, PING_SECONDS)
        pings = asyncio.create_task(_ping(socket, int(URL(endpoint.url).query["service_id"]), every))
        try:
            await self._on_open()
            log.info("long_connection_up")
            while (message := await socket.receive(timeout=2.5 * every)).type is aiohttp.WSMsgType.BINARY:
                frame = Frame.decode(message.data)
                if frame.method != CONTROL and (payload := self._reassemble(frame)) is not None:
                    acks.create_task(self._acknowledge(socket, frame, payload))
        finally:
            pings.cancel()

    def _reassemble(self, frame: Frame) -> bytes | None:
        """Reassemble a large event, which comes in pieces.

        An event that is dropped is not acked, so Lark resends it.
        """
        key = frame.headers.get("message_id", "")
        pieces = self._pieces.pop(key, {}) | {int(frame.headers.get("seq", 0)): frame.payload}
        if len(pieces) >= int(frame.headers.get("sum", 1)):
            return b"".join(pieces[number] for number in sorted(pieces))
        if sum(map(len, pieces.values())) <= MAX_EVENT_BYTES:
            self._pieces = dict(list(self._pieces.items())[-MAX_SPLIT_EVENTS:]) | {key: pieces}
        return None

    async def _acknowledge(self, socket: Socket, frame: Frame, payload: bytes) -> None:
        verdict: dict[str, object] = {"code": 200}
        try:
            if answer := await self._take_in(Envelope.model_validate_json(payload)):
                verdict["data"] = base64.b64encode(json.dumps(answer).encode()).decode()
        except ValueError:
            log.warning("event_refused", cause="it is not in the known form")
            verdict["code"] = 500
        except Exception as error:  # Lark sends this event again, and other events are not affected.
            log.error("event_not_stored", error=str(error))
            verdict["code"] = 500
        with contextlib.suppress(aiohttp.ClientError, OSError):
            await socket.send_bytes(replace(frame, payload=json.dumps(verdict).encode()).encode())


@contextlib.asynccontextmanager
async def connect(app: Lark) -> AsyncIterator[tuple[Socket, _Endpoint]]:
    """Open a socket. Raise CannotConnect if that fails, or if the socket fails later."""
    url = f"{app.url}/callback/ws/endpoint"
    try:
        async with contextlib.AsyncExitStack() as stack:
            async with asyncio.timeout(CONNECT_SECONDS):
                endpoint = await _discover(app, url)
                url = endpoint.url  # It is on another host, for which the proxy may differ.
                http = await stack.enter_async_context(await network.open_session(url))
                socket = await http.ws_connect(url, max_msg_size=2 * MAX_EVENT_BYTES)
            stack.push_async_callback(_close, socket)
            yield socket, endpoint
    except TimeoutError as error:
        raise CannotConnect("it fell silent") from error
    except (*network.FAILURES, LookupError, TypeError) as error:
        raise CannotConnect(network.cause_of(error, url)) from error


async def _discover(app: Lark, url: str) -> _Endpoint:
    credentials = {"AppID": app.app_id, "AppSecret": app.app_secret.get_secret_value()}
    async with await network.open_session(url) as http, http.post(url, json=credentials) as response:
        answer = await response.json()
    if answer["code"]:
        advice = "check lark.app_id and lark.app_secret, and that the app uses the long connection"
        raise CannotConnect(f"Lark answered {answer['code']}: {answer.get('msg')}; {advice}")
    return _Endpoint.model_validate(answer["data"])


async def _close(socket: Socket) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(socket.close(), 1)


async def _ping(socket: Socket, service: int, every: float) -> None:
    with contextlib.suppress(aiohttp.ClientError, OSError):
        while True:
            await socket.send_bytes(Frame(service, CONTROL, {"type": "ping"}).encode())
            await asyncio.sleep(every)
