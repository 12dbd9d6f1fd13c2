"""This module finds what an auditor asks for, or says why it is not there. Each function reads one snapshot."""

from dataclasses import dataclass

from bot.audit import document, runs
from bot.audit.document import Json
from storage.audit import journal
from storage.db.database import Tx
from storage.queries import inbox, replies
from storage.reports import filters as filtering
from storage.reports import listing, lookup, request_history
from storage.reports import runs as run_reports
from storage.reports.filters import Filters
from storage.tables import Request

_HINTS = {
    "chat": "A chat's id starts with oc_.",
    "person": "Give an open id, which starts with ou_.",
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


def story(tx: Tx, key: str) -> Found:
    first, *others = requests(tx, key)
    return Found(document.of(request_history.of(tx, first)), [request.id for request in others])


def page(tx: Tx, filters: Filters, limit: int, before: str | None = None) -> Listed:
    check(tx, filters)
    found = listing.page(tx, filters, limit, requests(tx, before)[0] if before else None)
    summaries = [document.summary(summary) for summary in found.summaries]
    return Listed(summaries, summaries[-1]["message_id"] if found.more else None)


def points(tx: Tx, filters: Filters, limit: int, before: str | None = None) -> list[listing.Point]:
    return listing.points(tx, filters, limit, requests(tx, before)[0] if before else None)


def check(tx: Tx, filters: Filters) -> None:
    """An empty list would pass for an answer, so a name that was never seen is an error."""
    if name := filtering.never_seen(tx, filters):
        raise NotOnRecord(f"{name}: {getattr(filters, name)!r} is not on record. {_HINTS[name]}")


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
    if inbox.message(tx, key):
        raise NotOnRecord(f"{key} was received, but made no request: it was a command, or was not taken.")
    if replies.is_known(tx, key):
        raise NotOnRecord(f"{key} is a message of Carryon's that concerns no request.")
    raise NotOnRecord(f"{key} is not on record. Check the id, and data_dir in the config file.")
