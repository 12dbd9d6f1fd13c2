"""The long connection receives events without a public URL. As on the webhook, each is committed, then acked."""

import asyncio
import base64
import contextlib
import json
import random
import time
from collections.abc import Awaitable, Callable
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


class _Pace(BaseModel):
    ping_seconds: float = Field(default=PING_SECONDS, alias="PingInterval", gt=0)


class _Endpoint(BaseModel):
    url: str = Field(alias="URL")
    pace: _Pace = Field(default=_Pace(), alias="ClientConfig")


class _Rejected(Exception):
    pass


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
                    async with await network.open_session() as http:
                        await self._listen(http, acks)
                except _Rejected as error:
                    cause = f"{error}; check lark.app_id and lark.app_secret, and that the app uses the long connection"
                except TimeoutError:
                    cause = "it fell silent"
                except (aiohttp.ClientError, OSError, ValueError, LookupError, TypeError) as error:
                    cause = network.cause_of(error)
                failures = 0 if time.monotonic() - began > PING_SECONDS else failures + 1
                log.warning("long_connection_down", cause=cause, failures=failures)
                await asyncio.sleep(backoff(failures, most=120) * random.uniform(0.5, 1))

    async def _listen(self, http: aiohttp.ClientSession, acks: asyncio.TaskGroup) -> None:
        async with asyncio.timeout(CONNECT_SECONDS):
            endpoint = await self._discover(http)
            proxy = await network.proxy_for(endpoint.url)
            socket = await http.ws_connect(endpoint.url, proxy=proxy, max_msg_size=2 * MAX_EVENT_BYTES)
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
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(socket.close(), 1)

    async def _discover(self, http: aiohttp.ClientSession) -> _Endpoint:
        credentials = {"AppID": self._app.app_id, "AppSecret": self._app.app_secret.get_secret_value()}
        url = f"{self._app.url}/callback/ws/endpoint"
        async with http.post(url, json=credentials, proxy=await network.proxy_for(url)) as response:
            answer = await response.json()
        if answer["code"]:
            raise _Rejected(f"Lark answered {answer['code']}: {answer.get('msg')}")
        return _Endpoint.model_validate(answer["data"])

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

    async def _acknowledge(self, socket: aiohttp.ClientWebSocketResponse, frame: Frame, payload: bytes) -> None:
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


async def _ping(socket: aiohttp.ClientWebSocketResponse, service: int, every: float) -> None:
    with contextlib.suppress(aiohttp.ClientError, OSError):
        while True:
            await socket.send_bytes(Frame(service, CONTROL, {"type": "ping"}).encode())
            await asyncio.sleep(every)
