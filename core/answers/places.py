"""Read a link's target as a place in a local file."""

import posixpath
import re
from dataclasses import dataclass
from urllib.parse import unquote

_FILE_URI = re.compile(r"file:(?://(?:localhost)?)?|sandbox:|(?:vscode|vscode-insiders|cursor|windsurf)://file", re.I)
_ELSEWHERE = re.compile(r"#|//|[A-Za-z][A-Za-z0-9+.-]*://|(?:data|mailto|tel|sms):", re.I)
_LINES = re.compile(r"(?::|#L)([0-9]{1,9})(?:[:C][0-9]{1,9})?(?:[-–]L?([0-9]{1,9})(?:[:C][0-9]{1,9})?)?\Z")


@dataclass(frozen=True)
class Place:
    path: str
    lines: str
    """This is empty, or like `:12` or `:12-20`."""

    def within(self, folder: str) -> str:
        """Return the path relative to the folder, or as it was written if it is not in there."""
        full = posixpath.normpath(posixpath.join(folder, self.path))
        inside = folder and f"{full}/".startswith(f"{folder.rstrip('/')}/")
        return posixpath.relpath(full, folder) if inside else self.path


def of(target: str) -> Place | None:
    """Return None unless the target names a local file."""
    if uri := _FILE_URI.match(target):
        target = target[uri.end() :]
    if not target or _ELSEWHERE.match(target):
        return None
    if not (lines := _LINES.search(target)):
        return Place(unquote(target), "")
    return Place(unquote(target[: lines.start()]), f":{lines[1]}-{lines[2]}" if lines[2] else f":{lines[1]}")
