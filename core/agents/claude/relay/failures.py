"""Naming the cause of a turn that Claude Code has ended with an error."""

import re

from storage.states import Failure

_BY_NAME = {
    "authentication_failed": Failure.LOGIN,
    "billing_error": Failure.USAGE_LIMIT,
    "rate_limit": Failure.RATE_LIMIT,
    "model_not_found": Failure.UNKNOWN_MODEL,
    "overloaded": Failure.PROVIDER,
}
_BY_STATUS = {401: Failure.LOGIN, 403: Failure.LOGIN, 429: Failure.RATE_LIMIT}
_BY_TEXT = (
    (re.compile(r"prompt is too long|context (window|length)", re.IGNORECASE), Failure.CONTEXT_FULL),
    (re.compile(r"\bimages?\b|multi-?modal|图片|图像", re.IGNORECASE), Failure.IMAGE_REFUSED),
)
_STATUS = re.compile(r"API Error: (\d{3}) ")
_UNREACHABLE = re.compile(r"connect|timed out|socket|certificate|network", re.IGNORECASE)


def of(name: str | None, status: int | None, text: str) -> Failure:
    """`name` is Claude Code's own for the error, and `status` is the provider's HTTP status, if it answered."""
    status = status or (int(found[1]) if (found := _STATUS.search(text)) else None)  # A compaction gives only text.
    if known := _BY_NAME.get(name or "") or _BY_STATUS.get(status or 0):
        return known
    if "empty or malformed response" in text:
        return Failure.PROVIDER
    if name and not status and _UNREACHABLE.search(text):
        return Failure.UNREACHABLE
    if name == "server_error" or (status or 0) >= 500:
        return Failure.PROVIDER
    return next((failure for pattern, failure in _BY_TEXT if pattern.search(text)), Failure.OTHER)
