"""Each function here reads all that one page shows. It does so in one snapshot, so that its numbers agree."""

from collections.abc import Mapping

from bot.audit import attention, filters, lookup, refusals, timeline
from bot.audit.web import chart
from storage.db.database import Tx
from storage.queries import people

PAGE_SIZE = 50
NEEDS_SHOWN_FIRST = 5
SEARCH_SECONDS = 1.0

Values = dict[str, object]


def requests(tx: Tx, typed: Mapping[str, str], before: str | None) -> Values:
    """A search has no charts, since it stops at the end of a page."""
    wanted, words = lookup.checked(tx, filters.parse(typed)), filters.words(typed.get("q"))
    return {
        "needed": None if typed or before else attention.page(tx, NEEDS_SHOWN_FIRST),
        "listed": lookup.page(tx, wanted, PAGE_SIZE, before, words, SEARCH_SECONDS),
        "trend": None if words else chart.of(tx, wanted),
        "words": words,
        "person_name": wanted.person and people.name_of(tx, wanted.person),
    }


def story(tx: Tx, key: str) -> Values:
    found = lookup.story(tx, key)
    needs = attention.of_request(tx, found.story["message_id"])
    return {"story": found.story, "others": found.others, "events": timeline.of(found.story), "needs": needs}


def needs(tx: Tx, start: int) -> Values:
    needed = attention.page(tx, PAGE_SIZE, start)
    return {"needed": needed, "start": start, "next": start + PAGE_SIZE if start + PAGE_SIZE < needed.total else None}


def refused(tx: Tx, before: int | None) -> Values:
    found = refusals.newest(tx, PAGE_SIZE + 1, before)
    return {"refused": found[:PAGE_SIZE], "next": found[PAGE_SIZE - 1]["record"] if found[PAGE_SIZE:] else None}
