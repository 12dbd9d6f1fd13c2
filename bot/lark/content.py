"""This module reads what a person wrote, from an event or from the API. The two may differ in their bytes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from bot.lark.events import Mention
from storage.values import Attachment, RequestContent

# Lark itself allows 150 KB of text, and 30 KB of rich text, which it may return in two forms.
MAX_TEXT_CHARACTERS = 200_000
MAX_NODES = 5000
MAX_NAME_CHARACTERS = 128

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


Row = Annotated[list[Node], Field(fail_fast=True)]
Rows = Annotated[list[Row], Field(fail_fast=True, max_length=MAX_NODES)]


class Post(BaseModel):
    title: str | None = None
    content: Rows
    content_v2: Rows | None = None


class _Text(BaseModel):
    text: str = Field(max_length=MAX_TEXT_CHARACTERS)


class _Resource(BaseModel):
    image_key: str = ""
    file_key: str = ""
    file_name: str = ""


def read(message_type: str, content: str, mentions: Sequence[Mention], bot_id: str = "") -> RequestContent | None:
    """Parse a message, or return None if no part can be passed on. The mention of `bot_id` is left out of the text."""
    try:
        match message_type:
            case "text":
                text = _Text.model_validate_json(content).text
                plain = "\n".join(edited[1].split("</p><p>")) if (edited := _EDITED.fullmatch(text)) else text
                return _request_content(text, plain, mentions, bot_id)
            case "post" if content.count('"tag"') <= MAX_NODES:
                return _post(Post.model_validate_json(content), mentions, bot_id)
            case "image" | "file" | "audio" | "media":
                sent = _Resource.model_validate_json(content)
                kind, key = ("image", sent.image_key) if message_type == "image" else ("file", sent.file_key)
                name = sent.file_name or message_type
                return RequestContent(f"[{name}]", key, (Attachment(kind, key, name),)) if key else None
            case "merge_forward":
                return RequestContent("[forwarded messages]", message_type, (Attachment("bundle"),))
    except ValidationError:
        pass
    return None


def _post(post: Post, mentions: Sequence[Mention], bot_id: str) -> RequestContent | None:
    others = [node for row in post.content for node in row if node.tag not in _AS_MARKDOWN]
    attachments = tuple(
        Attachment(_KINDS.get(node.tag, node.tag[:40]), node.file_key or node.image_key) for node in others
    )
    text = "\n".join([*filter(None, [post.title]), *("".join(map(_markdown, row)) for row in post.content)])
    if len(text) > MAX_TEXT_CHARACTERS:
        return None
    parsed = _request_content(text, text + "".join(each.key for each in attachments), mentions, bot_id)
    return replace(parsed, attachments=attachments)


_KINDS = {"img": "image", "media": "file"}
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
    return _AS_MARKDOWN[node.tag](node) if node.tag in _AS_MARKDOWN else f"[{_KINDS.get(node.tag, node.tag)}]"


def _request_content(text: str, plain: str, mentions: Sequence[Mention], bot_id: str) -> RequestContent:
    names = {mention.key: "" if mention.open_id == bot_id else _at(mention.name) for mention in mentions}
    ids = {mention.key: _at(mention.open_id) for mention in mentions}
    # Lark turns a bare address into a link to itself, sometimes only after the event was sent.
    return RequestContent(text=_tidy(text, names), canonical=_tidy(_SELF_LINK.sub(r"\1", plain), ids))


def _at(name: str) -> str:
    return f"@{name[:MAX_NAME_CHARACTERS]}"


def _tidy(text: str, mentions: dict[str, str]) -> str:
    return _MENTION_KEY.sub(lambda key: mentions.get(key[0], key[0]), text).strip()
