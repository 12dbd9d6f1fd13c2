"""Notices about runs, which are the requests that nobody typed."""

from dataclasses import dataclass

from storage.notice_types.base import Parameters
from storage.states import NoticeKind, RunFailure, RunKind


@dataclass(frozen=True)
class RunCard(Parameters):
    """This says what starts and why, or else why it has not started."""

    kind = NoticeKind.RUN
    run: str
    ordered_by: RunKind
    name: str
    project: str
    chat: str
    owner: str
    prompt: str
    event: str = ""
    is_goal: bool = False
    failure: RunFailure | None = None
    problem: str | None = None
    """This is Lark's error code, if the message could not be posted."""
