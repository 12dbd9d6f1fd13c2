"""Notices about /stop, /pause, /resume and /continue."""

from collections.abc import Sequence
from dataclasses import dataclass

from storage.notice_types.base import Parameters
from storage.states import (
    Halt,
    NoticeKind,
)


@dataclass(frozen=True)
class Stopped(Parameters):
    kind = NoticeKind.STOPPED
    requests: Sequence[str]
    overridden: bool
    terminals: int
    """This many terminals of other requests still run in the chat or topic."""
    dismissed: bool = False


@dataclass(frozen=True)
class StopUnconfirmed(Parameters):
    kind = NoticeKind.STOP_UNCONFIRMED
    request_text: str


@dataclass(frozen=True)
class Paused(Parameters):
    kind = NoticeKind.PAUSED
    why: Halt
    request_text: str


@dataclass(frozen=True)
class PauseUnconfirmed(Parameters):
    kind = NoticeKind.PAUSE_UNCONFIRMED
    request_text: str


@dataclass(frozen=True)
class PauseLapsed(Parameters):
    kind = NoticeKind.PAUSE_LAPSED
    request_text: str


@dataclass(frozen=True)
class Resuming(Parameters):
    kind = NoticeKind.RESUMING
    request_text: str


@dataclass(frozen=True)
class WhichToResume(Parameters):
    kind = NoticeKind.WHICH_TO_RESUME
    requests: Sequence[str]


@dataclass(frozen=True)
class WhichToContinue(Parameters):
    kind = NoticeKind.WHICH_TO_CONTINUE
    requests: Sequence[str]
