"""Notices about terminals and the runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from storage.notice_types.base import Parameters
from storage.states import (
    NoticeKind,
)


@dataclass(frozen=True)
class TerminalLine:
    number: int
    command: str
    seconds: float
    kept: bool = False


@dataclass(frozen=True)
class Terminals(Parameters):
    kind = NoticeKind.TERMINALS
    terminals: Sequence[TerminalLine]


@dataclass(frozen=True)
class WhichToKill(Parameters):
    kind = NoticeKind.WHICH_TO_KILL
    terminals: Sequence[TerminalLine]


@dataclass(frozen=True)
class WhichToKeep(Parameters):
    kind = NoticeKind.WHICH_TO_KEEP
    terminals: Sequence[TerminalLine]


TerminalEnding = Literal["exited", "killed", "lost", "unknown"]


@dataclass(frozen=True)
class TerminalEnded(Parameters):
    kind = NoticeKind.TERMINAL_ENDED
    how: TerminalEnding
    command: str
    exit_code: int | None
    output: str


RestartResult = Literal["proven", "overridden", "started", "failed"]


@dataclass(frozen=True)
class Restarted(Parameters):
    kind = NoticeKind.RESTARTED
    how: RestartResult
    detail: str = ""
