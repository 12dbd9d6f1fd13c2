"""This module builds a message's two wire formats: an event, and an item of the REST API."""

import json
import re

from .content import json_object, read_back
from .message import EVERYONE, Json, Mention, Message
from .tenant import Tenant, new_id

_TENANT_KEY = "simulated"
_FORWARDED = "Merged and Forwarded Message"


def envelope(tenant: Tenant, event_type: str, event: Json) -> Json:
    header = {
        "event_id": new_id(""),
        "event_type": event_type,
        "create_time": _milliseconds(tenant.now()),
        "token": tenant.verification_token,
        "app_id": tenant.app_id,
        "tenant_key": _TENANT_KEY,
    }
    return {"schema": "2.0", "header": header, "event": event}


def message_event(tenant: Tenant, message: Message) -> Json:
    same_bytes = tenant.quirks.event_body_equals_get
    shown = _item_content(tenant, message, card_json=False) if message.msg_type == "interactive" else message.content
    content = _encode(shown) if same_bytes else json.dumps(shown, sort_keys=True)
    mentions = [
        {
            "key": mention.key,
            "id": _user_ids(mention.id),
            "mentioned_type": "bot" if _app_of(tenant, mention.id) else "user",
            "name": mention.name,
            "tenant_key": _TENANT_KEY,
        }
        for mention in _listed(tenant, message.mentions)
    ]
    body = _common(message) | {
        "chat_type": "group" if tenant.is_group[message.chat] else "p2p",
        "message_type": message.msg_type,
        "content": _FORWARDED if message.forwarded else content,
        "mentions": mentions or None,
    }
    sender = {"sender_id": _user_ids(message.sender), "sender_type": message.sender_type}
    return {"sender": sender | _tenant_of(tenant, message.sender), "message": _present(body)}


def recall_event(tenant: Tenant, message: Message) -> Json:
    return {
        "message_id": message.id,
        "chat_id": message.chat,
        "recall_time": _milliseconds(tenant.now()),
        "recall_type": "group_owner" if message.from_bot else "message_owner",
    }


def click_event(tenant: Tenant, card: Message, sender: str, value: Json) -> Json:
    return {
        "operator": {"open_id": sender} | _tenant_of(tenant, sender),
        "token": new_id("c-"),
        "host": "im_message",
        "context": {"open_message_id": card.id, "open_chat_id": card.chat},
        "action": {"tag": "button", "value": value},
    }


def item(tenant: Tenant, message: Message, *, card_json: bool = False) -> Json:
    """Return a message as send, get and list return it. A recalled message has no body."""
    fields = _common(message) | {
        "msg_type": message.msg_type,
        "sender": _item_sender(tenant, message),
        "deleted": message.recalled,
        "updated": message.changed is not None,
    }
    if tenant.quirks.enriches_messages and message.changed is None:
        fields |= {"updated": True, "update_time": _milliseconds(message.created + 2)}
    if not message.recalled:
        fields["body"] = {
            "content": _FORWARDED if message.forwarded else _encode(_item_content(tenant, message, card_json))
        }
        fields["mentions"] = [_item_mention(tenant, each) for each in _listed(tenant, message.mentions)] or None
    return _present(fields)


def _item_mention(tenant: Tenant, mention: Mention) -> Json:
    app_id = _app_of(tenant, mention.id) if tenant.quirks.bots_mentioned_by_app_id else None
    who = {"id": app_id, "id_type": "app_id"} if app_id else {"id": mention.id, "id_type": "open_id"}
    return {"key": mention.key, "name": mention.name, "tenant_key": _TENANT_KEY} | who


def _app_of(tenant: Tenant, open_id: str) -> str | None:
    return tenant.app_id if open_id == tenant.bot_open_id else tenant.other_bots.get(open_id)


def _item_content(tenant: Tenant, message: Message, card_json: bool) -> Json:
    is_card = message.msg_type == "interactive"
    if (is_card and not card_json) or (message.from_bot and not is_card):
        return read_back(message.msg_type, message.content, tenant.quirks)[0]
    if message.from_bot and tenant.quirks.card_mentions_renumbered:
        return json_object(re.sub(r"<at id=ou_\w+>", "<at id=7012 mention_key=@_user_1>", _encode(message.content)))
    if message.msg_type == "text" and message.changed:
        return {"text": "".join(f"<p>{line}</p>" for line in message.content["text"].split("\n"))}
    return message.content


def _item_sender(tenant: Tenant, message: Message) -> Json:
    if message.sender_type == "user":
        sender = {"id": message.sender, "id_type": "open_id", "sender_type": "user"}
    else:
        app_id = tenant.app_id if message.from_bot else "cli_" + message.sender.removeprefix("ou_")
        sender = {"id": app_id, "id_type": "app_id", "sender_type": "app"}
    return sender | _tenant_of(tenant, message.sender)


def _tenant_of(tenant: Tenant, open_id: str) -> Json:
    """An event's header names the app's tenant. A sender, or the person who clicks, comes with their own."""
    return _present({"tenant_key": tenant.tenant_keys.get(open_id, _TENANT_KEY)})


def _common(message: Message) -> Json:
    return {
        "message_id": message.id,
        "root_id": message.root_id,
        "parent_id": message.parent_id,
        "thread_id": message.thread_id,
        "chat_id": message.chat,
        "create_time": _milliseconds(message.created),
        "update_time": _milliseconds(message.changed or message.created),
    }


def _listed(tenant: Tenant, mentions: list[Mention]) -> list[Mention]:
    return [mention for mention in mentions if mention.id != EVERYONE or tenant.quirks.everyone_listed]


def _user_ids(open_id: str) -> Json:
    return {"open_id": open_id, "union_id": "on_" + open_id.removeprefix("ou_")}


def _present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _encode(content: Json) -> str:
    return json.dumps(content, ensure_ascii=False, separators=(",", ":"))


def _milliseconds(seconds: float) -> str:
    return str(int(seconds * 1000))
