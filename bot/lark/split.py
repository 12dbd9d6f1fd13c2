"""This module splits a long answer into posts that Lark accepts. It cuts between blocks if it can, and loses nothing.

Blocks are found in one pass over the lines. A Markdown parser takes seconds for a large table or a deep quote.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from json.encoder import encode_basestring

# Lark accepts 30 KB. It counts a request in which the text is escaped twice, after adding its own markup.
PART_BYTES = 20_000
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_FENCE = re.compile(r"( {0,8})(`{3,20}|~{3,20})([^`\r\n]{0,80})\r?\n?")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[ \t|:-]+\r?\n?")
_DELICATE = re.compile(r"!\[|\]\(|\]:|<[A-Za-z/]|://")
_MARK = r"(?:>|[-+*] |[0-9]{1,9}[.)] )"
_LEVEL = rf"(?: {{4}}|\t| {{0,3}}{_MARK})"

Fence = re.Match[str] | None
"""A fence is the first line of the code block that is currently open."""


def markdown(text: str, limit: int = PART_BYTES) -> list[str]:
    """Split Markdown. A code block that must be cut is closed and reopened, and a table's header is repeated."""
    parts = [text] if fits(text, limit) else _pack(_blocks(text, limit), limit)
    return [part for part in parts if part.strip()]


def plain(text: str, limit: int = PART_BYTES) -> list[str]:
    """Split text into parts that join up to exactly that text."""
    return _pack((piece for piece, _ in _pieces(text, limit)), limit)


def blocks(text: str) -> list[str]:
    """Split Markdown into its top-level blocks, which join up to exactly that text."""
    lines = _LINE.findall(text)
    return ["".join(lines[start:end]) for start, end in itertools.pairwise([0, *_block_starts(lines), len(lines)])]


def is_delicate(block: str) -> bool:
    """Return whether a block has something that Lark may refuse: a link, an image, a tag or a table, outside code."""
    lines = (line for line, fence in _fenced(_LINE.findall(block)) if not fence)
    return any(_DELICATE.search(line) or _TABLE_RULE.fullmatch(line) for line in lines)


def weight(text: str) -> int:
    """Return the number of bytes that the text takes up in a request."""
    return len(encode_basestring(encode_basestring(text)[1:-1]).encode(errors="surrogatepass")) - 2


def fits(text: str, limit: int) -> bool:
    return len(text) <= limit and weight(text) <= limit


def nested_over(text: str, levels: int) -> bool:
    """Return whether any text outside a code block is nested in more than `levels` quotes and lists."""
    deep = re.compile(rf"{_LEVEL}{{{levels}}}[ \t]*{_MARK}.*\w")  # Indentation alone opens no level.
    return any(not fence and deep.match(line) for line, fence in _fenced(_LINE.findall(text)))


def _pack(pieces: Iterable[str], limit: int) -> list[str]:
    parts, used = [""], 0
    for piece in pieces:
        if used + weight(piece) > limit:
            parts.append("")
            used = 0
        parts[-1], used = parts[-1] + piece, used + weight(piece)
    return parts


def _blocks(text: str, limit: int) -> Iterator[str]:
    """Yield each top-level block, in pieces if it is too large. No two pieces of one block fit in one part."""
    lines = _LINE.findall(text)
    for start, end in itertools.pairwise([0, *_block_starts(lines), len(lines)]):
        block, head = "".join(lines[start:end]), "".join(lines[start : min(start + 2, end)])
        if fits(block, limit):
            yield block
        elif _starts_table(lines, start) and fits(head, limit // 4):
            yield from (head + rows for rows in plain(block.removeprefix(head), limit - weight(head)))
        else:
            yield from _by_lines(block, limit)


def _block_starts(lines: list[str]) -> Iterator[int]:
    """Yield the number of each line that starts a block. An indented line belongs to the block above it."""
    after_break = False
    for number, (line, fence) in enumerate(_fenced(lines)):
        outermost = number and not fence and not line[0].isspace()
        if outermost and (after_break or line[0] == "#" or _FENCE.fullmatch(line) or _starts_table(lines, number)):
            yield number
        after_break = bool(fence) or line.isspace()


def _starts_table(lines: list[str], at: int) -> bool:
    return "|" in lines[at] and at + 1 < len(lines) and bool(_TABLE_RULE.fullmatch(lines[at + 1]))


def _fenced(lines: list[str]) -> Iterator[tuple[str, Fence]]:
    """Yield each line, with the fence that is open before it."""
    fence = None
    for line in lines:
        yield line, fence
        fence = _fence_after(line, fence)


def _fence_after(line: str, fence: Fence) -> Fence:
    if not (mark := _FENCE.fullmatch(line)):
        return fence
    closes = fence and mark[2].startswith(fence[2]) and not mark[3].strip()
    return None if closes else fence or mark


def _by_lines(block: str, limit: int) -> Iterator[str]:
    part, used, fence = "", 0, None
    for line, whole in _pieces(block, limit // 2):
        if used + weight(line) > limit:
            yield part + ("" if not fence else ("" if part.endswith("\n") else "\n") + fence[1] + fence[2])
            part = fence[0] if fence else ""
            used = weight(part)
        part, used = part + line, used + weight(line)
        fence = _fence_after(line, fence) if whole else fence
    yield part


def _pieces(text: str, limit: int) -> Iterator[tuple[str, bool]]:
    """Yield each line, in pieces if it is too large, with a flag that says whether the line is whole."""
    for line in _LINE.findall(text):
        if weight(line) <= limit:
            yield line, True
        else:
            step = limit // weight("\0")  # NUL is the character that takes the most bytes.
            yield from ((line[start : start + step], False) for start in range(0, len(line), step))
