"""Find the links and the code in Markdown, with their positions, so that a change can leave all else as it was written.

markdown-it gives a position only to blocks. So each block's own lines are parsed again, by rules that note their place.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from markdown_it import MarkdownIt, rules_inline
from markdown_it.parser_inline import RuleFuncInlineType
from markdown_it.rules_inline import StateInline

MAX_CHARACTERS = 200_000
"""A longer text would take seconds to parse, and is too long for a chat anyway."""

Edit = tuple[int, int, str]
"""An edit replaces the text from one position up to another."""

_LINE_END = re.compile(r"\r\n?|\n")
_MAY_LINK = re.compile(r"\]\(|\]:|<[A-Za-z][\w+.-]{1,31}:")


@dataclass(frozen=True)
class Link:
    start: int
    end: int
    label: range
    """These are the positions of its label. An autolink has none."""
    target: str
    is_image: bool
    in_link: bool
    """This is true for an image that is a part of a link's label."""


@dataclass
class _Found:
    links: list[Link] = field(default_factory=list)
    code: list[range] = field(default_factory=list)
    offset: int = 0
    source: str = ""


def links(text: str) -> list[Link]:
    """Return the links and images that are outside code, in the order in which they start."""
    return sorted(_scan(text).links, key=lambda link: link.start) if _MAY_LINK.search(text) else []


def code(text: str) -> list[range]:
    """Return the positions of each code block and code span, in order."""
    return _scan(text).code


def edited(text: str, edits: Iterable[Edit]) -> str:
    """Apply the edits. One that starts inside another is dropped."""
    pieces, done = [], 0
    for start, end, replacement in sorted(edits):
        if start >= done:
            pieces += [text[done:start], replacement]
            done = end
    return "".join([*pieces, text[done:]])


def _scan(text: str) -> _Found:
    found = _Found()
    env: dict[str, Any] = {"found": found}
    for is_code, start, end in _blocks(text, env):
        if is_code:
            found.code.append(range(start, end))
        elif any(mark in text[start:end] for mark in "[<`"):
            found.offset, found.source = start, text[start:end].replace("\r", " ")
            _SPANS.inline.parse(found.source, _SPANS, env, [])
    return found


def _blocks(text: str, env: dict[str, Any]) -> Iterator[tuple[bool, int, int]]:
    """Yield the positions of each code block, paragraph, heading and table row, with the marks of its containers."""
    starts = [0, *(end.end() for end in _LINE_END.finditer(text)), len(text)]
    for before, block in itertools.pairwise([None, *_BLOCKS.parse(text, env)]):
        assert block
        is_code = block.type in ("fence", "code_block")
        is_prose = block.type == "inline" and before and before.type not in ("th_open", "td_open")
        if block.map and (is_code or is_prose or block.type == "tr_open"):
            yield is_code, starts[block.map[0]], starts[block.map[1]]


def _noting(rule: RuleFuncInlineType) -> RuleFuncInlineType:
    def noting_rule(state: StateInline, silent: bool) -> bool:
        start, count, in_link = state.pos, len(state.tokens), state.linkLevel > 0
        found: _Found = state.env["found"]
        if not rule(state, silent):
            return False
        # An image's description is parsed as a text of its own, and its positions mean nothing here.
        token = next((it for it in state.tokens[count:] if it.type != "text"), None)
        if not token or state.src is not found.source:
            return True
        at, is_image = found.offset, token.type == "image"
        if token.type == "code_inline":
            found.code.append(range(at + start, at + state.pos))
            return True
        opening = start + is_image
        closing = opening + 1 if token.markup == "autolink" else state.md.helpers.parseLinkLabel(state, opening)
        label, target = range(at + opening + 1, at + closing), str(token.attrs["src" if is_image else "href"])
        found.links.append(Link(at + start, at + state.pos, label, target, is_image, in_link))
        return True

    return noting_rule


class _Parser(MarkdownIt):
    """This takes every target as it was written, including one that a web page must not link to, such as `file:`."""

    def validateLink(self, url: str) -> bool:  # noqa: N802
        return True

    def normalizeLink(self, url: str) -> str:  # noqa: N802
        return url


_BLOCKS = _Parser("js-default", {"maxNesting": 44}).disable("inline")  # A list takes two levels for each of its own.
_SPANS = _Parser("js-default", {"maxNesting": 6})  # Each level of brackets makes the parser read the text again.
_SPANS.disable(["emphasis", "strikethrough"])
_SPANS.inline.ruler.at("backticks", _noting(rules_inline.backtick))
_SPANS.inline.ruler.at("link", _noting(rules_inline.link))
_SPANS.inline.ruler.at("image", _noting(rules_inline.image))
_SPANS.inline.ruler.at("autolink", _noting(rules_inline.autolink))
