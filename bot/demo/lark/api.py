"""Each simulated API call takes a parsed request, and returns its answer or raises LarkError."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from . import shapes
from .content import accept, is_card_v2, read_back, screen
from .errors import Code, LarkError
from .message import Json, Message
from .tenant import BOT_NAME, GROUP_SCOPE, Tenant, new_id

_IMAGES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"BM")
_UUID_LENGTH = 50
_UUID_WINDOW = 3600
_CARD_EDIT_WINDOW = 14 * 86400


@dataclass(frozen=True)
class Request:
    message_id: str
    query: Mapping[str, str]
    body: Json
    size: int
    key: str = ""

    def field(self, name: str) -> str:
        value = self.body.get(name) or ""
        _require(isinstance(value, str), f"{name} must be a string")
        return str(value)

    def number(self, name: str, default: int) -> int:
        value = self.query.get(name) or str(default)
        _require(value.isdecimal(), f"{name} must be a whole number")
        return int(value)

    @property
    def wants_card_json(self) -> bool:
        return self.query.get("card_msg_content_type") == "user_card_content"

    @property
    def wants_names(self) -> bool:
        return self.query.get("with_sender_name", "").lower() == "true"


class Api:
    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._by_uuid: dict[str, Message] = {}
        self._recent_sends: defaultdict[str, list[float]] = defaultdict(list)
        self._reads: Counter[str] = Counter()

    def bot_info(self, _request: Request) -> Json:
        return {"bot": {"open_id": self._tenant.bot_open_id, "app_name": BOT_NAME, "activate_status": 2}}

    def reply(self, request: Request) -> Json:
        if not (message := self._already_sent(request)):
            target = self._not_recalled(request.message_id)
            message = self._send(request, target.chat, target)
        return {"data": shapes.item(self._tenant, message)}

    def create(self, request: Request) -> Json:
        if request.field("receive_id") in self._tenant.foreign_open_ids:
            raise LarkError(Code.FOREIGN_OPEN_ID, "open_id cross app")
        kind, receiver = request.query.get("receive_id_type"), request.field("receive_id")
        _require(kind in ("chat_id", "open_id"), "receive_id_type must be chat_id or open_id")
        chat = self._tenant.direct_chat(receiver) if kind == "open_id" else receiver
        message = self._already_sent(request) or self._send(request, self._chat(chat))
        return {"data": shapes.item(self._tenant, message)}

    def get(self, request: Request) -> Json:
        message, quirks = self._tenant.find(request.message_id), self._tenant.quirks
        if quirks.own_replies_need_group_scope or not message.from_bot:
            self._check_readable(message.chat)
        self._reads[message.id] += 1
        if message.from_bot and self._reads[message.id] <= quirks.invisible_reads:
            raise LarkError(Code.UNKNOWN_MESSAGE, "no message has this id")
        if message.recalled and quirks.recalled_get_is_error:
            raise LarkError(Code.MESSAGE_DELETED, "the message was deleted")
        if message.forwarded and request.wants_card_json and quirks.bundles_refuse_card_json:
            raise LarkError(2200, "internal error")
        outer, *inner = (self._item(each, request) for each in (message, *message.forwarded))
        return {"data": {"items": [outer, *(each | {"upper_message_id": message.id} for each in inner)]}}

    def react(self, request: Request) -> Json:
        emoji = request.body.get("reaction_type", {}).get("emoji_type")
        _require(emoji in ("OnIt", "Typing", "DONE"), "unknown emoji_type")
        message = self._not_recalled(request.message_id)
        message.reactions = [*dict.fromkeys([*message.reactions, emoji])]
        return {"data": {"reaction_id": new_id("")}}

    def download(self, request: Request) -> Json:
        message = self._not_recalled(request.message_id)
        if message.forwarded and not self._tenant.quirks.forwarded_files_readable:
            raise LarkError(Code.FORWARDED_RESOURCE, "the files of forwarded messages cannot be downloaded")
        if message.msg_type == "interactive":
            raise LarkError(Code.FORWARDED_RESOURCE, "the images of a card cannot be downloaded")
        held = any(request.key in str(each.content) for each in (message, *message.forwarded))
        if not held or request.key not in self._tenant.resources:
            raise LarkError(Code.NO_SUCH_RESOURCE, "the message has no such file")
        _require(request.query.get("type") == ("image" if request.key.startswith("img_") else "file"), "wrong type")
        name, data = self._tenant.resources[request.key]
        return {"name": name or request.key, "bytes": data}

    def upload(self, request: Request) -> Json:
        match request.body:
            case {"image_type": "message", "image": bytes(data)} if data.startswith(_IMAGES) and len(data) <= 10**7:
                return {"data": {"image_key": self._tenant.upload("img", data)}}
            case {"file_type": "stream", "file_name": str(name), "file": bytes(data)} if 0 < len(data) <= 3 * 10**7:
                return {"data": {"file_key": self._tenant.upload("file", data, name)}}
        raise LarkError(Code.BAD_UPLOAD, "the upload is empty, too large, or not what it claims to be")

    def list_messages(self, request: Request) -> Json:
        order = request.query.get("sort_type", "ByCreateTimeAsc")
        size = request.number("page_size", 20)
        _require(order in ("ByCreateTimeAsc", "ByCreateTimeDesc"), "invalid sort_type")
        _require(1 <= size <= 50, "page_size must be from 1 to 50")
        messages = self._contents(request)[:: 1 if order == "ByCreateTimeAsc" else -1]
        if token := request.query.get("page_token"):
            tokens = [_page_token(message) for message in messages]
            _require(token in tokens, "invalid page_token")
            messages = messages[tokens.index(token) :]
        items = [self._item(message, request) for message in messages[:size]]
        for item in items:
            item.setdefault("body", {"content": "This message was recalled"})
        more = {"page_token": _page_token(messages[size])} if messages[size:] else {}
        return {"data": {"items": items, "has_more": bool(more), **more}}

    def patch(self, request: Request) -> Json:
        message = self._not_recalled(request.message_id)
        _require(message.from_bot and message.msg_type == "interactive", "not a card that this app sent")
        card = accept("interactive", request.field("content"), request.size)
        _require(_is_shared(message.content) and _is_shared(card), "config.update_multi must be true")
        if is_card_v2(message.content) and not is_card_v2(card):
            raise LarkError(Code.BAD_CARD, "a 2.0 card cannot become a 1.0 card")
        if self._tenant.now() - message.created > _CARD_EDIT_WINDOW:
            raise LarkError(Code.CARD_TOO_OLD, "a card can be updated for 14 days")
        self._check_mentions(card)
        self._throttle(message.id)
        self._tenant.revise(message, card)
        message.mentions = read_back("interactive", card, self._tenant.quirks)[1]
        return {"data": {}}

    def _item(self, message: Message, request: Request) -> Json:
        item = shapes.item(self._tenant, message, card_json=request.wants_card_json)
        name = BOT_NAME if message.from_bot else self._tenant.names.get(message.sender)
        if name and request.wants_names:
            item["sender"]["sender_name"] = name
        return item

    def _already_sent(self, request: Request) -> Message | None:
        uuid = request.field("uuid")
        _require(len(uuid) <= _UUID_LENGTH, f"uuid is longer than {_UUID_LENGTH} characters")
        first = self._by_uuid.get(uuid)
        return first if first and self._tenant.now() - first.created < _UUID_WINDOW else None

    def _send(self, request: Request, chat: str, target: Message | None = None) -> Message:
        tenant, msg_type = self._tenant, request.field("msg_type")
        content = accept(msg_type, request.field("content"), request.size)
        self._check_writable(chat)
        screen(msg_type, content, tenant.quirks)
        if msg_type in ("file", "image"):
            _require(content[f"{msg_type}_key"] in tenant.resources, "nothing was uploaded under this key")
            content |= {"file_name": tenant.resources[content["file_key"]][0]} if msg_type == "file" else {}
        if msg_type == "interactive":
            self._check_mentions(content)
        self._throttle(chat)
        if target and request.body.get("reply_in_thread"):
            target.thread_id = target.thread_id or new_id("omt_")
        _, mentions = read_back(msg_type, content, tenant.quirks)
        message = tenant.add(
            msg_type,
            content,
            mentions,
            chat=chat,
            sender=tenant.bot_open_id,
            sender_type="bot",
            answering=target,
        )
        if uuid := request.field("uuid"):
            self._by_uuid[uuid] = message
        return message

    def _check_mentions(self, card: Json) -> None:
        if any(it.id in self._tenant.foreign_open_ids for it in read_back("interactive", card, self._tenant.quirks)[1]):
            raise LarkError(Code.BAD_CARD, "ErrCode: 100290; ErrMsg: the card names a user who does not exist")

    def _throttle(self, key: str) -> None:
        now, limit = self._tenant.now(), self._tenant.quirks.sends_per_second
        recent = self._recent_sends[key] = [sent for sent in self._recent_sends[key] if now - sent < 1]
        if limit is not None and len(recent) >= limit:
            raise LarkError(Code.CHAT_RATE_LIMIT, "too many requests for this chat or message")
        recent.append(now)

    def _contents(self, request: Request) -> list[Message]:
        kind, container = request.query.get("container_id_type"), request.query.get("container_id", "")
        _require(kind in ("chat", "thread"), "container_id_type must be chat or thread")
        if kind == "thread":
            if not (thread := self._tenant.thread(container)):
                raise LarkError(Code.NO_SUCH_THREAD, "no thread has this id")
            self._check_readable(thread[0].chat)
            return thread
        self._check_readable(self._chat(container))
        seconds = range(request.number("start_time", 0), request.number("end_time", 2**63) + 1)
        return [
            message
            for message in self._tenant.messages(container)
            if int(message.created) in seconds
            and (not message.thread_id or self._tenant.thread(message.thread_id)[0] is message)
        ]

    def _not_recalled(self, message_id: str) -> Message:
        message = self._tenant.find(message_id)
        if message.recalled:
            raise LarkError(Code.MESSAGE_RECALLED, "the message was recalled")
        return message

    def _chat(self, chat: str) -> str:
        if chat not in self._tenant.is_group:
            raise LarkError(Code.BOT_NOT_IN_CHAT, "the bot is not in this chat")
        return chat

    def _check_readable(self, chat: str) -> None:
        if self._tenant.is_group[self._chat(chat)] and GROUP_SCOPE not in self._tenant.scopes:
            raise LarkError(Code.NO_PERMISSION, f"reading a group needs the scope {GROUP_SCOPE}")
        self._check_shared(chat)

    def _check_writable(self, chat: str) -> None:
        if chat in self._tenant.unavailable_chats:
            raise LarkError(Code.NOT_AVAILABLE, "the bot has no availability to this user")
        if chat in self._tenant.muted_chats:
            raise LarkError(Code.MUTED, "the group's settings do not let the bot post")
        self._check_shared(chat)

    def _check_shared(self, chat: str) -> None:
        if chat in self._tenant.external_chats:
            raise LarkError(Code.NO_PERMISSION, "lack of necessary permissions")


def _require(condition: bool, reason: str) -> None:
    if not condition:
        raise LarkError(Code.BAD_PARAMETER, reason)


def _is_shared(card: Json) -> bool:
    return isinstance(config := card.get("config"), dict) and config.get("update_multi") is True


def _page_token(first: Message) -> str:
    return first.id.replace("om_", "page_")
