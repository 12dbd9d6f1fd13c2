"""Lark shows only links to the web, and refuses an image that was not uploaded. This module rewrites all others."""

import re
from collections.abc import Collection

from bot.render.escape import printable
from bot.render.phrases import clip
from bot.words import Words
from core.answers import markdown, places
from core.answers.markdown import Edit, Link

MAX_TARGET_CHARACTERS = 500
_WEB = ("http://", "https://")
_LINES_IN_LABEL = re.compile(r"(?::|#L)[0-9][0-9:CL–-]{0,40}\Z")


def readable(text: str, folder: str, unsent_images: Collection[str], say: Words) -> str:
    """A local link becomes a path, relative to `folder`, and a line. An image on the web becomes a link."""
    unsent = dict.fromkeys(unsent_images, say("image_not_sent"))
    return markdown.edited(text, [it for link in markdown.links(text) for it in _edits(text, link, folder, unsent)])


def _edits(text: str, link: Link, folder: str, remarks: dict[str, str]) -> list[Edit]:
    label = text[link.label.start : link.label.stop].strip("`* ").replace("\\", "")
    if link.target.lower().startswith(_WEB):
        return _web_image(text, link, label) if link.is_image else []
    if place := places.of(link.target):
        (shown, says_more), remark = _local(place, folder, label), remarks.get(place.path, "")
    elif not link.target or link.target.startswith(("#", "data:")):
        return _around_label(link, "", "")
    else:
        shown, remark = link.target.removeprefix("mailto:"), ""
        says_more = label not in ("", shown)
    if says_more:
        return _around_label(link, "", f" ({_code(shown)}){remark}")
    before = " " if text[link.start - 1 : link.start] == "`" else ""  # Backticks that touch are read as one run.
    after = " " if text.startswith(("`", "[", "!["), link.end) else ""
    return [(link.start, link.end, f"{before}{_code(shown)}{remark}{after}")]


def _local(place: places.Place, folder: str, label: str) -> tuple[str, bool]:
    """Return the path and line to show, and whether the label says more than they do."""
    path, lines = place.within(folder), found[0] if (found := _LINES_IN_LABEL.search(label)) else ""
    name = label.removesuffix(lines).removeprefix("./").strip("/")
    if name and not f"/{place.path}".rstrip("/").endswith(f"/{name}"):
        return path + place.lines, True
    # The model is told to put no range of lines in a target, so the label may have more of them.
    return path + (lines if lines.startswith(place.lines) else place.lines), False


def _web_image(text: str, image: Link, label: str) -> list[Edit]:
    address = "" if label else clip(image.target, MAX_TARGET_CHARACTERS)
    if image.in_link:
        return _around_label(image, address, "")
    apart = " " if text[image.start - 1 : image.start] == "!" else ""  # Or that mark would make it an image again.
    return [(image.start, image.label.start, f"{apart}[{address}")]


def _around_label(link: Link, before: str, after: str) -> list[Edit]:
    """The label stays where it is, since it may hold an image that has its own edits."""
    return [(link.start, link.label.start, before), (link.label.stop, link.end, after)]


def _code(text: str) -> str:
    text = printable(clip(text, MAX_TARGET_CHARACTERS)).replace("\n", "\\n")
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"
