"""This module parses an auditor's filters, as they are typed in a shell or in the page's form."""

import re
import time
from collections.abc import Mapping
from dataclasses import fields
from datetime import datetime
from enum import StrEnum
from typing import Any, TypeVar

from storage.reports.filters import Filters
from storage.states import Reason, State, Verdict

E = TypeVar("E", bound=StrEnum)

NAMES = [field.name for field in fields(Filters)]
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


class BadFilter(Exception):
    pass


def parse(typed: Mapping[str, Any]) -> Filters:
    """A filter that is absent or blank is not applied."""
    given = {name: text for name in NAMES if (text := (typed.get(name) or "").strip())}
    if unreadable := next((name for name, text in given.items() if not text.isprintable()), None):
        raise BadFilter(f"{unreadable}: {given[unreadable]!r} has a character that no id, name or time has.")
    filters = Filters(
        since=_time("since", given.get("since")),
        until=_time("until", given.get("until")),
        chat=given.get("chat"),
        person=given.get("person"),
        project=given.get("project"),
        state=_member("state", State, given.get("state")),
        reason=_member("reason", Reason, given.get("reason")),
        verdict=_member("verdict", Verdict, given.get("verdict")),
    )
    if filters.since is not None and filters.until is not None and filters.since >= filters.until:
        raise BadFilter(f"since ({given['since']}) must be earlier than until ({given['until']}).")
    return filters


def _time(name: str, text: str | None) -> float | None:
    if text is None:
        return None
    if ago := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhdw])", text):
        return time.time() - float(ago[1]) * _SECONDS[ago[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        forms = "2026-03-01, 2026-03-01T09:30+08:00, or how long ago, like 30m, 2h or 7d"
        raise BadFilter(f"{name}: {text!r} is not a time. Write it like {forms}.") from None


def _member(name: str, kind: type[E], text: str | None) -> E | None:
    try:
        return None if text is None else kind(text)
    except ValueError:
        raise BadFilter(f"{name}: {text!r} is not a {name}. Use one of: {', '.join(kind)}.") from None
