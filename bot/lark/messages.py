"""This module builds the bot's messages. All text passes through here, and none of it can mention anyone."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bot.lark import split

_MENTION_TAG = re.compile(r"<(?=/?at\b)", re.IGNORECASE)
_CALL = re.compile(r"<at id=([\w-]+)></at>")
_FENCED = re.compile(r"```\n(.*)\n```", re.DOTALL)
_MAY_BE_MARKUP_IN_CODE = re.compile(r"```|&#?\w+;")


@dataclass(frozen=True)
class Outgoing:
    msg_type: str
    content: dict[str, Any]
    file: dict[str, str] | None = None
    """This holds the name and the digest of the file that was uploaded for the message."""

    @property
    def json(self) -> str:
        return json.dumps(self.content, ensure_ascii=False)

    @property
    def text(self) -> str:
        return f"[{self.file['file_name']}]" if self.file else "\n".join(texts_in(self.content))

    @property
    def mentions(self) -> set[str]:
        return set(_CALL.findall(self.text))


@dataclass(frozen=True)
class Button:
    label: str
    value: dict[str, object]
    style: str = "default"


@dataclass(frozen=True)
class Code:
    """This paragraph of a card is set as code."""

    text: str


Paragraph = str | Code


def code_in(element: dict[str, Any]) -> str | None:
    """Return the text of a card's element if that is a block of code."""
    found = _FENCED.fullmatch(element["content"]) if element["tag"] == "markdown" else None
    return found[1] if found else None


def texts_in(part: object) -> Iterator[str]:
    """Yield the texts in a post or a card, without its layout."""
    if isinstance(part, dict):
        for key, inner in part.items():
            yield from [inner] if key in ("text", "content") and isinstance(inner, str) else texts_in(inner)
    elif isinstance(part, list):
        for inner in part:
            yield from texts_in(inner)


def answer(markdown: str) -> list[Outgoing]:
    """Turn the agent's Markdown into as many posts as it needs."""
    return [_post([[{"tag": "md", "text": part}]]) for part in split.markdown(_inert(markdown))]


def partly_plain(message: Outgoing) -> Outgoing | None:
    """Turn the delicate blocks of a Markdown post into plain text. Return None unless it also has other blocks."""
    if message != _post([[{"tag": "md", "text": message.text}]]):
        return None
    runs = itertools.groupby(split.blocks(message.text), split.is_delicate)
    rows = [[{"tag": "text" if delicate else "md", "text": "".join(run).removesuffix("\n")}] for delicate, run in runs]
    return _post(rows) if len(rows := [row for row in rows if row[0]["text"].strip()]) > 1 else None


def note(text: str, code: str = "") -> Outgoing:
    """Build a post of plain text, in which nothing is markup. `code` adds a block below it that can be copied."""
    rows = [[{"tag": "text", "text": line}] for line in _inert(text).split("\n") if text]
    return _post(rows + ([[{"tag": "code_block", "language": "PLAIN_TEXT", "text": _inert(code)}]] if code else []))


def plain(lead: str, text: str) -> Outgoing:
    """Build a plain post like `note`, but without a row for each line, so that many lines do not add to its size."""
    return _post([[{"tag": "text", "text": _inert(part)}] for part in (lead, text)])


def file(source: dict[str, str]) -> Outgoing:
    """Build an upload from a name and either a text or the path of a copy. It becomes a message once uploaded."""
    return Outgoing("upload", source)


def reaction(emoji: str) -> Outgoing:
    return Outgoing("reaction", {"emoji": emoji})


def card(
    title: str,
    colour: str,
    paragraphs: Sequence[Paragraph],
    buttons: Sequence[Button] = (),
    calling: str | None = None,
    showing: str | None = None,
) -> Outgoing:
    """Build a card, which can be updated in place. It mentions the person `calling`, and only names `showing`."""
    elements: list[dict[str, Any]] = [{"tag": "markdown", "content": f"<at id={calling}></at>"}] if calling else []
    elements += [_paragraph(paragraph) for paragraph in paragraphs]
    elements += [{"tag": "person", "user_id": showing, "show_name": True, "size": "small"}] if showing else []
    elements += [
        {
            "tag": "button",
            "text": _plain(button.label),
            "type": button.style,
            "width": "fill",
            "behaviors": [{"type": "callback", "value": button.value}],
        }
        for button in buttons
    ]
    return Outgoing(
        "interactive",
        {
            "schema": "2.0",
            "config": {"update_multi": True},
            "header": {"title": _plain(title), "template": colour},
            "body": {"elements": elements},
        },
    )


def _post(rows: list[list[dict[str, str]]]) -> Outgoing:
    # The locale is only the key under which Lark wants the rows. Every client shows them.
    return Outgoing("post", {"zh_cn": {"content": rows}})


def _paragraph(paragraph: Paragraph) -> dict[str, Any]:
    """A card shows code only in Markdown. Code that could end its block, or that has an HTML escape, stays plain."""
    if isinstance(paragraph, Code) and not _MAY_BE_MARKUP_IN_CODE.search(paragraph.text):
        return {"tag": "markdown", "content": f"```\n{_inert(paragraph.text)}\n```"}
    return {"tag": "div", "text": _plain(paragraph.text if isinstance(paragraph, Code) else paragraph)}


def _plain(text: str) -> dict[str, str]:
    return {"tag": "plain_text", "content": _inert(text)}


def _inert(text: str) -> str:
    """Disable mention tags with a full-width bracket. Lark has no escape for them, and may read one even in code."""
    return _MENTION_TAG.sub("＜", text)
