"""The only module that imports lark-oapi. Every call here blocks.

The SDK's own async calls block the event loop too, and its token cache outlives a revoked token. So `api` runs
these in threads, and keeps the token itself.
"""

import io
import sys
from dataclasses import dataclass, replace
from importlib import util
from typing import Any, Self

import requests

from config.settings import Lark

# These packages import all of Lark's products: 11,000 modules, for several seconds and 130 MB. They are registered
# without being run, so that only what is named below is loaded. That is why the SDK's version is pinned.
for _name in ("lark_oapi", "lark_oapi.api", "lark_oapi.ws"):
    if _name not in sys.modules and (_spec := util.find_spec(_name)):
        sys.modules[_name] = util.module_from_spec(_spec)

from lark_oapi import core as lark  # noqa: E402
from lark_oapi.api.auth import v3 as auth  # noqa: E402
from lark_oapi.api.im import v1 as im  # noqa: E402
from lark_oapi.core.http import transport  # noqa: E402
from lark_oapi.scene.registration import RegisterAppError, register_app  # noqa: E402
from lark_oapi.ws.pb import pbbp2_pb2  # noqa: E402
from lark_oapi.ws.pb.google.protobuf.message import DecodeError  # noqa: E402
from requests_toolbelt import MultipartEncoder  # noqa: E402

__all__ = ["CONTROL", "Frame", "RegisterAppError", "Response", "Sdk", "register_app"]

TIMEOUT_SECONDS = 10
CONTROL = 0
_CARD_AS_SENT = "user_card_content"


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]
    body: bytes
    is_file: bool = False


@dataclass(frozen=True)
class Frame:
    """A message on the long connection."""

    service: int
    method: int
    headers: dict[str, str]
    payload: bytes = b""
    ids: tuple[int, int] = (0, 0)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        try:
            raw = pbbp2_pb2.Frame.FromString(data)
        except DecodeError as error:
            raise ValueError("not a frame") from error
        headers = {header.key: header.value for header in raw.headers}
        return cls(raw.service, raw.method, headers, raw.payload, (raw.SeqID, raw.LogID))

    def encode(self) -> bytes:
        raw = pbbp2_pb2.Frame(SeqID=self.ids[0], LogID=self.ids[1], service=self.service, method=self.method)
        raw.payload = self.payload
        for key, value in self.headers.items():
            raw.headers.add(key=key, value=value)
        return bytes(raw.SerializeToString())


class Sdk:
    def __init__(self, app: Lark) -> None:
        self._app, self._http = app, requests.Session()
        # Or else each call would look through the whole environment for these.
        found = self._http.merge_environment_settings(app.url, {}, None, None, None)
        self._http.proxies, self._http.verify, self._http.trust_env = found["proxies"], found["verify"], False

    def token(self) -> Response:
        body = auth.InternalTenantAccessTokenRequestBody.builder().app_id(self._app.app_id)
        body = body.app_secret(self._app.app_secret.get_secret_value())
        return self._send(auth.InternalTenantAccessTokenRequest.builder().request_body(body.build()), "")

    def bot_info(self, token: str) -> Response:
        request = lark.BaseRequest.builder().http_method(lark.HttpMethod.GET).uri("/open-apis/bot/v3/info")
        return self._send(request, token)

    def reply(self, token: str, message_id: str, msg_type: str, content: str, uuid: str, in_thread: bool) -> Response:
        body = im.ReplyMessageRequestBody.builder().msg_type(msg_type).content(content).uuid(uuid)
        body = body.reply_in_thread(True) if in_thread else body
        return self._send(im.ReplyMessageRequest.builder().message_id(message_id).request_body(body.build()), token)

    def create(self, token: str, chat_id: str, msg_type: str, content: str, uuid: str) -> Response:
        body = im.CreateMessageRequestBody.builder().receive_id(chat_id).msg_type(msg_type).content(content).uuid(uuid)
        return self._send(
            im.CreateMessageRequest.builder().receive_id_type("chat_id").request_body(body.build()), token
        )

    def patch(self, token: str, message_id: str, content: str) -> Response:
        body = im.PatchMessageRequestBody.builder().content(content)
        return self._send(im.PatchMessageRequest.builder().message_id(message_id).request_body(body.build()), token)

    def get(self, token: str, message_id: str, cards: bool) -> Response:
        request = im.GetMessageRequest.builder().message_id(message_id)
        return self._send(request.card_msg_content_type(_CARD_AS_SENT) if cards else request, token)

    def react(self, token: str, message_id: str, emoji: str) -> Response:
        body = im.CreateMessageReactionRequestBody.builder().reaction_type(im.Emoji.builder().emoji_type(emoji).build())
        request = im.CreateMessageReactionRequest.builder().message_id(message_id)
        return self._send(request.request_body(body.build()), token)

    def download(self, token: str, message_id: str, key: str, kind: str) -> Response:
        response = self._send(
            im.GetMessageResourceRequest.builder().message_id(message_id).file_key(key).type(kind), token
        )
        return replace(response, is_file=response.status == 200)

    def upload_image(self, token: str, data: bytes) -> Response:
        form = {"image_type": "message", "image": ("image", io.BytesIO(data))}
        return self._send(im.CreateImageRequest.builder(), token, MultipartEncoder(form))

    def upload_file(self, token: str, name: str, data: bytes) -> Response:
        form = {"file_type": "stream", "file_name": name, "file": ("file", io.BytesIO(data))}
        return self._send(im.CreateFileRequest.builder(), token, MultipartEncoder(form))

    def list(self, token: str, chat_id: str, topic: str, page: str, cards: bool) -> Response:
        request = im.ListMessageRequest.builder().container_id_type("thread" if topic else "chat")
        request = request.container_id(topic or chat_id).sort_type("ByCreateTimeDesc").page_size(50)
        request = request.page_token(page) if page else request
        return self._send(request.card_msg_content_type(_CARD_AS_SENT) if cards else request, token)

    def _send(self, builder: Any, token: str, form: Any = None) -> Response:
        option = lark.RequestOption.builder().tenant_access_token(token)
        option = option.headers({"Content-Type": form.content_type if form else "application/json; charset=utf-8"})
        request = builder.build()
        request.token_types = {lark.AccessTokenType.TENANT} if token else set()
        # As the SDK's own transport does, except that it would open a new connection for every call.
        raw = self._http.request(
            request.http_method.name,
            transport._build_url(self._app.url, request.uri, request.paths),
            headers=transport._build_header(request, option.build()),
            params=request.queries,
            data=form or (request.body and lark.JSON.marshal(request.body).encode()),
            timeout=TIMEOUT_SECONDS,
        )
        return Response(raw.status_code, {name.lower(): value for name, value in raw.headers.items()}, raw.content)
