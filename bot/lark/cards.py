"""This module reads the words and links of a card that someone else has sent.

Lark gives a card either as it was written, in version 1.0 or 2.0, or as a summary with rows like a post's. One walk
reads all three. A field that is not known to be layout is passed on under its name, so a new one is never lost.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from bot.lark import content
from bot.lark.events import Mention

MAX_CARD_CHARACTERS = 200_000

_WORDS = {"text", "content", "title", "subtitle", "alt", "label", "placeholder", "options", "user_id", "user_name"}
_LAYOUT = re.compile(
    r"(.*_)?(tag|schema|config|template|type|mode|size|width|height|align|color|padding|margin|spacing|direction"
    r"|style|radius|position|layout|ratio|icon|img_key|image_key)|name|value|confirm|fallback|element_id"
)
_KNOWN_TAGS = re.compile(
    r"text|a|at|hr|br|plain_text|lark_md|markdown|md|code_block|emotion|div|note|text_tag|action|button|overflow|form"
    r"|column(_set)?|collapsible_panel|interactive_container|table|chart|person(_list)?|avatar|input|checker"
    r"|(multi_)?select_(static|person|img)|date_picker|picker_(date|time|datetime)|img(_combination)?"
)
_UPGRADE = re.compile(r"请升级至最新版本客户端.{0,10}|(please )?(upgrade|update) .{0,40}(client|app).{0,40}", re.I)


@dataclass
class Card:
    text: str = ""
    whole: bool = True
    """This is False for a summary, which lacks at least the links of buttons."""
    has_images: bool = False
    unknown: list[str] = field(default_factory=list)
    """These are the tags of the elements that may hold more than their text."""


def read(encoded: str, mentions: Sequence[Mention]) -> Card | None:
    """Return None if the content is no card, or only refers to a template or to a card that is stored elsewhere."""
    try:
        raw = from_json(encoded) if len(encoded) <= MAX_CARD_CHARACTERS else None
        if isinstance(raw, dict) and isinstance(raw.get("user_dsl"), str):  # Some summaries carry their original.
            raw = from_json(raw["user_dsl"])
    except ValueError:
        return None
    if not isinstance(raw, dict) or raw.get("type") in ("template", "card"):
        return None
    card = Card(whole=not _is_summary(raw))
    if not card.whole and isinstance(rows := raw.get("elements"), list):
        raw["elements"] = [row for row in rows if not _UPGRADE.fullmatch("".join(_lines(row, Card())).strip())]
    head_first = dict(sorted(raw.items(), key=lambda entry: not entry[0].endswith(("header", "title"))))
    card.text = content.with_names("\n".join(_lines(head_first, card)), mentions)
    return card


def _is_summary(card: dict[str, Any]) -> bool:
    """Only a summary has a bare title, rows, or the nodes of a post."""
    rows = card["elements"] if isinstance(card.get("elements"), list) else []
    return "title" in card or any(not isinstance(row, dict) or row.get("tag") == "text" for row in rows)


def _lines(part: object, card: Card, name: str = "text") -> Iterator[str]:
    """`name` is the field that holds the part."""
    match part:
        case str() if part.strip():
            yield part if name in _WORDS or name.endswith(("href", "url")) else f"{name}: {part}"
        case list():
            for each in part:
                if not isinstance(each, list):
                    yield from _lines(each, card, name)
                elif row := " ".join(piece.strip(" ") for piece in _lines(each, card, name)):
                    yield row
        case dict():
            yield from _element(part, card)


def _element(element: dict[str, Any], card: Card) -> Iterator[str]:
    tag = element.get("tag")
    known = not isinstance(tag, str) or _KNOWN_TAGS.fullmatch(tag)
    if not known and (shown := str(tag)[:40]) not in card.unknown and len(card.unknown) < content.MAX_UNKNOWN:
        card.unknown.append(shown)
    card.has_images |= bool(element.get("img_key") or element.get("image_key"))
    if tag == "checker":
        yield "[x]" if element.get("checked") else "[ ]"
    words: list[str] = []
    for name, value in element.items():
        if name == "chart_spec" or (tag == "table" and name in ("columns", "rows")):
            words.append(f"{name}: {json.dumps(value, ensure_ascii=False)}")
        elif not known and name != "tag" and isinstance(value, int | float):
            words.append(f"{name}: {value}")
        elif name in _WORDS or (name != "tag" if not known else not _LAYOUT.fullmatch(name)):
            words += _lines(value, card, name)
    yield from _as_link(words) if tag in ("a", "button") else words


def _as_link(words: list[str]) -> list[str]:
    """A button may give one address several times, once for each kind of client."""
    links = list(dict.fromkeys(word for word in words if re.fullmatch(r"[a-z]+://\S+", word)))
    label = [word for word in words if word not in links]
    return [f"[{label[0]}]({links[0]})"] if len(label) == len(links) == 1 else label + links
