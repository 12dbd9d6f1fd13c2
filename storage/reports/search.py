"""This module finds words in what was asked, run and answered.

It reads the stored content itself, newest request first. There is no index, so a write costs nothing more, and erased
content leaves no copy. The database picks the contents that may match, and the match is then made on the decoded text,
so that JSON's keys and escapes are never found.
"""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json
from sqlmodel import col

from storage.db.database import Tx
from storage.reports.filters import Condition, Filters, in_period, on_requests
from storage.states import NoticeKind
from storage.tables import Content, Notice, Request, Steer, Turn, Witness

FIRST_BATCH, LARGEST_BATCH = 100, 2000

_AT, _ID, _BODY = col(Request.created_at), col(Request.id), col(Content.body)
_IS_ANSWER = col(Notice.kind) == NoticeKind.ANSWER


@dataclass(frozen=True)
class Match:
    part: str
    text: str


@dataclass(frozen=True)
class Found:
    matches: dict[str, Match]
    """This has a match for each request, newest first."""
    rest: str | None
    """Requests older than this one have not been searched."""


@dataclass(frozen=True)
class _Part:
    name: str
    request_id: Any
    query: sa.Select[Any, str]
    text: Callable[[Any], str]


def _part(name: str, request_id: Any, content_id: Any, text: Callable[[Any], str], *joins: Condition) -> _Part:
    return _Part(name, request_id, sa.select(request_id, _BODY).where(col(Content.id) == content_id, *joins), text)


def _asked(content: dict[str, Any]) -> str:
    return "\n".join([content["text"], *(it["name"] for it in content.get("attachments", ()))])


_PARTS = (
    _part("request", _ID, Request.content_id, _asked),
    _part("answer", col(Notice.request_id), Notice.content_id, itemgetter("text"), _IS_ANSWER),
    _part("correction", col(Turn.request_id), Steer.content_id, str, col(Steer.turn_id) == Turn.id),
    _part("command", col(Turn.request_id), Witness.content_id, str, col(Witness.native_turn_id) == Turn.native_id),
)


def find(
    tx: Tx, filters: Filters, words: Sequence[str], limit: int, before: Request | None, seconds: float | None
) -> Found:
    """Find up to `limit` requests that have all the words in one text. Begin no new batch after `seconds`."""
    newest = sa.select(_AT, _ID).where(*in_period(_AT, filters), *on_requests(tx, filters))
    newest = newest.order_by(_AT.desc(), _ID.desc())
    last = (before.created_at, before.id) if before else None
    matches: dict[str, Match] = {}
    began, size = time.monotonic(), FIRST_BATCH
    while batch := tx.all((newest.where(sa.tuple_(_AT, _ID) < last) if last else newest).limit(size)):
        if last and size > FIRST_BATCH and seconds is not None and time.monotonic() - began > seconds:
            return Found(matches, last[1])
        found = _among(tx, [key for _, key in batch], words)
        for key in (key for _, key in batch if key in found):
            if len(matches) == limit:
                return Found(matches, [*matches][-1])
            matches[key] = found[key]
        last, size = tuple(batch[-1]), min(4 * size, LARGEST_BATCH)
    return Found(matches, None)


def _among(tx: Tx, ids: list[str], words: Sequence[str]) -> dict[str, Match]:
    likely, lowered, found = list(_may_have(tx, words)), [word.lower() for word in words], dict[str, Match]()
    for part in _PARTS:
        query = part.query.where(part.request_id.in_([key for key in ids if key not in found]), *likely)
        for key, body in tx.connection().execute(query):
            if key not in found and (content := from_json(body)) is not None:
                text = part.text(content)
                if all(word in text.lower() for word in lowered):
                    found[key] = Match(part.name, text)
    return found


def _may_have(tx: Tx, words: Sequence[str]) -> Iterator[Condition]:
    """A database may ignore the case of ASCII letters only, so other words are tried in their usual spellings."""
    contains = _BODY.contains if tx.connection().dialect.name == "sqlite" else _BODY.icontains
    for word in words:
        spellings = {word} if word.isascii() else {word, word.lower(), word.upper(), word.capitalize()}
        yield sa.or_(*(contains(json.dumps(it, ensure_ascii=False)[1:-1], autoescape=True) for it in sorted(spellings)))
