"""Splitting a long answer into posts that Lark accepts: between blocks where it can, and losing none of it."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator

from markdown_it import MarkdownIt

# Lark takes 30 KB, counted on a request in which the text is escaped twice, and after adding markup of its own.
PART_BYTES = 20_000
_BLOCKS = MarkdownIt("js-default").disable("inline")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_FENCE = re.compile(r"( {0,8})(`{3,20}|~{3,20})([^`\r\n]{0,80})\r?\n?")


def markdown(text: str, limit: int = PART_BYTES) -> list[str]:
    """A code block that must be cut is closed and opened again, and a table gets its head again."""
    parts = [text] if weight(text) <= limit else _pack(_blocks(text, limit), limit)
    return [part for part in parts if part.strip()]


def plain(text: str, limit: int = PART_BYTES) -> list[str]:
    """Parts that join up to exactly the text."""
    return _pack((piece for piece, _ in _pieces(text, limit)), limit)


def weight(text: str) -> int:
    """The bytes that the text takes up in a request."""
    return len(json.dumps(json.dumps(text, ensure_ascii=False)[1:-1], ensure_ascii=False).encode()) - 2


def _pack(pieces: Iterable[str], limit: int) -> list[str]:
    parts, used = [""], 0
    for piece in pieces:
        if used + weight(piece) > limit:
            parts.append("")
            used = 0
        parts[-1], used = parts[-1] + piece, used + weight(piece)
    return parts


def _blocks(text: str, limit: int) -> Iterator[str]:
    """Each top-level block whole, or in pieces if it is too heavy. No two pieces of one block fit in a part."""
    lines = _LINE.findall(text)
    kinds = {0: ""} | {token.map[0]: token.type for token in _BLOCKS.parse(text) if token.level == 0 and token.map}
    for start, end in itertools.pairwise([*kinds, len(lines)]):
        block, head = "".join(lines[start:end]), "".join(lines[start : start + 2])
        if weight(block) <= limit:
            yield block
        elif kinds[start] == "table_open" and weight(head) < limit // 4:
            yield from (head + rows for rows in plain(block.removeprefix(head), limit - weight(head)))
        else:
            yield from _by_lines(block, limit)


def _by_lines(block: str, limit: int) -> Iterator[str]:
    part, used, fence = "", 0, None
    for line, whole in _pieces(block, limit // 2):
        if used + weight(line) > limit:
            yield part + ("" if not fence else ("" if part.endswith("\n") else "\n") + fence[1] + fence[2])
            part = fence[0] if fence else ""
            used = weight(part)
        part, used = part + line, used + weight(line)
        if whole and (mark := _FENCE.fullmatch(line)):
            closes = fence and mark[2].startswith(fence[2]) and not mark[3].strip()
            fence = None if closes else fence or mark
    yield part


def _pieces(text: str, limit: int) -> Iterator[tuple[str, bool]]:
    """Each line, or for one that is too heavy, its pieces; and whether it is a whole line."""
    for line in _LINE.findall(text):
        if weight(line) <= limit:
            yield line, True
        else:
            step = limit // weight("\0")  # the heaviest character
            yield from ((line[start : start + step], False) for start in range(0, len(line), step))
