"""The only module that imports lark-oapi. Importing it takes seconds, and every call here blocks.

The SDK's own async calls block the event loop too, and its token cache outlives a revoked token. So `api` runs
these in threads, and keeps the token itself.
"""

from dataclasses import dataclass
from typing import Any

import lark_oapi as lark
from lark_oapi.api.auth import v3 as auth
from lark_oapi.api.im import v1 as im

from config.settings import Lark

TIMEOUT_SECONDS = 10
_CARD_AS_SENT = "user_card_content"


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]
    body: bytes


class Sdk:
    def __init__(self, app: Lark) -> None:
        self._app = app
        builder = lark.Client.builder().app_id(app.app_id).domain(app.url).timeout(TIMEOUT_SECONDS)
        self._client = builder.enable_set_token(True).log_level(lark.LogLevel.CRITICAL).build()

    def token(self) -> Response:
        body = auth.InternalTenantAccessTokenRequestBody.builder().app_id(self._app.app_id)
        body = body.app_secret(self._app.app_secret.get_secret_value())
        return self._send(auth.InternalTenantAccessTokenRequest.builder().request_body(body.build()), "")

    def bot_info(self, token: str) -> Response:
        request = lark.BaseRequest.builder().http_method(lark.HttpMethod.GET).uri("/open-apis/bot/v3/info")
        return self._send(request.token_types({lark.AccessTokenType.TENANT}), token)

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
        raw = self._client.request(builder.build(), option.build()).raw
        return Response(raw.status_code, {name.lower(): value for name, value in raw.headers.items()}, raw.content)
