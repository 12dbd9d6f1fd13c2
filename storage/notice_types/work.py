"""Notices about remaining work, goals, and waiting for the provider."""

from dataclasses import dataclass
from typing import Literal

from storage import states, values
from storage.notice_types.base import Parameters
from storage.states import (
    NoticeKind,
    Reason,
    Release,
)

WaitStage = Literal["waiting", "back", "over"]


@dataclass(frozen=True)
class ProviderWait(Parameters):
    kind = NoticeKind.PROVIDER_WAIT
    stage: WaitStage
    cause: states.Failure
    resets_at: float | None
    changed: values.FilesChanged | None
    """This is set if a turn was cut off part-way."""


@dataclass(frozen=True)
class GoalProgress:
    round: int
    """It is 0 during the first turn."""
    rounds: int
    tokens_used: int
    tokens: int | None
    check_passed: bool | None


GoalEnding = Literal["done", "held", "stopped", "failed"]


@dataclass(frozen=True)
class GoalEnded(Parameters):
    kind = NoticeKind.GOAL_ENDED
    ending: GoalEnding
    goal: GoalProgress
    changed: values.FilesChanged


GoalStage = Literal["working", "checking", "paused", "ended"]
WorkStage = Literal["pending", "hold", "ready", "continued", "handed_over", "retired"] | GoalStage


@dataclass(frozen=True)
class Work(Parameters):
    kind = NoticeKind.WORK
    stage: WorkStage
    report: values.FailedCheck | values.Report | None
    owner: str
    seconds: float = 0
    """This is the delay of pending work."""
    # These are set for a hold.
    reason: Reason | None = None
    release: Release | None = None
    gap: str | None = None
    culprit: str | None = None
    failure: values.FailureDetails | None = None
    goal_rounds: int = 0
    """The card offers a goal of this many rounds."""
    cause: states.WorkCause = states.WorkCause.REPORT
    dismissed: bool = False
    """The work was stopped by its Dismiss button, or by `carryon holds dismiss`."""
    # These are set for a goal.
    goal: GoalProgress | None = None
    step: values.Step | None = None
    recap: values.Recap | None = None
    changed: values.FilesChanged | None = None
    """This is set if the card is the goal's summary."""

    @property
    def offers_dismiss(self) -> bool:
        """A goal that will go on by itself has Stop instead."""
        return self.release is Release.PERSON or (self.release is Release.ITSELF and not self.goal)
