"""The chart shows outcomes and hold reasons over time, as stacked bars.

It covers a fixed number of requests rather than of days, so it costs the same however busy the service is.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from storage.reports.listing import Point
from storage.states import State

REQUESTS = 300
FEWEST_BARS, MOST_BARS = 12, 30
NAMED_REASONS = 5
OTHER = "other"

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


def of(points: Sequence[Point]) -> Trend | None:
    if not points:
        return None
    # The times are local, so that days start at midnight.
    times = [datetime.fromtimestamp(point.at) - _A_MONDAY for point in points]
    first, last = min(times), max(times)
    needed = {name: last // step - first // step + 1 for name, step in _STEPS.items()}
    name = next((name for name in _STEPS if needed[name] <= MOST_BARS), [*_STEPS][-1])
    step, bars = _STEPS[name], max(needed[name], FEWEST_BARS)
    origin = last // step - bars + 1
    placed = [(at // step - origin, point) for at, point in zip(times, points, strict=True)]
    counted = Counter(reason for point in points for reason in point.reasons)
    named = [reason for reason, _ in counted.most_common(NAMED_REASONS)]
    held = [(bar, reason if reason in named else OTHER) for bar, point in placed for reason in point.reasons]
    form = "%b %d %H:%M" if step < timedelta(days=1) else "%Y-%m-%d"
    return Trend(
        len(points),
        name,
        [(_A_MONDAY + (origin + bar) * step).strftime(form) for bar in range(bars)],
        _panel([(bar, point.state) for bar, point in placed], sorted(State, key=lambda state: state is not State.DONE)),
        _panel(held, [*named, OTHER]),
    )


def _panel(marks: Sequence[tuple[int, str]], order: Sequence[str]) -> Panel:
    counts, totals, heights, blocks = Counter(marks), Counter(name for _, name in marks), Counter[int](), []
    for (bar, name), count in sorted(counts.items(), key=lambda item: order.index(item[0][1])):
        blocks.append(Block(bar, name, count, heights[bar]))
        heights[bar] += count
    return Panel({name: totals[name] for name in order if totals[name]}, blocks, max(heights.values(), default=0))
