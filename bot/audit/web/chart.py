"""The charts show statuses and hold reasons over time, as stacked bars. They count every request that matches."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from storage.db.database import Tx
from storage.reports import counts
from storage.reports.filters import Filters
from storage.reports.status import Status

FEWEST_BARS, MOST_BARS = 12, 30

_STEPS = {
    "minute": timedelta(minutes=1),
    "5 minutes": timedelta(minutes=5),
    "15 minutes": timedelta(minutes=15),
    "hour": timedelta(hours=1),
    "3 hours": timedelta(hours=3),
    "6 hours": timedelta(hours=6),
    "day": timedelta(days=1),
    "3 days": timedelta(days=3),
    "week": timedelta(weeks=1),
    "4 weeks": timedelta(weeks=4),
    "13 weeks": timedelta(weeks=13),
    "52 weeks": timedelta(weeks=52),
}
_A_MONDAY = datetime(2024, 1, 1)


@dataclass(frozen=True)
class Block:
    """A block is the requests of one kind in one bar. It is stacked on `below` other requests."""

    bar: int
    name: str
    count: int
    below: int


@dataclass(frozen=True)
class Panel:
    totals: dict[str, int]
    """The totals are in the order of the stack."""
    blocks: list[Block]
    peak: int


@dataclass(frozen=True)
class Trend:
    requests: int
    step: str
    starts: list[str]
    """These labels say when each bar begins."""
    outcomes: Panel
    reasons: Panel


def of(tx: Tx, filters: Filters) -> Trend | None:
    if not (span := counts.span(tx, filters)):
        return None
    step, starts = bars(*span)
    counted = counts.by_period(tx, filters, [start.timestamp() for start in starts])
    form = "%b %d %H:%M" if _STEPS[step] < timedelta(days=1) else "%Y-%m-%d"
    return Trend(
        sum(counted.statuses.values()),
        step,
        [start.strftime(form) for start in starts],
        _panel(counted.statuses, list(Status)),
        _panel(counted.reasons, [reason for reason, _ in _totals(counted.reasons).most_common()]),
    )


def bars(oldest: float, newest: float) -> tuple[str, list[datetime]]:
    """Return the name of a bar's length, and when each bar begins. The times are local, so days start at midnight."""
    first, last = (datetime.fromtimestamp(at) - _A_MONDAY for at in (oldest, newest))
    needed = {name: last // step - first // step + 1 for name, step in _STEPS.items()}
    name = next((name for name in _STEPS if needed[name] <= MOST_BARS), [*_STEPS][-1])
    step, count = _STEPS[name], max(needed[name], FEWEST_BARS)
    return name, [_A_MONDAY + (last // step - back) * step for back in reversed(range(count))]


def _totals(counted: dict[tuple[int, str], int]) -> Counter[str]:
    totals = Counter[str]()
    for (_, name), count in sorted(counted.items()):
        totals[name] += count
    return totals


def _panel(counted: dict[tuple[int, str], int], order: Sequence[str]) -> Panel:
    totals, heights, blocks = _totals(counted), Counter[int](), []
    for (bar, name), count in sorted(counted.items(), key=lambda item: order.index(item[0][1])):
        blocks.append(Block(bar, name, count, heights[bar]))
        heights[bar] += count
    return Panel({name: totals[name] for name in order if totals[name]}, blocks, max(heights.values(), default=0))
