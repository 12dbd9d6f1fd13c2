"""The gateway is the HTTP side of the API. It routes and records each call, and applies any fault to it."""

import asyncio
import contextlib
import math
import mimetypes
from collections.abc import Callable
from functools import partial
from urllib.parse import quote

from aiohttp import web

from .api import Api, Request
from .auth import Auth
from .content import json_object
from .errors import LarkError
from .faults import ApiName, Call, Fault
from .message import Json
from .tenant import Tenant, new_id

Operation = Callable[[Request], Json]


class Gateway:
    def __init__(self, tenant: Tenant, auth: Auth) -> None:
        self.calls: list[Call] = []
        self.faults: list[Fault] = []
        self._tenant = tenant
        self._auth = auth

    def application(self) -> web.Application:
        api = Api(self._tenant)
        routes: list[tuple[ApiName, str, str, Operation]] = [
            ("token", "POST", "/auth/v3/tenant_access_token/internal", self._auth.issue),
            ("bot_info", "GET", "/bot/v3/info", api.bot_info),
            ("reply", "POST", "/im/v1/messages/{id}/reply", api.reply),
            ("create", "POST", "/im/v1/messages", api.create),
            ("get", "GET", "/im/v1/messages/{id}", api.get),
            ("list", "GET", "/im/v1/messages", api.list_messages),
            ("patch", "PATCH", "/im/v1/messages/{id}", api.patch),
            ("react", "POST", "/im/v1/messages/{id}/reactions", api.react),
            ("download", "GET", "/im/v1/messages/{id}/resources/{key}", api.download),
            ("upload", "POST", "/im/v1/{kind:images|files}", api.upload),
        ]
        # The limit is high, so that an oversized message gets Lark's error rather than aiohttp's.
        application = web.Application(client_max_size=64 * 2**20)
        for name, method, path, operation in routes:
            application.router.add_route(method, "/open-apis" + path, partial(self._serve, name, operation))
        return application

    async def _serve(self, api: ApiName, operation: Operation, http: web.Request) -> web.StreamResponse:
        try:
            raw = b"" if api == "upload" else await http.read()
            form = await http.post() if api == "upload" else {}
        except ConnectionError:  # The caller died while sending.
            return web.Response()
        body = {name: part.file.read() if isinstance(part, web.FileField) else part for name, part in form.items()}
        place = http.match_info
        request = Request(place.get("id", ""), http.query, body or json_object(raw), len(raw), place.get("key", ""))
        api = "name" if api == "get" and request.wants_names else api
        call = Call(api, request.message_id or None, self._chat_of(request), request.body.get("uuid"))
        call.msg_type = request.body.get("msg_type")
        self.calls.append(call)
        fault = next((fault for fault in self.faults if fault.matches(call)), None) or Fault(api)
        fault.hits += 1

        def perform() -> Json | LarkError:
            try:
                self._auth.check(api, http.headers.get("Authorization"))
                return operation(request)
            except LarkError as error:
                return error

        outcome = perform() if fault.after else None
        if fault.gate:
            await fault.gate.wait()
        if fault.drop:
            if http.transport:
                http.transport.close()
            return web.Response()
        if fault.status and not fault.code:
            return web.Response(status=fault.status, text=f"<h1>{fault.status}</h1>", content_type="text/html")
        outcome = LarkError(fault.code, "injected fault") if fault.code else outcome or perform()
        call.code = outcome.code if isinstance(outcome, LarkError) else 0
        if isinstance(outcome, dict) and "bytes" in outcome and fault.answer is None:
            return await _stream(http, outcome["name"], outcome["bytes"], call, fault)
        return _respond(outcome, fault)

    def _chat_of(self, request: Request) -> str | None:
        if message := self._tenant.by_id.get(request.message_id):
            return message.chat
        container = request.query.get("container_id")
        if container and (thread := self._tenant.thread(container)):
            return thread[0].chat
        return container or request.body.get("receive_id")


async def _stream(http: web.Request, name: str, data: bytes, call: Call, fault: Fault) -> web.StreamResponse:
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    response = web.StreamResponse(headers={"X-Tt-Logid": new_id(""), "Content-Disposition": disposition})
    response.content_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
    response.content_length = None if fault.unsized else len(data)
    step = math.ceil(fault.bytes_per_second / 10) if fault.bytes_per_second else 2**16
    with contextlib.suppress(ConnectionError):  # The caller has disconnected.
        await response.prepare(http)
        for start in range(0, len(data), step):
            await response.write(piece := data[start : start + step])
            call.sent_bytes += len(piece)
            await asyncio.sleep(step / fault.bytes_per_second if fault.bytes_per_second else 0)
    return response


def _respond(outcome: Json | LarkError, fault: Fault) -> web.Response:
    headers = {"X-Tt-Logid": new_id("")}
    if isinstance(outcome, LarkError):
        body = {"code": outcome.code, "msg": str(outcome)}
        return web.json_response(body, status=fault.status or outcome.status, headers=headers | outcome.headers)
    if fault.answer is not None:
        return web.json_response(fault.answer, headers=headers)
    if fault.rewrite:
        for item in outcome.get("data", {}).get("items", []):
            fault.rewrite(item)
    return web.json_response({"code": 0, "msg": "success"} | outcome, headers=headers)
