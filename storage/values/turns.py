"""These values describe a turn, from its prompt to its outcome."""

from dataclasses import astuple, dataclass
from typing import Literal

from storage.states import (
    Choice,
    Failure,
    Purpose,
    QuestionKind,
    TurnStatus,
)


@dataclass(frozen=True)
class Step:
    """This says what a running turn is doing."""

    kind: str
    text: str = ""


PlanStatus = Literal["pending", "active", "done"]


@dataclass(frozen=True)
class PlanStep:
    text: str
    status: PlanStatus


@dataclass(frozen=True)
class Recap:
    """This says how far a turn has come. It is only shown, and is never evidence."""

    plan: tuple[PlanStep, ...] = ()
    remark: str = ""
    """This is the latest thing that the agent has said while it works."""
    steps: tuple[Step, ...] = ()
    """These are its last few steps, oldest first."""


@dataclass(frozen=True)
class Report:
    """With this the agent reports that work remains."""

    remaining: str
    effects_settled: bool
    blocked_on: str | None = None


@dataclass(frozen=True)
class Prompt:
    text: str
    context: str
    images: tuple[str, ...] = ()
    purpose: Purpose = Purpose.TASK


@dataclass(frozen=True)
class ModelChoice:
    """A field that is None leaves that choice to the agent."""

    model: str | None = None
    effort: str | None = None


@dataclass(frozen=True)
class TurnSetup:
    """This says where and how a turn is about to be sent. Each field is a column of the turn."""

    runtime_id: int
    thread_id: str
    after_native_id: str | None
    rollout_start: int
    folder: str
    writable: bool
    head_before: str | None
    model: str | None
    effort: str | None
    fingerprint: str | None = None


@dataclass(frozen=True)
class Usage:
    """Each field is a column of the turn. The cached tokens are among the input tokens."""

    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(sum, zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Subject:
    """This is what a question asks, or what an approval would allow."""

    kind: QuestionKind
    text: str = ""
    """This is the command, the patch, the tool with its arguments, or the question."""
    reason: str | None = None
    folder: str | None = None
    network: bool = False
    paths: tuple[tuple[str, str], ...] = ()
    """Each pair is a kind of access that is asked for, and its path."""
    options: tuple[tuple[str, str], ...] = ()
    """Each pair is an option's label and description."""
    host: str | None = None
    """A command was refused this host. Without `network`, only that host is asked for."""
    opens_proxy: bool = False
    """The network would be given by lifting the project's `download_hosts`, which lasts for one turn at most."""
    server: str | None = None
    """This MCP server has the tool, or asks the question."""
    once: bool = False
    """The agent cannot remember this approval for the session."""
    several: bool = False
    """More than one option may be chosen."""
    again: bool = False
    """The last answer to this question did not fit."""

    @property
    def may_last(self) -> bool:
        """Say whether it can be allowed for the session."""
        return not (self.opens_proxy or self.once)


@dataclass(frozen=True)
class Answer:
    """An approval is answered with a choice, and a question with text."""

    choice: Choice | None = None
    text: str | None = None


@dataclass(frozen=True)
class Outcome:
    """This says how a turn ended."""

    status: TurnStatus
    answer: str | None = None
    report: Report | None = None
    withdrawn: tuple[str, ...] = ()
    failure: Failure | None = None
    detail: str = ""
    head: str | None = None
    usage: Usage | None = None
    inputs: tuple[str, ...] = ()
    """These are the ids of the inputs that the turn took."""
    items: tuple[tuple[str, str | None, int | None], ...] = ()
    """Each entry has the id, status and exit code of a tool call in the turn's history."""
    outlasting: tuple[str, ...] = ()
    """These calls were still running when the turn ended."""
    ran: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    """If the runtime was lost, `ran` has the commands that had ended, and this has those that had only begun."""
    untouched: bool = False
    """The turn failed before the model had said or called anything."""
    resets_at: float | None = None
    """This is when the provider's limit resets, if the turn has met one and the provider has said when."""
    open_steps: tuple[str, ...] = ()
    """These steps of the turn's last typed plan are not completed."""
    plan: tuple[PlanStep, ...] = ()
    """This is the whole plan as the agent last announced it. It is only shown."""


@dataclass(frozen=True)
class CheckResult:
    command: str
    exit_code: int | None
    """It is None if the check did not run to its end."""
    output: str

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    @property
    def command_line(self) -> str:
        return f"$ {self.command}" + ("" if self.exit_code is None else f" (exit code {self.exit_code})")


@dataclass(frozen=True, kw_only=True)
class FailedCheck(Report):
    """A goal's failed check takes the place of a report. The agent reads `remaining`, and a card shows `check`."""

    check: CheckResult

    @classmethod
    def of(cls, check: CheckResult) -> "FailedCheck":
        return cls(f"{check.command_line}\n{check.output.rstrip()}", effects_settled=True, check=check)
