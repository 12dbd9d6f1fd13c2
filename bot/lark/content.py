"""Reading what a person wrote, from an event or from the API. The two need not agree byte for byte."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from bot.lark.events import Mention
from storage.values import Ask

_MENTION_KEY = re.compile(r"@_user_[0-9]+")
_EDITED = re.compile(r"<p>(.*)</p>", re.DOTALL)
_SELF_LINK = re.compile(r"\[([^][\s]{1,2000})\]\((?:https?://|mailto:)?\1/?\)")


class Node(BaseModel):
    tag: str
    text: str = ""
    href: str = ""
    user_id: str = ""
    language: str = ""
    emoji_type: str = ""
    image_key: str = ""
    file_key: str = ""


class Post(BaseModel):
    title: str | None = None
    content: list[list[Node]]
    content_v2: list[list[Node]] | None = None


class _Text(BaseModel):
    text: str


@dataclass(frozen=True)
class Written:
    ask: Ask
    left_out: tuple[str, ...]
    """The tags of the nodes that cannot be passed on to the agent."""


def read(message_type: str, content: str, mentions: Sequence[Mention], bot_id: str = "") -> Written | None:
    """None for anything but a well-formed text or post. The mention of `bot_id` is left out of the text."""
    try:
        if message_type == "text":
            text = _Text.model_validate_json(content).text
            plain = "\n".join(edited[1].split("</p><p>")) if (edited := _EDITED.fullmatch(text)) else text
            return Written(_ask(text, plain, mentions, bot_id), ())
        if message_type == "post":
            post = Post.model_validate_json(content)
            keys = [node.image_key + node.file_key for row in post.content for node in row]
            lines = [*filter(None, [post.title]), *("".join(map(_markdown, row)) for row in post.content)]
            tags = (node.tag for row in post.content for node in row if node.tag not in _AS_MARKDOWN)
            text = "\n".join(lines)
            return Written(_ask(text, text + "".join(keys), mentions, bot_id), tuple(dict.fromkeys(tags)))
    except ValidationError:
        pass
    return None


_AS_MARKDOWN: dict[str, Callable[[Node], str]] = {
    "text": lambda node: node.text,
    "md": lambda node: node.text,
    "a": lambda node: f"[{node.text}]({node.href})",
    "at": lambda node: node.user_id,
    "code_block": lambda node: f"```{node.language.lower()}\n{node.text.removesuffix(chr(10))}\n```",
    "emotion": lambda node: f"[{node.emoji_type}]",
    "hr": lambda _: "---",
}


def _markdown(node: Node) -> str:
    return _AS_MARKDOWN[node.tag](node) if node.tag in _AS_MARKDOWN else f"[{node.tag}: attached, but not passed on]"


def _ask(text: str, plain: str, mentions: Sequence[Mention], bot_id: str) -> Ask:
    names = {mention.key: "" if mention.open_id == bot_id else f"@{mention.name}" for mention in mentions}
    ids = {mention.key: f"@{mention.open_id}" for mention in mentions}
    # Lark turns a bare address into a link to itself, sometimes only after the event was sent.
    return Ask(text=_tidy(text, names), canonical=_tidy(_SELF_LINK.sub(r"\1", plain), ids))


def _tidy(text: str, mentions: dict[str, str]) -> str:
    return _MENTION_KEY.sub(lambda key: mentions.get(key[0], key[0]), text).strip()
