"""This module compares a reply as it was sent with what Lark returned."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from bot.audit.document import Json
from bot.lark import verify
from bot.lark.messages import Outgoing, texts_in

Runs = list[tuple[str, bool]]
"""Runs are the pieces of a text. Each has a flag that says whether the other side lacks it."""

NOTHING = "(nothing)"

_TARGETS = ("href", "image_key", "file_key")
_LINK = re.compile(r"(?:https?://|mailto:)[^\s<>()\[\]]+")
_TOKEN = re.compile(r"[A-Za-z0-9_]+|\s+|.")


@dataclass(frozen=True)
class Difference:
    """This is something other than the text that Lark returned differently."""

    what: str
    sent: str
    returned: str


@dataclass(frozen=True)
class Comparison:
    sent: str
    returned: str | None
    """This is None if Lark returned nothing, or was not asked."""
    differences: tuple[Difference, ...] = ()

    @property
    def same(self) -> bool:
        return self.sent == self.returned

    def diff(self) -> tuple[Runs, Runs]:
        if self.returned is None or self.same:
            return [(self.sent, False)], [(self.returned or "", False)]
        ours, theirs = _TOKEN.findall(self.sent), _TOKEN.findall(self.returned)
        steps = SequenceMatcher(None, ours, theirs).get_opcodes()
        return (
            [("".join(ours[start:end]), step != "equal") for step, start, end, _, _ in steps if start < end],
            [("".join(theirs[start:end]), step != "equal") for step, _, _, start, end in steps if start < end],
        )


def of(reply: Json) -> Comparison:
    """The reply or notice must not have been erased."""
    message = Outgoing(**reply["sent"])
    sent = f"[{message.content['name']}]" if message.msg_type == "upload" else message.text
    match reply["read_back"]:
        case {"deleted": True}:
            return Comparison(sent, None)
        case {"body": {"content": str(content)}}:
            # Lark has only a key for a file, so a file that was verified is the one that was named.
            named = message.file and reply["verdict"] in ("exact", "equivalent")
            differences = _differences(reply, message, content) if reply["verdict"] == "different" else ()
            return Comparison(sent, sent if named else _text_of(content), tuple(differences))
    return Comparison(sent, None)


def _differences(reply: Json, message: Outgoing, content: str) -> Iterator[Difference]:
    """The verdict names only the first thing that was wrong, and the text may differ as well."""
    item = reply["read_back"]
    sender, mentions = item.get("sender") or {}, item.get("mentions") or []
    pairs = {
        "id": ("Message id", reply["message_id"], item.get("message_id")),
        "chat": ("Chat", reply["chat_id"], item.get("chat_id")),
        "sender": ("Sender", "this app", f"{sender.get('id')} ({sender.get('sender_type')})"),
        "parent": ("Replies to", reply["reply_to"], item.get("parent_id")),
        "type": ("Type", message.msg_type, item.get("msg_type")),
        "mentions": ("Mentions", ", ".join(sorted(message.mentions)), ", ".join(str(it.get("id")) for it in mentions)),
    }
    if reply["problem"] in pairs:
        what, sent, returned = pairs[reply["problem"]]
        yield Difference(what, sent or NOTHING, str(returned or NOTHING))
    targets = dict.fromkeys(_targets(_parsed(content)))
    if foreign := [it for it in targets if not verify.is_named(it, message.text + message.json)]:
        ours = dict.fromkeys([*_LINK.findall(message.text), *_targets(message.content)])
        yield Difference("Links and files", "\n".join(ours) or NOTHING, "\n".join(foreign))


def _targets(part: object) -> Iterator[str]:
    if isinstance(part, dict):
        for key, inner in part.items():
            yield from [inner] if key in _TARGETS and isinstance(inner, str) and inner else _targets(inner)
    elif isinstance(part, list):
        for inner in part:
            yield from _targets(inner)


def _parsed(content: str) -> object:
    try:
        return json.loads(content)
    except ValueError:
        return None


def _text_of(content: str) -> str:
    """Extract the text of what Lark returned. Content of an unfamiliar shape is shown unchanged."""
    match body := _parsed(content):
        case {"content_v2": [_, *_] as rows} | {"content": [*rows]} if isinstance(body, dict):
            lines = ["".join(texts_in(row)) for row in rows]
            return "\n".join([str(body["title"]), *lines] if body.get("title") else lines)
    return "\n".join(texts_in(body)) or content
