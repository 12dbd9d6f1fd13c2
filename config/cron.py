"""This module checks a cron expression, and works out its times in a time zone."""

import functools
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import resources
from typing import Literal
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

MIN_MINUTES_APART = 5
MAX_CHARACTERS = 200
DAY_SECONDS = 24 * 3600

CronProblem = Literal["fields", "minute", "hour", "day-of-month", "month", "day-of-week", "never", "too_often"]
_FIELDS: tuple[CronProblem, ...] = ("minute", "hour", "day-of-month", "month", "day-of-week")
_LONGEST_STEPS = (60, 24, 31, 12, 7)
"""A step begins anew in each hour, day, month, year or week. So `*/90` would run every 60 minutes, and not every 90."""
_UP_TO_SUNDAY = re.compile(r"\b(mon|tue|wed|thu|fri|sat|[1-6])-(?:sun|0)\b(?=\S*\s*$)", re.IGNORECASE)
_ADVICE = {
    "fields": 'needs five fields: minute, hour, day of month, month and day of week; write it like "0 3 * * *"',
    "never": "names a day that never comes",
    "too_often": f"has times that are less than {MIN_MINUTES_APART} minutes apart",
}
_ANY_MIDNIGHT = datetime(2000, 1, 1, tzinfo=UTC)


class BadCron(ValueError):
    def __init__(self, cron: str, problem: CronProblem) -> None:
        advice = _ADVICE.get(problem, f'has a wrong {problem} field; write it like "30 9 * * 1-5"')
        super().__init__(f"{cron[:MAX_CHARACTERS]!r} {advice}")
        self.problem: CronProblem = problem


def checked(cron: str) -> str:
    """Return the expression unchanged, or raise `BadCron`."""
    fields = cron.split()
    if len(fields) != len(_FIELDS) or len(cron) > MAX_CHARACTERS:
        raise BadCron(cron, "fields")
    for place, name in enumerate(_FIELDS):
        try:
            _times(" ".join(field if at == place else "*" for at, field in enumerate(fields)), _ANY_MIDNIGHT)
        except CronSimError:
            raise BadCron(cron, name) from None
        if any(int(step) > _LONGEST_STEPS[place] for step in re.findall(r"/([0-9]+)", fields[place])):
            raise BadCron(cron, name)
    try:
        next(_times(cron, _ANY_MIDNIGHT))
    except (CronSimError, StopIteration):
        raise BadCron(cron, "never") from None
    daily = _times(f"{fields[0]} {fields[1]} * * *", _ANY_MIDNIGHT)
    two_days = itertools.takewhile(lambda at: at.day <= 2, daily)
    if any(
        (later - earlier).total_seconds() < MIN_MINUTES_APART * 60 for earlier, later in itertools.pairwise(two_days)
    ):
        raise BadCron(cron, "too_often")
    return cron


def _times(cron: str, start: datetime) -> CronSim:
    """The library takes `sun` for 0, so a range such as `sat-sun` is given to it as ending at 7."""
    return CronSim(_UP_TO_SUNDAY.sub(r"\1-7", cron), start)


def zone_named(typed: str) -> str | None:
    """Return the name of this time zone in its proper case. Only names that every host knows count."""
    return _zones().get(typed.lower())


@functools.cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in resources.files("tzdata").joinpath("zones").read_text("utf-8").split()}


@dataclass(frozen=True)
class Timing:
    """These are the times of a checked expression, in seconds since the epoch."""

    cron: str
    timezone: str

    def after(self, moment: float) -> Iterator[float]:
        """Yield the later times, in order.

        Around a change of daylight saving the library may give a time twice, or one that has passed already.
        """
        for local in _times(self.cron, self.local(moment)):
            if (at := local.timestamp()) > moment:
                yield (moment := at)

    def next_after(self, moment: float) -> float:
        return next(self.after(moment))

    def latest(self, first: float, now: float) -> float:
        """Return the last time from `first` up to `now`. After a long gap, only the end of that gap is searched."""
        for span in (DAY_SECONDS, 32 * DAY_SECONDS, math.inf):
            if passed := list(itertools.takewhile(lambda at: at <= now, self.after(max(first, now - span)))):
                return passed[-1]
        return first

    def local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, ZoneInfo(self.timezone))
