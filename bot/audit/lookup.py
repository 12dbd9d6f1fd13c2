"""This module finds what an auditor asks for, or says why it is not there. Each function reads one snapshot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bot.audit import document, refusals, runs
from bot.audit.document import Json
from bot.audit.wording import Person
from bot.render.phrases import clip
from storage.audit import journal
from storage.db.database import Tx
from storage.queries import inbox, replies
from storage.reports import filters as filtering
from storage.reports import listing, lookup, request_history, search
from storage.reports import refusals as refusal_reports
from storage.reports import runs as run_reports
from storage.reports.filters import Filters
from storage.tables import Request

EXCERPT, EXCERPT_BEFORE = 160, 40

_HINTS = {
    "chat": "A chat's id starts with oc_.",
    "person": "Give their whole name, or an open id, which starts with ou_.",
    "project": "Give its name in the config, not its path.",
}


class NotOnRecord(Exception):
    pass


@dataclass(frozen=True)
class Found:
    story: Json
    others: list[str]
    """These are the other requests that the same id concerns. A /stop, for example, may concern several."""


@dataclass(frozen=True)
class Listed:
    requests: list[Json]
    next: str | None
    """If there are older requests, this is the id before which they begin."""
    searched_back_to: str | None = None
    """A search ran out of time at the requests of this time."""


def story(tx: Tx, key: str) -> Found:
    first, *others = requests(tx, key)
    return Found(document.of(request_history.of(tx, first)), [request.id for request in others])


def page(
    tx: Tx,
    filters: Filters,
    limit: int,
    before: str | None = None,
    words: Sequence[str] = (),
    seconds: float | None = None,
) -> Listed:
    """With `words`, list only the requests that have them. That search stops after about `seconds`."""
    filters, last = checked(tx, filters), requests(tx, before)[0] if before else None
    if not words:
        ids = listing.newest(tx, filters, limit + 1, last)
        return Listed(_summaries(tx, ids[:limit]), ids[limit - 1] if ids[limit:] else None)
    found = search.find(tx, filters, words, limit, last, seconds)
    listed = [it | {"match": _match(found.matches[it["message_id"]], words)} for it in _summaries(tx, [*found.matches])]
    cut_short = found.rest and len(listed) < limit and document.time(tx.get_one(Request, found.rest).created_at)
    return Listed(listed, found.rest, cut_short or None)


def _summaries(tx: Tx, ids: list[str]) -> list[Json]:
    return [document.summary(summary) for summary in listing.summaries(tx, ids)]


def _match(match: search.Match, words: Sequence[str]) -> Json:
    text = " ".join(match.text.split())
    start = max(text.lower().find(words[0].lower()) - EXCERPT_BEFORE, 0)
    return {"in": match.part, "excerpt": "…" * (start > 0) + clip(text[start:], EXCERPT)}


def checked(tx: Tx, filters: Filters) -> Filters:
    """Put a person's id in place of their name. A value that was never seen is an error, and not an empty list."""
    if filters.person and filtering.never_seen(tx, Filters(person=filters.person)):
        named = filtering.owners_named(tx, filters.person)
        if len(named) > 1:
            raise NotOnRecord(f"person: several people are called {filters.person!r}. Use one of: {', '.join(named)}.")
        filters = replace(filters, person=named[0]) if named else filters
    if name := filtering.never_seen(tx, filters):
        raise NotOnRecord(f"{name}: {getattr(filters, name)!r} is not on record. {_HINTS[name]}")
    return filters


def is_id(tx: Tx, key: str) -> bool:
    """Say whether this is the id of something that `requests` can find or explain."""
    if not key.isprintable():
        return False
    known = lookup.requests_of(tx, key) or run_reports.find(tx, key) or inbox.message(tx, key)
    return bool(known or replies.is_known(tx, key))


def requests(tx: Tx, key: str) -> list[Request]:
    if not key.isprintable():
        raise NotOnRecord(f"{key!r} is not an id.")
    if found := lookup.requests_of(tx, key):
        return found
    if run := run_reports.find(tx, key):
        why = f"never became a request. {runs.advice(runs.summary(tx, run))}" if run.failure else "is being announced."
        raise NotOnRecord(f"The run {run.id} {why} See `carryon audit runs`.")
    if faults := journal.records_about(tx, key):
        error = faults[-1].facts["error"]
        raise NotOnRecord(f"{key} was received, but Carryon gave up on it after a fault of its own ({error}).")
    if entry := inbox.message(tx, key):
        if record := refusal_reports.of_entry(tx, entry):
            it = refusals.describe(tx, record)
            sender = Person(it["sender"], it["sender_name"])
            raise NotOnRecord(f"{key} was refused, because {sender} had no access. {it['outcome']}")
        raise NotOnRecord(f"{key} was received, but made no request: it was a command, or was not taken.")
    if replies.is_known(tx, key):
        raise NotOnRecord(f"{key} is a message of Carryon's that concerns no request.")
    raise NotOnRecord(f"{key} is not on record. Check the id, and data_dir in the config file.")
