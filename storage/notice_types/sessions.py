"""Notices that show or switch what a chat works on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from storage import values
from storage.notice_types.base import Parameters
from storage.states import (
    NoticeKind,
    Reason,
)
from storage.values import ModelChoice


@dataclass(frozen=True)
class StatusLine:
    text: str
    stage: str
    """This is the request's state, or else "stopping", "pausing" or "pending"."""
    reason: Reason | None
    usage: values.Usage | None
    step: values.Step | None = None
    recap: values.Recap | None = None
    """These two are set if the request has a live turn."""
    owner_name: str | None = None


@dataclass(frozen=True)
class Status(Parameters):
    kind = NoticeKind.STATUS
    project: str
    worktree: str | None
    requests: Sequence[StatusLine]
    last: StatusLine | None
    usage: values.Usage
    unproven: str | None
    host_away: str | None = None
    owed: int = 0
    """This many forks have a failed clean-up."""
    away: bool = False
    """This is True while the thread is handed off."""
    terminals: int = 0
    """This many commands run in the background."""


@dataclass(frozen=True)
class QueueLine:
    number: int
    text: str
    owner_name: str | None = None


@dataclass(frozen=True)
class Queue(Parameters):
    kind = NoticeKind.QUEUE
    requests: Sequence[QueueLine]


@dataclass(frozen=True)
class Projects(Parameters):
    kind = NoticeKind.PROJECTS
    current: str
    yours: Sequence[str]
    unknown: bool | Literal[""]
    """Version 0.1.0 stored an empty string for False."""


@dataclass(frozen=True)
class SessionLine:
    number: int
    project: str
    text: str
    seconds: float
    open: bool


@dataclass(frozen=True)
class Sessions(Parameters):
    kind = NoticeKind.SESSIONS
    sessions: Sequence[SessionLine]
    unknown: bool = False


@dataclass(frozen=True, kw_only=True)
class LeftBehind:
    """This is what remains of the session that a chat has left: its live terminals, and its worktree."""

    terminals: int
    worktree: str | None = None


@dataclass(frozen=True)
class NewSession(LeftBehind, Parameters):
    kind = NoticeKind.NEW_SESSION


@dataclass(frozen=True)
class NewProject(LeftBehind, Parameters):
    kind = NoticeKind.NEW_PROJECT
    project: str


@dataclass(frozen=True)
class BackInSession(LeftBehind, SessionLine, Parameters):
    kind = NoticeKind.BACK_IN_SESSION


@dataclass(frozen=True)
class Model(Parameters):
    kind = NoticeKind.MODEL
    how: Literal["listed", "unclear", "chosen", "unlisted", "default"]
    model: str | None
    effort: str | None
    models: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """This maps each model that the agent offers to its efforts."""
    default: ModelChoice | None = None
    """The session uses this whenever /model has chosen nothing."""


@dataclass(frozen=True)
class Changes:
    summary: str
    diff: str
    cut: bool
    summary_cut: bool = False


@dataclass(frozen=True)
class Diff(Parameters):
    kind = NoticeKind.DIFF
    changes: Changes | None
    """This is None if the folder has no repository."""
