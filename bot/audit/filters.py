"""This module parses an auditor's filters, as they are typed in a shell or in the page's form."""

import re
import time
import unicodedata
from collections.abc import Mapping
from dataclasses import fields
from datetime import date, datetime, timedelta
from enum import StrEnum
from typing import Any, TypeVar

from storage.reports.filters import Filters
from storage.reports.status import Status
from storage.states import Reason, State, Verdict

E = TypeVar("E", bound=StrEnum)

NAMES = [field.name for field in fields(Filters)]
MAX_SEARCH_CHARACTERS = 200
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
        status=_member("status", Status, given.get("status")),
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
        if name == "until" and (day := _day(text)):  # The period includes the whole of its last day.
            return datetime.combine(day + timedelta(days=1), datetime.min.time()).timestamp()
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        forms = "2026-03-01, 2026-03-01T09:30+08:00, or how long ago, like 30m, 2h or 7d"
        raise BadFilter(f"{name}: {text!r} is not a time. Write it like {forms}.") from None


def _day(text: str) -> date | None:
    try:
        return date.fromisoformat(text)
    except ValueError:
        return None


def words(search: str | None) -> list[str]:
    """Split a search into the words that a text must all have."""
    search = search or ""
    if len(search) > MAX_SEARCH_CHARACTERS:
        raise BadFilter(f"search: it has {len(search):,} characters. Use at most {MAX_SEARCH_CHARACTERS}.")
    if any(unicodedata.category(char) in ("Cc", "Cs") and not char.isspace() for char in search):
        raise BadFilter(f"search: {search!r} has a control character.")
    return list(dict.fromkeys(search.split()))


def _member(name: str, kind: type[E], text: str | None) -> E | None:
    try:
        return None if text is None else kind(text)
    except ValueError:
        raise BadFilter(f"{name}: {text!r} is not a {name}. Use one of: {', '.join(kind)}.") from None
