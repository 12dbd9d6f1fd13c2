"""This module is Lark's side of the long connection. It has its own implementation of the frame format."""

import asyncio
import base64
import contextlib
import json
from collections.abc import Iterator
from typing import Any

from aiohttp import web

from .message import Json
from .tenant import Tenant, new_id
from .webhook import ACK_SECONDS

_SEQ_ID, _LOG_ID, _SERVICE, _METHOD, _HEADER, _PAYLOAD = 1, 2, 3, 4, 5, 8
_SERVICE_ID = 7
_PIECE_BYTES = 4096


class LongConnection:
    def __init__(self, tenant: Tenant) -> None:
        self.refused = False  # A firewall lets no WebSocket through.
        self.ping_seconds: float = 120
        self.opened = 0
        self.deaf = False
        """Until the next connection, pings are answered, and events are lost without being sent again."""
        self._tenant, self._ticket = tenant, new_id("")
        self._socket: web.WebSocketResponse | None = None
        self._acks: dict[str, asyncio.Future[Json]] = {}

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/callback/ws/endpoint", self._discover), web.get("/ws", self._serve)]

    @property
    def is_open(self) -> bool:
        return self._socket is not None and not self._socket.closed

    def fall_silent(self) -> None:
        """Simulate a lost route. The socket stays open, and nothing more comes through it."""
        self._socket = None

    async def send(self, payload: Json) -> tuple[int | None, Any]:
        """Send an event. Return the ack's code and data, or two Nones if no ack came in time."""
        socket, key, data = self._socket, new_id(""), json.dumps(payload).encode()
        assert socket is not None
        click = payload.get("header", {}).get("event_type") == "card.action.trigger"
        kind = "card" if click and self._tenant.quirks.clicks_in_card_frames else "event"
        pieces = [data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES)]
        ack = self._acks[key] = asyncio.get_running_loop().create_future()
        with contextlib.suppress(TimeoutError, ConnectionError):
            for number, piece in enumerate(pieces):
                headers = {"type": kind, "message_id": key, "sum": str(len(pieces)), "seq": str(number)}
                await socket.send_bytes(_frame(1, headers, piece))
            verdict = await asyncio.wait_for(ack, ACK_SECONDS)
            return verdict["code"], json.loads(base64.b64decode(verdict["data"])) if "data" in verdict else {}
        return None, None

    async def _discover(self, request: web.Request) -> web.Response:
        if await request.json() != {"AppID": self._tenant.app_id, "AppSecret": self._tenant.app_secret}:
            return web.json_response({"code": 1000040345, "msg": "the app id or secret is wrong"})
        scheme = "wss" if request.secure else "ws"
        url = f"{scheme}://{request.headers['Host']}/ws?device_id=1&service_id={_SERVICE_ID}&ticket={self._ticket}"
        return web.json_response({"code": 0, "data": {"URL": url, "ClientConfig": {"PingInterval": self.ping_seconds}}})

    async def _serve(self, request: web.Request) -> web.WebSocketResponse:
        if self.refused or request.query.get("ticket") != self._ticket:
            raise web.HTTPForbidden
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        earlier, self._socket, self.opened = self._socket, socket, self.opened + 1
        self.deaf = False
        async for message in socket:
            fields = list(_fields(message.data))
            pairs = (dict(_fields(value)) for number, value in fields if number == _HEADER)
            headers = {pair[1].decode(): pair[2].decode() for pair in pairs}
            if socket is not self._socket or dict(fields)[_SERVICE] != _SERVICE_ID:
                continue
            if headers["type"] == "ping":
                await socket.send_bytes(_frame(0, {"type": "pong"}, b"{}"))
            elif (ack := self._acks.pop(headers["message_id"], None)) and not ack.done():
                ack.set_result(json.loads(dict(fields)[_PAYLOAD]))
        if self._socket is socket:  # An app may have several connections. Here the newest open one gets the events.
            self._socket = earlier
        return socket


def _frame(method: int, headers: dict[str, str], payload: bytes) -> bytes:
    numbers = {_SEQ_ID: 1, _LOG_ID: 1, _SERVICE: _SERVICE_ID, _METHOD: method}
    parts = [_varint(number << 3) + _varint(value) for number, value in numbers.items()]
    parts += [_nested(_HEADER, _nested(1, key.encode()) + _nested(2, value.encode())) for key, value in headers.items()]
    return b"".join([*parts, _nested(_PAYLOAD, payload)])


def _nested(number: int, data: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _fields(data: bytes) -> Iterator[tuple[int, Any]]:
    """Yield each protobuf field's number, with its value as a number or as bytes."""
    stream = iter(data)

    def varint(first: int) -> int:
        return first if first < 0x80 else first & 0x7F | varint(next(stream)) << 7

    for first in stream:
        tag, value = varint(first), varint(next(stream))
        yield tag >> 3, bytes(next(stream) for _ in range(value)) if tag & 7 == 2 else value
