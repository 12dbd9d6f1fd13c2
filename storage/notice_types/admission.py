"""Notices that answer a message which does not become a request, or say that a request must wait."""

from dataclasses import dataclass
from typing import Literal

from storage.notice_types.base import Parameters
from storage.states import (
    NoticeKind,
)

Remedy = Literal["wait", "ask_admin", "config"]
"""The admins have been asked, or the person must ask one, or there are none and the config must be edited."""


@dataclass(frozen=True)
class Refused(Parameters):
    kind = NoticeKind.REFUSED
    user: str
    group: str | None
    project: str
    remedy: Remedy = "config"


@dataclass(frozen=True)
class OtherProject(Parameters):
    kind = NoticeKind.OTHER_PROJECT
    project: str
    yours: str


@dataclass(frozen=True)
class QueueFull(Parameters):
    kind = NoticeKind.QUEUE_FULL
    limit: int
    user: str | None = None


@dataclass(frozen=True)
class Unreadable(Parameters):
    kind = NoticeKind.UNREADABLE
    type: str


@dataclass(frozen=True)
class UnknownCommand(Parameters):
    kind = NoticeKind.UNKNOWN_COMMAND
    command: str
    closest: str | None = None
    """This is the name of the command that was most likely meant."""


@dataclass(frozen=True)
class MisusedCommand(Parameters):
    kind = NoticeKind.MISUSED_COMMAND
    command: str
    only_text: bool


@dataclass(frozen=True)
class AgentCannot(Parameters):
    kind = NoticeKind.AGENT_CANNOT
    command: str


@dataclass(frozen=True)
class Offer(Parameters):
    """This offers to act on a message that came late. Once it is taken, only `message` matters."""

    kind = NoticeKind.OFFER
    message: str
    taken: bool
    excerpt: str = ""
    seconds: float = 0
    restored: bool = False


@dataclass(frozen=True)
class Wait:
    """This says why a new request does not start at once."""

    ahead: int
    """This many requests come before it in its own session."""
    folder_holder: str | None
    """This person's request, in another session, is using the project's folder or is about to."""
    crowded: bool


@dataclass(frozen=True)
class Receipt(Parameters):
    kind = NoticeKind.RECEIPT
    wait: Wait | None
    may_pass_on: bool = False
    """It offers to pass the request to the running turn."""


PassingStage = Literal["asked", "taken", "missed", "dropped", "unknown"]


@dataclass(frozen=True)
class PassingOn(Parameters):
    """This takes the place of a receipt whose offer was taken up."""

    kind = NoticeKind.PASSING_ON
    stage: PassingStage


@dataclass(frozen=True)
class HostAway(Parameters):
    kind = NoticeKind.HOST_AWAY
    host: str


@dataclass(frozen=True)
class HostMissedCommand(Parameters):
    kind = NoticeKind.HOST_MISSED_COMMAND
    host: str


@dataclass(frozen=True)
class RuntimeUnproven(Parameters):
    kind = NoticeKind.RUNTIME_UNPROVEN
    code: str
