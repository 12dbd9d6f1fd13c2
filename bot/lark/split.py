"""Splitting a long answer into posts that Lark accepts, between lines, and losing none of it."""

import json
import re
from collections.abc import Iterator

# Lark takes 30 KB, counted on a request in which the text is escaped twice, and after adding markup of its own.
PART_BYTES = 20_000
_FENCE = re.compile(r"( {0,8})(`{3,20}|~{3,20})([^`\n]{0,80})\n?")


def markdown(text: str, limit: int = PART_BYTES) -> list[str]:
    """A code block that is cut is closed in one part and opened again in the next."""
    parts: list[str] = []
    part, used, fence = "", 0, None
    for line, whole in _pieces(text, limit // 2):
        if used + weight(line) > limit:
            closing = "" if not fence else ("" if part.endswith("\n") else "\n") + fence[1] + fence[2]
            parts.append(part + closing)
            part = fence[0] if fence else ""
            used = weight(part)
        part, used = part + line, used + weight(line)
        if whole and (mark := _FENCE.fullmatch(line)):
            closes = fence and mark[2].startswith(fence[2]) and not mark[3].strip()
            fence = None if closes else fence or mark
    return [part for part in (*parts, part) if part.strip()]


def plain(text: str, limit: int = PART_BYTES) -> list[str]:
    """Parts that join up to exactly the text."""
    parts, used = [""], 0
    for piece, _ in _pieces(text, limit):
        if used + weight(piece) > limit:
            parts.append("")
            used = 0
        parts[-1], used = parts[-1] + piece, used + weight(piece)
    return parts


def _pieces(text: str, limit: int) -> Iterator[tuple[str, bool]]:
    """Each line, or for one that is too heavy, its pieces; and whether it is a whole line."""
    for line in re.findall(r"[^\n]*\n|[^\n]+", text):
        if weight(line) <= limit:
            yield line, True
        else:
            step = limit // weight("\0")  # the heaviest character
            yield from ((line[start : start + step], False) for start in range(0, len(line), step))


def weight(text: str) -> int:
    """The bytes that the text takes up in a request."""
    return len(json.dumps(json.dumps(text, ensure_ascii=False)[1:-1], ensure_ascii=False).encode()) - 2
