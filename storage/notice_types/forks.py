"""Notices about /plan, /review, /fork and /handoff."""

from dataclasses import dataclass
from typing import Any, Literal

from storage.notice_types.base import Parameters
from storage.states import ForkOutcome, NoticeKind, Purpose, Reason


@dataclass(frozen=True)
class Proposal(Parameters):
    kind = NoticeKind.PROPOSAL
    purpose: Purpose
    result: dict[str, Any]
    """This is a `Plan` or a `Review` of `core.forks.schemas`, as JSON."""
    stale: bool
    taken: bool
    not_started: Reason | None = None
    """The button was pressed, but the command's message had been edited or recalled."""


@dataclass(frozen=True)
class NotConverted(Parameters):
    kind = NoticeKind.NOT_CONVERTED
    why: ForkOutcome
    purpose: Purpose


@dataclass(frozen=True)
class NotForked(Parameters):
    kind = NoticeKind.NOT_FORKED
    why: ForkOutcome


@dataclass(frozen=True)
class NewTopic(Parameters):
    kind = NoticeKind.NEW_TOPIC
    text: str


@dataclass(frozen=True)
class NoTopic(Parameters):
    kind = NoticeKind.NO_TOPIC
    number: int


@dataclass(frozen=True)
class HandedOff(Parameters):
    kind = NoticeKind.HANDED_OFF
    command: str


HandoffObstacle = Literal["empty", "work", "terminal", "clean_up", "folder", "busy", "attached", "lost"]


@dataclass(frozen=True)
class NotHandedOff(Parameters):
    kind = NoticeKind.NOT_HANDED_OFF
    why: HandoffObstacle


@dataclass(frozen=True)
class TakenBack(Parameters):
    kind = NoticeKind.TAKEN_BACK
    foreign: bool
