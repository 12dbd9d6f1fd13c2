"""Notices that a reply or a job has gone wrong."""

from dataclasses import dataclass

from storage.notice_types.base import Parameters
from storage.states import (
    NoticeKind,
    Verdict,
)


@dataclass(frozen=True)
class Unverified(Parameters):
    kind = NoticeKind.UNVERIFIED
    verdict: Verdict
    problem: str | None
    sent: bool


@dataclass(frozen=True)
class FileUnsent(Parameters):
    kind = NoticeKind.FILE_UNSENT
    problem: str | None


@dataclass(frozen=True)
class Fault(Parameters):
    kind = NoticeKind.FAULT
    task: str
    """This is a value of `core.give_up.Task`."""
