"""Listing on generated stores: the right requests under either plan, for work that does not grow with the store.

The work is counted in SQLite's own steps, which no load on the machine changes.
"""

import contextlib
from collections import Counter
from dataclasses import replace
from datetime import date

import pytest

from bot.audit import lookup
from bot.audit.web import chart
from storage.db.database import Tx, connect
from storage.reports import filters, listing
from storage.reports.filters import Filters
from tests.bench import store
from tests.bench.audit_scale import LISTS

BY_VALUE = [typed for typed in LISTS if not typed.keys() & {"since", "until"}]


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        built = []
        for records in (4_000, 16_000):
            made = store.build(path := tmp_path_factory.mktemp("store") / "db", records)
            built.append((stack.enter_context(connect(path).connect()), made))
        yield built


@pytest.fixture(autouse=True)
def few(monkeypatch):
    monkeypatch.setattr(filters, "FEW", 10)


def steps(connection, query, *arguments):
    counted = []
    connection.connection.set_progress_handler(lambda: counted.append(1), 10)
    query(Tx(connection), *arguments)
    connection.connection.set_progress_handler(None, 0)
    return len(counted)


@pytest.mark.parametrize("typed", [*BY_VALUE, {"project": "legacy", "reason": "blocked", "verdict": "exact"}], ids=str)
def test_paging_gives_each_matching_request_once_newest_first(stores, typed):
    connection, made = stores[1]
    seen, before = [], None
    while True:
        page = lookup.page(Tx(connection), Filters(**typed), 40, before)
        seen += [request["message_id"] for request in page.requests]
        if not (before := page.next):
            break
    assert seen == [it["id"] for it in reversed(made) if typed.items() <= it.items()]


@pytest.mark.parametrize("typed", BY_VALUE, ids=str)
def test_a_page_takes_no_more_work_in_a_larger_store(stores, typed):
    small, large = (steps(connection, lookup.page, Filters(**typed), 10) for connection, _ in stores)
    assert large <= 1.5 * small


def test_nor_does_a_page_far_back(stores):
    small, large = (steps(connection, lookup.page, Filters(), 10, made[20]["id"]) for connection, made in stores)
    assert large <= 1.5 * small


@pytest.mark.parametrize("by", ["id", "reply", "native", "stop"])
def test_nor_does_a_story(stores, by):
    small, large = (
        steps(connection, lookup.story, next(it[by] for it in made if it["stop"] and not it["reason"]))
        for connection, made in stores
    )
    assert large <= 1.5 * small


@pytest.mark.parametrize("typed", [{}, {"project": "shop"}, {"reason": "blocked"}, {"state": "held"}], ids=str)
def test_each_count_is_the_length_of_the_list_that_it_opens(stores, typed):
    tx, wanted = Tx(stores[1][0]), Filters(**typed)
    trend = chart.of(tx, wanted)
    assert trend.requests == len(listing.newest(tx, wanted, 10_000)) > (500 if not typed else 0)
    for name, panel in (("status", trend.outcomes), ("reason", trend.reasons)):
        opened = {word: len(listing.newest(tx, replace(wanted, **{name: word}), 10_000)) for word in panel.totals}
        assert panel.totals == opened != {}


def test_each_request_is_counted_in_the_bar_of_its_day(stores):
    connection, made = stores[1]
    trend, heights = chart.of(Tx(connection), Filters()), Counter()
    for block in trend.outcomes.blocks:
        assert block.below == heights[trend.starts[block.bar]]
        heights[trend.starts[block.bar]] += block.count
    assert (trend.step, heights) == ("day", Counter(str(date.fromtimestamp(it["at"])) for it in made))


@pytest.mark.parametrize(("apart", "step"), [(1, "minute"), (12 * 3600, "hour"), (18 * 86400, "day")])
def test_the_bars_fit_the_period(apart, step):
    name, starts = chart.bars(1.8e9, 1.8e9 + apart)
    assert (name, starts[0].timestamp() <= 1.8e9, starts[-1].timestamp() <= 1.8e9 + apart) == (step, True, True)


@pytest.mark.parametrize(("limit", "seconds"), [(2, None), (50, 0)])
def test_a_search_that_stops_at_a_full_page_or_at_its_time_goes_on_from_there(stores, limit, seconds):
    connection, made = stores[1]
    pages = [lookup.page(Tx(connection), Filters(), limit, None, ["对账"], seconds)]
    while pages[-1].next:
        pages.append(lookup.page(Tx(connection), Filters(), limit, pages[-1].next, ["对账"], seconds))
    found = [request["message_id"] for page in pages for request in page.requests]
    assert found == [it["id"] for it in reversed(made) if it["chat"] == "oc_rare"]
    assert (len(pages) > 2, bool(pages[0].searched_back_to)) == (True, seconds == 0)
