"""This module reads what a person wrote, from an event or from the API. The two may differ in their bytes.

A request's canonical form is stored, and compared with a later reading. So the form of a message must never change
from one release to the next.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import ConfigDict, Field, ValidationError, model_validator

from bot.lark.events import Lenient, Mention
from storage.values import Attachment, RequestContent

# Lark itself allows 150 KB of text, and 30 KB of rich text, which it may return in two forms.
MAX_TEXT_CHARACTERS = 200_000
MAX_NODES = 5000
MAX_NAME_CHARACTERS = 128
MAX_UNKNOWN = 30

_JOINERS = "\u200c\u200d"  # Some scripts and many emoji need these.
_MENTION_KEY = re.compile(r"@_user_[0-9]+")
_EDITED = re.compile(r"<p>(.*)</p>", re.DOTALL)
_SELF_LINK = re.compile(r"\[([^][\s]{1,2000})\]\((?:https?://|mailto:)?\1/?\)")
_LOCALE = re.compile(r"[a-z]{2}_[a-z]{2}")


class _Part(Lenient):
    """A part of a message keeps the fields that it does not know, so that they can be named."""

    model_config = ConfigDict(extra="allow")

    @property
    def unknown(self) -> list[str]:
        return [name for name, value in (self.model_extra or {}).items() if _has_words(value)]


class Node(_Part):
    tag: str = "unknown"
    text: str = ""
    href: str = ""
    user_id: str = ""
    user_name: Any = None
    style: Any = None
    language: str = ""
    emoji_type: str = ""
    image_key: str = ""
    file_key: str = ""
    file_name: str = ""


class _Resource(_Part):
    image_key: str = ""
    file_key: str = ""
    file_name: str = ""
    is_folder: bool = False
    duration: Any = None
    speech_to_text: str = Field(default="", max_length=MAX_TEXT_CHARACTERS)


Row = Annotated[list[Node], Field(fail_fast=True)]
Rows = Annotated[list[Row], Field(fail_fast=True, max_length=MAX_NODES)]


class Post(_Part):
    title: str | None = None
    content: Rows
    content_v2: Rows | None = None
    files: list[_Resource] = Field(default=[], fail_fast=True, max_length=MAX_NODES)

    @model_validator(mode="before")
    @classmethod
    def _regular(cls, post: Any) -> Any:
        """A post may come under its locale, with one row that is not in a list, or with no rows beside its files."""
        if not isinstance(post, dict):
            return post
        if "content" not in post and (locale := next(filter(_LOCALE.fullmatch, post), None)):
            inner, others = post[locale], {name: value for name, value in post.items() if name != locale}
            post = others | inner if isinstance(inner, dict) else post
        rows = {name: _as_rows(post.get(name)) for name in ("content", "content_v2")}
        if not rows["content"] and any(post.get(name) for name in ("title", "content_v2", "files")):
            rows["content"] = rows["content_v2"] or []
        return post | rows


class _Text(_Part):
    text: str = Field(max_length=MAX_TEXT_CHARACTERS)


def read(message_type: str, content: str, mentions: Sequence[Mention], bot_id: str = "") -> RequestContent | None:
    """Parse a message, or return None if no part can be passed on. The mention of `bot_id` is left out of the text."""
    try:
        match message_type:
            case "text":
                sent = _Text.model_validate_json(content)
                parsed = _request_content(sent.text, without_paragraphs(sent.text), mentions, bot_id)
                return _with(parsed, _unknown(sent.unknown))
            case "post" if content.count('"tag"') <= MAX_NODES:
                return _post(Post.model_validate_json(content), mentions, bot_id)
            case "image" | "file" | "audio" | "media":
                return _resource(message_type, _Resource.model_validate_json(content))
            case "merge_forward":
                return RequestContent("[forwarded messages]", message_type, (Attachment("bundle"),), wordless=True)
            case "interactive":  # Its words are not the sender's own, and its bot may change them at any time.
                return RequestContent("[card]", message_type, (Attachment("card"),), wordless=True)
    except ValidationError:
        pass
    return None


def listed_files(message_type: str, content: str) -> list[str]:
    """Return the keys of the files that stand beside a post's text. They are not part of its canonical form."""
    try:
        return [file.file_key for file in Post.model_validate_json(content).files] if message_type == "post" else []
    except ValidationError:
        return []


def without_paragraphs(text: str) -> str:
    """Lark returns each line of a text that was edited as an HTML paragraph."""
    return "\n".join(edited[1].split("</p><p>")) if (edited := _EDITED.fullmatch(text)) else text


def with_names(text: str, mentions: Sequence[Mention], bot_id: str = "") -> str:
    """A name becomes part of someone else's request. Its `$` is made full-width, since `$name` would load a skill."""
    names = {it.key: _at(it.name or it.open_id).replace("$", "＄") for it in mentions}
    return _tidy(text, names | {it.key: "" for it in mentions if bot_id and it.open_id == bot_id})


def _resource(message_type: str, sent: _Resource) -> RequestContent | None:
    kind, key = ("image", sent.image_key) if message_type == "image" else ("file", sent.file_key)
    if message_type == "audio" and (words := sent.speech_to_text.strip()):
        return _with(RequestContent(words, key or words), _unknown(sent.unknown))
    file = (
        Attachment("voice", key) if message_type == "audio" else Attachment(kind, key, sent.file_name or message_type)
    )
    return (
        _with(RequestContent("", key, wordless=file.kind != "voice"), [file, *_unknown(sent.unknown)]) if key else None
    )


def _post(post: Post, mentions: Sequence[Mention], bot_id: str) -> RequestContent | None:
    nodes = [node for row in post.content for node in row]
    placed = [
        Attachment(_KINDS.get(node.tag, node.tag[:40]), node.file_key or node.image_key, node.file_name)
        for node in nodes
        if node.tag not in _AS_MARKDOWN
    ]
    text = "\n".join([*filter(None, [post.title]), *("".join(map(_markdown, row)) for row in post.content)])
    if len(text) > MAX_TEXT_CHARACTERS:
        return None
    parsed = _request_content(text, text + "".join(each.key for each in placed), mentions, bot_id)
    words = "".join([post.title or "", *(_markdown(node) for node in nodes if node.tag in _AS_MARKDOWN)])
    parsed = replace(parsed, wordless=bool(placed or post.files) and not with_names(words, mentions, bot_id))
    return _with(parsed, [*placed, *map(_listed, post.files), *_unknown([*post.unknown, *_unknown_fields(nodes)])])


def _listed(file: _Resource) -> Attachment:
    kind = "folder" if file.is_folder else "image" if file.image_key and not file.file_key else "file"
    return Attachment(kind, file.file_key or file.image_key, file.file_name)


def _unknown_fields(nodes: list[Node]) -> Iterator[str]:
    """An unknown node is named as a whole, so its fields are not."""
    for node in nodes:
        if node.tag in _AS_MARKDOWN or node.tag in _KINDS:
            yield from (f"{node.tag}.{name}" for name in node.unknown)


def _unknown(names: list[str]) -> list[Attachment]:
    return [Attachment("field", name=name) for name in dict.fromkeys(name[:40] for name in names)][:MAX_UNKNOWN]


def _with(parsed: RequestContent, attachments: list[Attachment]) -> RequestContent:
    """A message without words gets the name of what it holds, because an empty one would only ask for help."""
    stand_in = "".join(f"[{each.name or each.kind}]" for each in attachments[:1])
    return replace(parsed, text=parsed.text or stand_in, attachments=tuple(attachments))


def _has_words(value: object) -> bool:
    """Numbers and flags are taken to describe the content, and not to be content."""
    if isinstance(value, dict | list):
        return any(map(_has_words, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(value.strip())


def _as_rows(rows: Any) -> Any:
    if not isinstance(rows, list):
        return rows
    if rows and not any(isinstance(row, list) for row in rows):
        rows = [rows]
    return [[node for node in row if node is not None] if isinstance(row, list) else [row] * bool(row) for row in rows]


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
    ids = {mention.key: _at(mention.open_id) for mention in mentions}
    # Lark turns a bare address into a link to itself, sometimes only after the event was sent.
    return RequestContent(text=with_names(text, mentions, bot_id), canonical=_tidy(_SELF_LINK.sub(r"\1", plain), ids))


def plain_name(name: str) -> str:
    """Return a person's name as one short line, without characters that are invisible or that reorder text."""
    line = " ".join(name[:MAX_NAME_CHARACTERS].split())
    return "".join(char for char in line if char.isprintable() or char in _JOINERS).strip(f" {_JOINERS}")


def _at(name: str) -> str:
    return f"@{plain_name(name)}"


def _tidy(text: str, mentions: dict[str, str]) -> str:
    return _MENTION_KEY.sub(lambda key: mentions.get(key[0], key[0]), text).strip()
