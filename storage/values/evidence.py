"""These values say what a turn's calls did, and what the planner made of that."""

from dataclasses import dataclass
from typing import Any

from storage.states import (
    Action,
    Reach,
    Reason,
    Release,
)


@dataclass(frozen=True)
class FilesChanged:
    """This sums up the traces of one or more turns."""

    files: tuple[str, ...] = ()
    more: bool = False
    """More files have changed than are named."""
    unmeasured: bool = False
    """A call that may write has no trace."""
    outside: bool = False
    """A call that may write could reach outside the sandbox."""


@dataclass(frozen=True)
class Trace:
    """This says what changed while a call ran, caches and build output aside, and what the call could reach."""

    changed: int
    reach: Reach
    files: tuple[str, ...] = ()
    """These are the first of the files that changed."""
    left_open: tuple[str, ...] = ()
    concluded: tuple[str, ...] = ()
    """These two hold git's names for operations such as a merge or a rebase."""

    @property
    def empty(self) -> bool:
        return not self.changed and self.reach is Reach.SANDBOX


@dataclass(frozen=True)
class FailureDetails:
    """This describes the failed call that a hold is about."""

    exit_code: int | None
    output: str
    trace: Trace | None
    others: int = 0
    """This many other calls have failed too, without an excuse."""


@dataclass(frozen=True)
class Ruling:
    """This holds a decision of the planner, its evidence, and what follows from it."""

    action: Action
    reason: Reason | None
    release: Release | None
    inventory_sha256: str | None
    evidence: dict[str, Any]
    retry_at: float | None = None
    quiet_seconds: float = 0
    gap: str | None = None
    """This names the evidence that was missing."""
    culprit: str | None = None
    """This is the command or tool that a hold is about."""
    failure: FailureDetails | None = None
    goal_rounds: int = 0
    """A hold's card offers a goal of this many rounds. A plan or a review cannot become one."""


@dataclass(frozen=True)
class WitnessedCall:
    """This is one tool call as the hooks saw it."""

    id: str
    turn_id: str
    tool: str
    command: str
    """This is the shell command, the patch, or the open steps of a plan. It is empty for other tools."""
    returned: bool
    """This is True if the hook after the call ran too."""
