"""The only module that imports lark-oapi. Every call here blocks.

The SDK's own async calls block the event loop too, and its token cache outlives a revoked token. So `api` runs
these in threads, and keeps the token itself.
"""

import sys
from dataclasses import dataclass
from importlib import util
from typing import Any

from config.settings import Lark

# These packages import all of Lark's products: 11,000 modules, for several seconds and 130 MB. They are registered
# without being run, so that only what is named below is loaded. That is why the SDK's version is pinned.
for _name in ("lark_oapi", "lark_oapi.api"):
    if _name not in sys.modules and (_spec := util.find_spec(_name)):
        sys.modules[_name] = util.module_from_spec(_spec)

from lark_oapi import core as lark  # noqa: E402
from lark_oapi.api.auth import v3 as auth  # noqa: E402
from lark_oapi.api.im import v1 as im  # noqa: E402
from lark_oapi.core.http import Transport  # noqa: E402
from lark_oapi.core.model import Config  # noqa: E402

TIMEOUT_SECONDS = 10
_CARD_AS_SENT = "user_card_content"


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]
    body: bytes


class Sdk:
    def __init__(self, app: Lark) -> None:
        self._app, self._config = app, Config()
        self._config.domain, self._config.timeout = app.url, TIMEOUT_SECONDS

    def token(self) -> Response:
        body = auth.InternalTenantAccessTokenRequestBody.builder().app_id(self._app.app_id)
        body = body.app_secret(self._app.app_secret.get_secret_value())
        return self._send(auth.InternalTenantAccessTokenRequest.builder().request_body(body.build()), "")

    def bot_info(self, token: str) -> Response:
        request = lark.BaseRequest.builder().http_method(lark.HttpMethod.GET).uri("/open-apis/bot/v3/info")
        return self._send(request, token)

    def reply(self, token: str, message_id: str, msg_type: str, content: str, uuid: str) -> Response:
        body = im.ReplyMessageRequestBody.builder().msg_type(msg_type).content(content).uuid(uuid)
        return self._send(im.ReplyMessageRequest.builder().message_id(message_id).request_body(body.build()), token)

    def create(self, token: str, chat_id: str, msg_type: str, content: str, uuid: str) -> Response:
        body = im.CreateMessageRequestBody.builder().receive_id(chat_id).msg_type(msg_type).content(content).uuid(uuid)
        return self._send(
            im.CreateMessageRequest.builder().receive_id_type("chat_id").request_body(body.build()), token
        )

    def patch(self, token: str, message_id: str, content: str) -> Response:
        body = im.PatchMessageRequestBody.builder().content(content)
        return self._send(im.PatchMessageRequest.builder().message_id(message_id).request_body(body.build()), token)

    def get(self, token: str, message_id: str) -> Response:
        request = im.GetMessageRequest.builder().message_id(message_id)
        return self._send(request.card_msg_content_type(_CARD_AS_SENT), token)

    def list(self, token: str, chat_id: str, topic: str, page: str) -> Response:
        request = im.ListMessageRequest.builder().container_id_type("thread" if topic else "chat")
        request = request.container_id(topic or chat_id).sort_type("ByCreateTimeDesc").page_size(50)
        request = request.page_token(page) if page else request
        return self._send(request.card_msg_content_type(_CARD_AS_SENT), token)

    def _send(self, builder: Any, token: str) -> Response:
        option = lark.RequestOption.builder().tenant_access_token(token)
        option = option.headers({"Content-Type": "application/json; charset=utf-8"})
        request = builder.build()
        request.token_types = {lark.AccessTokenType.TENANT} if token else set()
        raw = Transport.execute(self._config, request, option.build())
        return Response(raw.status_code, {name.lower(): value for name, value in raw.headers.items()}, raw.content)
