"""This module makes the hidden characters in stored text visible."""

import re

_HIDDEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ud800-\udfff\ufeff\ufff9-\ufffb"
    "\U000e0000-\U000e007f]"
)


def printable(text: str) -> str:
    """Spell out each character that could move a cursor, reorder a line, or go unseen in a command."""
    return _HIDDEN.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
