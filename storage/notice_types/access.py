"""These notices are about who is let in, and about what admins do with other people's held work."""

from dataclasses import dataclass
from typing import Literal

from storage.notice_types.base import Parameters
from storage.states import AccessDecision, NoticeKind, Reason

AccessChange = Literal["granted", "had_it", "revoked", "had_none", "in_config", "still_running", "still_admin"]
GrantProblem = Literal["who", "too_many", "project", "group", "no_group"]


@dataclass(frozen=True)
class AccessCard(Parameters):
    """Each admin has a copy of this card, which asks whether to let a stranger in."""

    kind = NoticeKind.ACCESS_CARD
    number: int
    person: str
    name: str | None
    group: str | None
    outsider: bool
    projects: list[str]
    """These are the projects to choose from, or those that were allowed."""
    decision: AccessDecision | None = None
    by: str | None = None


@dataclass(frozen=True)
class AccessAnswer(Parameters):
    """This tells the stranger what they may use now. If that is nothing, they were refused."""

    kind = NoticeKind.ACCESS_ANSWER
    projects: list[str]


@dataclass(frozen=True)
class AccessLine:
    change: AccessChange
    who: str | None
    """This is a person's name or id, or None for a group's members."""
    projects: list[str]


@dataclass(frozen=True)
class AccessChanged(Parameters):
    kind = NoticeKind.ACCESS_CHANGED
    lines: list[AccessLine]
    in_group: bool


@dataclass(frozen=True)
class GrantUnclear(Parameters):
    kind = NoticeKind.GRANT_UNCLEAR
    problem: GrantProblem
    command: str
    projects: list[str]


@dataclass(frozen=True)
class WhoAmI(Parameters):
    kind = NoticeKind.WHO_AM_I
    person: str
    name: str | None
    group: str | None
    admin: bool
    projects: list[str]


@dataclass(frozen=True)
class HoldLine:
    number: int
    request: str
    owner: str
    project: str
    group: str | None
    text: str
    reason: Reason
    seconds: float


@dataclass(frozen=True)
class Holds(Parameters):
    kind = NoticeKind.HOLDS
    holds: list[HoldLine]
    total: int
    next_page: int | None


@dataclass(frozen=True)
class TakenOver(Parameters):
    """This tells the owner, in the chat where they asked."""

    kind = NoticeKind.TAKEN_OVER
    owner: str
    admin: str
    in_group: bool


@dataclass(frozen=True)
class TakingOver(Parameters):
    """This tells the admin."""

    kind = NoticeKind.TAKING_OVER
    text: str
    in_group: bool


@dataclass(frozen=True)
class TakeoverNeedsGrant(Parameters):
    kind = NoticeKind.TAKEOVER_NEEDS_GRANT
    admin: str
    project: str
    group: str | None
