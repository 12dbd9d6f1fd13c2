"""Listing on generated stores: the right requests under either plan, for work that does not grow with the store.

The work is counted in SQLite's own steps, which no load on the machine changes.
"""

import contextlib

import pytest

from bot.audit import lookup
from bot.audit.web import chart
from storage.db.database import Tx, connect
from storage.reports import filters
from storage.reports.filters import Filters
from storage.reports.listing import Point
from storage.states import Reason, State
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


@pytest.mark.parametrize("query", [lookup.page, lookup.points])
@pytest.mark.parametrize("typed", BY_VALUE, ids=str)
def test_a_page_and_its_chart_take_no_more_work_in_a_larger_store(stores, typed, query):
    small, large = (steps(connection, query, Filters(**typed), 10) for connection, _ in stores)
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


@pytest.mark.parametrize(("apart", "step"), [(1, "minute"), (2 * 3600, "hour"), (3 * 86400, "day")])
def test_the_chart_stacks_each_request_once_in_bars_that_fit_the_period(apart, step):
    reasons = list(Reason)[:7]
    points = [Point(1.8e9 + apart * (n // 2), State.HELD if n % 2 else State.DONE, reasons[n:]) for n in range(14)]
    trend = chart.of(points)
    assert (trend.step, trend.outcomes.totals) == (step, {"done": 7, "held": 7})
    assert [*trend.reasons.totals.values()] == [7, 6, 5, 4, 3, 2 + 1]
    last = [(it.name, it.below, it.count) for it in trend.outcomes.blocks if it.bar == len(trend.starts) - 1]
    each = 7 if step == "minute" else 1
    assert last == [("done", 0, each), ("held", each, each)]
