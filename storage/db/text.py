"""This module makes text storable. PostgreSQL refuses a NUL, and no database accepts an unpaired surrogate."""

import json
import re
from typing import Any

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def storable(value: Any) -> Any:
    """Replace each unstorable character with U+FFFD, also in lists and dictionaries. Other values are unchanged."""
    if isinstance(value, str):
        return value if (value.isascii() and "\0" not in value) or not _UNSTORABLE.search(value) else _replaced(value)
    if isinstance(value, dict):
        return {storable(key): storable(each) for key, each in value.items()}
    if isinstance(value, list):
        return [storable(each) for each in value]
    return tuple(map(storable, value)) if isinstance(value, tuple) else value


def storable_json(value: object, allow_nan: bool = True) -> str:
    """Encode JSON without unstorable characters.

    PostgreSQL would store JSON that has one, but would then fail every query that looks inside it.
    """
    text = json.dumps(value, allow_nan=allow_nan)
    return json.dumps(storable(value)) if "\\u0000" in text or "\\ud" in text else text


def _replaced(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)
