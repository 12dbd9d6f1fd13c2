"""Notices about schedules."""

from dataclasses import dataclass
from typing import Literal

from config.cron import CronProblem
from storage.notice_types.base import Parameters
from storage.states import NoticeKind, ScheduleState

ScheduleProblem = Literal[
    CronProblem,
    "usage",
    "only_text",
    "zone",
    "no_prompt",
    "too_long",
    "too_many",
    "no_grant",
    "unknown",
    "not_yours",
    "in_config",
]
SkipCause = Literal["running", "held", "restored"]
PauseCause = Literal["failures", "internal"]


@dataclass(frozen=True)
class ScheduleSummary:
    name: str
    state: ScheduleState
    project: str
    owner: str
    """This is the owner's name, or else their id."""
    cron: str
    timezone: str
    prompt: str
    times: list[float]
    """These are the next times at which it runs, or would run."""
    is_goal: bool = False
    in_config: bool = False
    other_chat: str | None = None


@dataclass(frozen=True)
class ScheduleCard(Parameters):
    """This asks the owner to save a schedule, and then shows what came of that."""

    kind = NoticeKind.SCHEDULE_CARD
    key: str
    owner: str
    schedule: ScheduleSummary


@dataclass(frozen=True)
class Schedules(Parameters):
    kind = NoticeKind.SCHEDULES
    schedules: list[ScheduleSummary]


@dataclass(frozen=True)
class ScheduleChanged(Parameters):
    kind = NoticeKind.SCHEDULE_CHANGED
    name: str
    state: ScheduleState
    timezone: str
    next_at: float | None = None


@dataclass(frozen=True)
class ScheduleRefused(Parameters):
    kind = NoticeKind.SCHEDULE_REFUSED
    problem: ScheduleProblem


@dataclass(frozen=True)
class ScheduleSkipped(Parameters):
    kind = NoticeKind.SCHEDULE_SKIPPED
    name: str
    why: SkipCause
    due_at: float
    timezone: str
    calling: str | None = None


@dataclass(frozen=True)
class SchedulePaused(Parameters):
    """Carryon has paused a schedule of its own accord."""

    kind = NoticeKind.SCHEDULE_PAUSED
    name: str
    why: PauseCause
    failures: int
    calling: str | None = None
