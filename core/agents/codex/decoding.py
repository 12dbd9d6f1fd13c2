"""Decoding a message from Codex without stalling the event loop.

Codex sets no limit on a message. A patch that deletes a file, for example, comes with all of that file. Python's
decoder holds the interpreter's lock for the whole of one string, so long strings are cut first, a piece at a time.
"""

import asyncio
import json
import re
from typing import Any

LARGE_MESSAGE_BYTES = 256 * 1024
MAX_STRING_BYTES = 8 * 1024 * 1024
"""This is several times the longest answer that a model can give."""
MAX_FILE_BYTES = 128 * 1024
"""A message can hold many files, and none is shown. This is still more than may be put to a person for approval."""

_FILE_KEYS = (b'"diff":"', b'"unified_diff":"', b'"content":"')
# A piece of a string ends between two characters, and is at most about 64 KB long.
_PIECE = re.compile(rb'(?:[^"\\]{1,256}+[\x80-\xbf]{0,3}+|\\u....|\\.){1,256}+', re.DOTALL)


async def decode(data: bytes) -> Any:
    return parse(data) if len(data) < LARGE_MESSAGE_BYTES else await asyncio.to_thread(parse, data)


def parse(data: bytes) -> Any:
    """Call this on a thread. The event loop can then run after each piece and each object."""
    if len(data) < LARGE_MESSAGE_BYTES:
        return json.loads(data)
    return json.loads(_with_short_strings(data), object_hook=lambda fields: fields)


def _with_short_strings(data: bytes) -> bytes:
    parts, copied, at = [], 0, 0
    while start := data.find(b'"', at) + 1:
        most = MAX_FILE_BYTES if data.endswith(_FILE_KEYS, 0, start) else MAX_STRING_BYTES
        kept = end = start
        while piece := _PIECE.match(data, end):
            end = piece.end()
            if kept - start < most:
                kept = end
        if kept < end:
            parts += [data[copied:kept], f"… ({end - kept} more bytes)".encode()]
            copied = end
        at = end + 1
    return b"".join([*parts, data[copied:]])
