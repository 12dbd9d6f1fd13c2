"""This is the only module that imports lark-oapi. It builds each call, and `transport` sends it.

The SDK's own calls block the event loop, even the async ones, and its token cache keeps a revoked token.
"""

import sys
from dataclasses import dataclass
from importlib import util
from typing import Any, Self
from urllib.parse import quote

from bot.lark.transport import HttpCall
from config.settings import Lark

# These packages import all of Lark's products: 11,000 modules, which take several seconds and 130 MB. They are
# registered without being run, so that only what is named below is loaded. That is why the SDK's version is pinned.
for _name in ("lark_oapi", "lark_oapi.api", "lark_oapi.ws"):
    if _name not in sys.modules and (_spec := util.find_spec(_name)):
        sys.modules[_name] = util.module_from_spec(_spec)

from lark_oapi import core as lark  # noqa: E402
from lark_oapi.api.auth import v3 as auth  # noqa: E402
from lark_oapi.api.im import v1 as im  # noqa: E402
from lark_oapi.scene.registration import RegisterAppError, register_app  # noqa: E402
from lark_oapi.ws.pb import pbbp2_pb2  # noqa: E402
from lark_oapi.ws.pb.google.protobuf.message import DecodeError  # noqa: E402

__all__ = ["CONTROL", "Frame", "RegisterAppError", "Sdk", "register_app"]

CONTROL = 0
_CARD_AS_SENT = "user_card_content"


@dataclass(frozen=True)
class Frame:
    """A frame is one message on the long connection."""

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
        self._app = app

    def token(self) -> HttpCall:
        body = auth.InternalTenantAccessTokenRequestBody.builder().app_id(self._app.app_id)
        body = body.app_secret(self._app.app_secret.get_secret_value())
        return _call("token", auth.InternalTenantAccessTokenRequest.builder().request_body(body.build()))

    def bot_info(self) -> HttpCall:
        request = lark.BaseRequest.builder().http_method(lark.HttpMethod.GET).uri("/open-apis/bot/v3/info")
        return _call("bot_info", request)

    def reply(self, message_id: str, msg_type: str, content: str, uuid: str, in_thread: bool) -> HttpCall:
        body = im.ReplyMessageRequestBody.builder().msg_type(msg_type).content(content).uuid(uuid)
        body = body.reply_in_thread(True) if in_thread else body
        return _call("reply", im.ReplyMessageRequest.builder().message_id(message_id).request_body(body.build()))

    def create(self, to: str, msg_type: str, content: str, uuid: str, id_type: str = "chat_id") -> HttpCall:
        body = im.CreateMessageRequestBody.builder().receive_id(to).msg_type(msg_type).content(content).uuid(uuid)
        return _call("create", im.CreateMessageRequest.builder().receive_id_type(id_type).request_body(body.build()))

    def patch(self, message_id: str, content: str) -> HttpCall:
        body = im.PatchMessageRequestBody.builder().content(content)
        return _call("patch", im.PatchMessageRequest.builder().message_id(message_id).request_body(body.build()))

    def get(self, message_id: str, cards: bool) -> HttpCall:
        request = im.GetMessageRequest.builder().message_id(message_id)
        return _call("get", request.card_msg_content_type(_CARD_AS_SENT) if cards else request)

    def get_with_sender_name(self, message_id: str) -> HttpCall:
        return _call("name", im.GetMessageRequest.builder().message_id(message_id).with_sender_name("true"))

    def react(self, message_id: str, emoji: str) -> HttpCall:
        body = im.CreateMessageReactionRequestBody.builder().reaction_type(im.Emoji.builder().emoji_type(emoji).build())
        request = im.CreateMessageReactionRequest.builder().message_id(message_id)
        return _call("react", request.request_body(body.build()))

    def download(self, message_id: str, key: str, kind: str) -> HttpCall:
        return _call("download", im.GetMessageResourceRequest.builder().message_id(message_id).file_key(key).type(kind))

    def upload_image(self, data: bytes) -> HttpCall:
        body = im.CreateImageRequestBody.builder().image_type("message").image(data)
        return _call("upload_image", im.CreateImageRequest.builder().request_body(body.build()), as_form=True)

    def upload_file(self, name: str, data: bytes) -> HttpCall:
        body = im.CreateFileRequestBody.builder().file_type("stream").file_name(name).file(data)
        return _call("upload_file", im.CreateFileRequest.builder().request_body(body.build()), as_form=True)

    def list(self, chat_id: str, topic: str, page: str, cards: bool, until: float | None = None) -> HttpCall:
        request = im.ListMessageRequest.builder().container_id_type("thread" if topic else "chat")
        request = request.container_id(topic or chat_id).sort_type("ByCreateTimeDesc").page_size(50)
        request = request.with_sender_name("true")
        request = request.end_time(str(int(until) + 1)) if until and not topic else request
        request = request.page_token(page) if page else request
        return _call("list", request.card_msg_content_type(_CARD_AS_SENT) if cards else request)


def _call(name: str, builder: Any, as_form: bool = False) -> HttpCall:
    request = builder.build()
    path = "/".join(
        quote(request.paths[step[1:]], safe="") if step.startswith(":") else step for step in request.uri.split("/")
    )
    if as_form:
        form = {key: value for key, value in vars(request.body).items() if value is not None}
        return HttpCall(name, request.http_method.name, path, request.queries, form=form)
    return HttpCall(name, request.http_method.name, path, request.queries, json=lark.JSON.marshal(request.body))
