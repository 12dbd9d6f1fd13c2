"""Models write marks for their maker's own apps, which a chat would show raw. Each becomes Markdown, or goes."""

import bisect
import json
import re
from collections.abc import Iterator
from urllib.parse import quote

from core.answers import markdown

_MARK = re.compile(
    "\ue200(?P<fields>[^\ue200\ue201\n]*)\ue201"
    "|\ue200[a-z_]*(?:\ue202[a-z0-9]*)*|[\ue201-\ue206]"  # These are the remains of a mark that was cut off.
    r"|【F:(?P<file>[^【】†\n]+)†L(?P<first>[0-9]+)(?:-L(?P<last>[0-9]+))?】"
    r"|【[0-9a-z:]+†[^【】\n]*】"
    r'|:codex-file-citation\{(?P<attributes>(?:[ ,]*+\w++=(?:"[^"\n]*+"|[0-9]++))++) *\}'
    r"|<oai-mem-citation>(?s:(?!<oai-mem-citation>).)*?</oai-mem-citation>"
    r"|(?m:^</?proposed_plan>(?:\r?\n|\Z))"
)
_ATTRIBUTE = re.compile(r'\b(\w+)="?((?<=")[^"]*|[0-9]+)')


def removed(text: str) -> str:
    """Return the text without marks. Code is left as it is, and so is a text that is too long to parse."""
    if len(text) > markdown.MAX_CHARACTERS or not _MARK.search(text):
        return text
    return markdown.edited(text, _edits(text))


def _edits(text: str) -> Iterator[markdown.Edit]:
    code = markdown.code(text)
    for mark in _MARK.finditer(text):
        start, end = mark.span()
        last = bisect.bisect_right(code, start, key=lambda it: it.start) - 1
        if last >= 0 and start in code[last]:
            continue
        words = _as_markdown(mark)
        # The space before a mark goes with it, unless a word follows.
        spare = not words and text[start - 1 : start] == " " and not text[end : end + 1].isalnum()
        if words and mark["file"] and start and not text[start - 1].isspace():
            words = f" {words}"
        yield start - spare, end, words


def _as_markdown(mark: re.Match[str]) -> str:
    if mark["file"]:
        return _file_link(mark["file"], mark["first"], mark["last"])
    if mark["attributes"]:
        said = dict(_ATTRIBUTE.findall(mark["attributes"]))
        return _file_link(said.get("path", ""), said.get("line_range_start"), said.get("line_range_end"))
    match (mark["fields"] or "").split("\ue202"):
        case ["entity", entity]:
            return _name_of(entity)
        case ["url" | "link_title", str(label), *rest]:
            return f"[{label}](<{rest[0]}>)" if rest and rest[0].startswith(("http://", "https://")) else label
    return ""


def _file_link(path: str, first: str | None, last: str | None) -> str:
    lines = f"#L{first}-L{last}" if first and last and first != last else f"#L{first}" if first else ""
    return f"[]({quote(path, safe='/:', errors='replace')}{lines})"


def _name_of(entity: str) -> str:
    """An entity is a word of the sentence. It is written as its name, or as a list of its kind, its name and more."""
    try:
        match json.loads(entity):
            case [_, str(name), *_]:
                return name
    except (ValueError, RecursionError):
        pass
    return entity
