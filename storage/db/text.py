"""Text as a column can hold it. PostgreSQL refuses a NUL, and no database takes half of a surrogate pair."""

import json
import re
from typing import Any

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def storable(value: Any) -> Any:
    """Replace each such character with U+FFFD, also within lists and dictionaries. Other values stay as they are."""
    if isinstance(value, str):
        return value if (value.isascii() and "\0" not in value) or not _UNSTORABLE.search(value) else _mended(value)
    if isinstance(value, dict):
        return {storable(key): storable(each) for key, each in value.items()}
    if isinstance(value, list):
        return [storable(each) for each in value]
    return tuple(map(storable, value)) if isinstance(value, tuple) else value


def storable_json(value: object, allow_nan: bool = True) -> str:
    """PostgreSQL stores JSON with such a character, but then fails every query that looks into it."""
    text = json.dumps(value, allow_nan=allow_nan)
    return json.dumps(storable(value)) if "\\u0000" in text or "\\ud" in text else text


def _mended(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)
