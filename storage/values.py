"""Transactions take and return these values, as well as the rows themselves."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any, Literal

from config.settings import Project
from storage.states import (
    Action,
    Choice,
    DiscussionGap,
    Failure,
    Purpose,
    QuestionKind,
    Reach,
    Reason,
    Release,
    TurnStatus,
)

PAYLOAD_CHARACTERS = 30_000

Granted = Mapping[str, Project]
"""These are the projects that someone may use in a chat, by name, in the order of the grants."""


@dataclass(frozen=True)
class Origin:
    """This identifies one message, its sender and its place."""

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
    """This is "image", "file", "voice", "card", or "bundle" for forwarded messages. No other can be passed on."""
    key: str = ""
    name: str = ""
    message: str = ""
    """If the request has several messages, this is the id of the one that it came in."""


@dataclass(frozen=True)
class SourceMessage:
    """This is one of the messages that make up a request."""

    id: str
    canonical: str
    sent_at: float = 0


@dataclass(frozen=True)
class Basis:
    """A request made by Run or Fix acts on this plan or review, as its card showed it."""

    purpose: Purpose
    result: dict[str, Any]


@dataclass(frozen=True)
class RequestContent:
    """This is what a request asks for."""

    text: str
    """The agent reads this text."""
    canonical: str
    """This is equal for two readings of one message, and for two messages that say the same."""
    attachments: tuple[Attachment, ...] = ()
    quoted: str | None = None
    """This is the id of the message that the request replies to."""
    compact: bool = False
    """This is True for /compact, which is not a task."""
    purpose: Purpose = Purpose.TASK
    basis: Basis | None = None
    wordless: bool = False
    """The sender has only attached something, and the text stands in for that."""
    joined: tuple[SourceMessage, ...] = ()
    """If several messages were joined, this has all of them in the order in which they were sent."""
    event: str | None = None
    """Only a run has this. It says what has happened, and may be empty."""
    payload: str = ""
    """This is the body of the call to a trigger. It is only data."""

    def messages(self, source_id: str) -> tuple[SourceMessage, ...]:
        """Return the messages that this is made of, given the source of its request."""
        return self.joined or (SourceMessage(source_id, self.canonical),)

    def asks_the_same_as(self, other: "RequestContent") -> bool:
        """The same words about another quoted message or file ask something else. So do two bundles, or two cards."""
        opaque = any(each.kind in ("bundle", "card") for each in self.attachments)
        keys, other_keys = ([each.key for each in it.attachments if each.key] for it in (self, other))
        if opaque or (self.quoted, self.purpose, keys) != (other.quoted, other.purpose, other_keys):
            return False
        return self.canonical.casefold().split() == other.canonical.casefold().split()

    @property
    def is_run(self) -> bool:
        return self.event is not None

    @property
    def has_long_payload(self) -> bool:
        """Say whether the prompt has only the payload's beginning, so that the whole must be given as a file."""
        return len(self.payload) > PAYLOAD_CHARACTERS

    @property
    def needs_fetching(self) -> bool:
        return bool(self.attachments or self.quoted or self.has_long_payload)

    @property
    def argument(self) -> str:
        """Return the text that follows a command's name."""
        return self.text.partition(" ")[2]

    @property
    def excerpt(self) -> str:
        """Return enough of the text to recognise the request in a list."""
        line = ("▶ " if self.basis else "") + " ".join(self.text.split())
        return line if len(line) <= 60 else line[:59] + "…"


@dataclass(frozen=True)
class Position:
    """This is a message's place in its chat."""

    message_id: str
    sent_at: float


@dataclass(frozen=True)
class Unseen:
    """This names the part of a group or topic that a session has not seen. Neither end belongs to it."""

    request_id: str
    session_id: int
    chat_id: str
    topic: str
    after: Position | None
    before: Position
    quoted: str | None
    """The request brings this message anyway."""
    limit: int
    show_images: bool
    """If this is False, an image is only saved as a file."""


@dataclass(frozen=True)
class GroupMessage:
    id: str
    sender: str
    name: str | None
    at: str
    text: str
    attached: tuple[dict[str, Any], ...] = ()
    replies_to: str | None = None
    by_bot: bool = False
    not_run: bool = False
    """It was a request to this session, and ended before the agent saw it."""


@dataclass(frozen=True)
class Discussion:
    """These messages came before a request in its group or topic, oldest first."""

    messages: tuple[GroupMessage, ...] = ()
    images: tuple[str, ...] = ()
    cut_short: bool = False
    """Still earlier messages were left out, because of a limit."""
    gap: DiscussionGap | None = None
    erased: bool = False


@dataclass(frozen=True)
class Materials:
    """These came with a request's text, and are fetched for its first turn."""

    data: dict[str, object]
    """The agent gets this: the quoted and forwarded messages, where each file is, and what is missing."""
    images: tuple[str, ...] = ()
    left_out: tuple[tuple[str, str], ...] = ()
    """Each pair names a thing that could not be passed on, and says why."""
    discussion: Discussion | None = None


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
