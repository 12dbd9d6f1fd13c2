"""The values that transactions take and return, beside the rows themselves."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any

from storage.states import Action, Choice, Failure, Purpose, QuestionKind, Reason, Release, TurnStatus

Granted = Mapping[str, str]
"""The projects that someone may use in a chat, first grant first, each with its host."""


@dataclass(frozen=True)
class Origin:
    """One message: who sent it, and where."""

    entry_id: int
    message_id: str
    sender: str
    chat_id: str
    topic: str
    in_group: bool
    sent_at: float

    @property
    def group(self) -> str | None:
        return self.chat_id if self.in_group else None


@dataclass(frozen=True)
class Attachment:
    kind: str
    """One of "image", "file", or "bundle" for forwarded messages. Any other cannot be passed on."""
    key: str = ""
    name: str = ""


@dataclass(frozen=True)
class Basis:
    """The plan or review that a request made by Run or Fix is to act on, as its card showed it."""

    purpose: Purpose
    result: dict[str, Any]


@dataclass(frozen=True)
class RequestContent:
    """What a request asks."""

    text: str
    """As the agent reads it."""
    canonical: str
    """Equal for two readings of the same message, and for two messages that are the same."""
    attachments: tuple[Attachment, ...] = ()
    quoted: str | None = None
    """The message that it replies to."""
    compact: bool = False
    """Whether it is /compact, and no task."""
    purpose: Purpose = Purpose.TASK
    basis: Basis | None = None

    @property
    def argument(self) -> str:
        """For a command, what followed its name."""
        return self.text.partition(" ")[2]

    @property
    def excerpt(self) -> str:
        """Enough to recognise it in a list."""
        line = ("▶ " if self.basis else "") + " ".join(self.text.split())
        return line if len(line) <= 60 else line[:59] + "…"


@dataclass(frozen=True)
class Materials:
    """What came with a request's text, fetched for its first turn."""

    data: dict[str, object]
    """For the agent: the quoted and forwarded messages, where each file is, and what is missing."""
    images: tuple[str, ...] = ()
    left_out: tuple[tuple[str, str], ...] = ()
    """The name of each thing that could not be passed on, and why."""


@dataclass(frozen=True)
class Step:
    """What a running turn is doing."""

    kind: str
    text: str = ""


@dataclass(frozen=True)
class Report:
    """The agent's word that work remains."""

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
class TurnSetup:
    """Where a turn is about to be sent. Each field is a column of the turn."""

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

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(sum, zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Subject:
    """What a question asks, or an approval would allow."""

    kind: QuestionKind
    text: str = ""
    """The command, the patch or the question."""
    reason: str | None = None
    folder: str | None = None
    network: bool = False
    paths: tuple[tuple[str, str], ...] = ()
    """Each kind of access that is asked for, and to what."""
    options: tuple[tuple[str, str], ...] = ()
    """Each one's label and description."""


@dataclass(frozen=True)
class Answer:
    """To an approval, a choice; to a question, text."""

    choice: Choice | None = None
    text: str | None = None


@dataclass(frozen=True)
class Outcome:
    """How a turn ended."""

    status: TurnStatus
    answer: str | None = None
    report: Report | None = None
    withdrawn: tuple[str, ...] = ()
    failure: Failure | None = None
    detail: str = ""
    head: str | None = None
    usage: Usage | None = None
    inputs: tuple[str, ...] = ()
    """The ids of the inputs that it took."""
    items: tuple[tuple[str, str | None, int | None], ...] = ()
    """The id, status and exit code of each tool call that its history has."""
    outlasting: tuple[str, ...] = ()
    """The calls that were still running when it ended."""
    ran: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    """If its runtime was lost: the commands that had ended, and those that had only begun."""


@dataclass(frozen=True)
class Ruling:
    """A decision of the planner, with what it rests on and what follows from it."""

    action: Action
    reason: Reason | None
    release: Release | None
    inventory_sha256: str | None
    evidence: dict[str, Any]
    retry_at: float | None = None
    quiet_seconds: float = 0
    gap: str | None = None
    """Which evidence was missing."""
    culprit: str | None = None
    """The command or tool that a hold is about."""


@dataclass(frozen=True)
class WitnessedCall:
    """One tool call as the hooks saw it."""

    id: str
    turn_id: str
    tool: str
    command: str
    """The shell command or the patch; empty for other tools."""
    returned: bool
    """Whether the hook after the call ran too."""
