"""Each kind of notice that has parameters has a dataclass for them here. Any other notice is just its `NoticeKind`.

The names of the fields are the keys of the stored JSON, so they never change. A notice may be stored by one version and
rendered by the next, so a new field needs a default.

To add a notice, add its `NoticeKind`, its dataclass if it has parameters, and its words in each catalogue of
`bot/words`. A notice that is more than one filled-in template also needs a function in `bot/render`.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from pydantic import TypeAdapter

from storage import states, values
from storage.states import (
    ClickResult,
    ForkOutcome,
    Halt,
    NoticeKind,
    Purpose,
    QuestionStatus,
    Reason,
    Release,
    TurnStatus,
    Verdict,
)


class Parameters:
    kind: ClassVar[NoticeKind]


NoticeBody = NoticeKind | Parameters
"""This is all that a notice says: its parameters, or its kind if that has none."""


# These notices answer a message that does not become a request, or say that a request must wait.


@dataclass(frozen=True)
class Refused(Parameters):
    kind = NoticeKind.REFUSED
    user: str
    group: str | None
    project: str


@dataclass(frozen=True)
class OtherProject(Parameters):
    kind = NoticeKind.OTHER_PROJECT
    project: str
    yours: str


@dataclass(frozen=True)
class QueueFull(Parameters):
    kind = NoticeKind.QUEUE_FULL
    limit: int
    user: str | None = None


@dataclass(frozen=True)
class Unreadable(Parameters):
    kind = NoticeKind.UNREADABLE
    type: str


@dataclass(frozen=True)
class UnknownCommand(Parameters):
    kind = NoticeKind.UNKNOWN_COMMAND
    command: str


@dataclass(frozen=True)
class MisusedCommand(Parameters):
    kind = NoticeKind.MISUSED_COMMAND
    command: str
    only_text: bool


@dataclass(frozen=True)
class Offer(Parameters):
    """This offers to act on a message that came late. Once it is taken, only `message` matters."""

    kind = NoticeKind.OFFER
    message: str
    taken: bool
    excerpt: str = ""
    seconds: float = 0
    restored: bool = False


@dataclass(frozen=True)
class Wait:
    """This says why a new request does not start at once."""

    ahead: int
    """This many requests come before it in its own session."""
    folder_holder: str | None
    """This person's request, in another session, is using the project's folder or is about to."""
    crowded: bool


@dataclass(frozen=True)
class Receipt(Parameters):
    kind = NoticeKind.RECEIPT
    wait: Wait | None


@dataclass(frozen=True)
class HostAway(Parameters):
    kind = NoticeKind.HOST_AWAY
    host: str


@dataclass(frozen=True)
class HostMissedCommand(Parameters):
    kind = NoticeKind.HOST_MISSED_COMMAND
    host: str


@dataclass(frozen=True)
class RuntimeUnproven(Parameters):
    kind = NoticeKind.RUNTIME_UNPROVEN
    code: str


# These notices come from a turn.


@dataclass(frozen=True)
class LeftOut(Parameters):
    kind = NoticeKind.LEFT_OUT
    things: Sequence[tuple[str, str]]
    """Each pair names a thing that could not be passed on, and says why."""


@dataclass(frozen=True)
class Progress(Parameters):
    kind = NoticeKind.PROGRESS
    seconds: float
    step: values.Step | None
    ended: TurnStatus | None


@dataclass(frozen=True)
class ProviderSlow(Parameters):
    kind = NoticeKind.PROVIDER_SLOW
    provider: str | None
    seconds: float
    retrying: bool


@dataclass(frozen=True)
class Question(Parameters):
    kind = NoticeKind.QUESTION
    id: str
    status: QuestionStatus
    owner: str
    subject: values.Subject
    # These are set while the question is open.
    seconds: float = 0
    admin_only: bool = False
    in_group: bool = False
    # These are set once it is closed.
    answer: values.Answer | None = None
    by: str | None = None


@dataclass(frozen=True)
class TooLongToAsk(Parameters):
    kind = NoticeKind.TOO_LONG_TO_ASK
    kilobytes: int


Obstacle = Literal["hidden", "missing", "unclear"]


@dataclass(frozen=True)
class CannotAllow(Parameters):
    kind = NoticeKind.CANNOT_ALLOW
    why: Obstacle
    path: str


Uncarried = Literal["request", "item", "image", "sign_in", "form", "server"]


@dataclass(frozen=True)
class NotCarried(Parameters):
    kind = NoticeKind.NOT_CARRIED
    why: Uncarried
    name: str
    """This names the request, the item's type or the MCP server. For an image, it is the cause."""


@dataclass(frozen=True)
class Response(Parameters):
    kind = NoticeKind.RESPONSE
    response: ClickResult


@dataclass(frozen=True)
class Answer(Parameters):
    kind = NoticeKind.ANSWER
    text: str
    compacted: bool
    folder: str = ""
    """The turn ran here, so paths are shown relative to it."""
    unsent_images: Sequence[str] = ()
    """The answer names these paths of images, which could not be sent."""


@dataclass(frozen=True)
class File(Parameters):
    kind = NoticeKind.FILE
    file: dict[str, str]
    """This has the file's `name`, and either its `text` or the `path` of a copy."""


@dataclass(frozen=True)
class Failure(Parameters):
    kind = NoticeKind.FAILURE
    cause: states.Failure
    detail: str
    ran: Sequence[str] = ()
    unknown: Sequence[str] = ()
    changed: values.FilesChanged | None = None
    """This is None if no turn ran."""
    waited: bool = False
    """The provider was waited for, as long as that is allowed."""


@dataclass(frozen=True)
class NotStarted(Parameters):
    kind = NoticeKind.NOT_STARTED
    reason: Reason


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
    report: values.Report | None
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
    # These are set for a goal.
    goal: GoalProgress | None = None
    step: values.Step | None = None
    changed: values.FilesChanged | None = None
    """This is set if the card is the goal's summary."""


@dataclass(frozen=True)
class GitDisarmed(Parameters):
    kind = NoticeKind.GIT_DISARMED
    files: Sequence[str]


# These notices say that a reply or a job has gone wrong.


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


# These notices are about /stop, /pause, /resume and /continue.


@dataclass(frozen=True)
class Stopped(Parameters):
    kind = NoticeKind.STOPPED
    requests: Sequence[str]
    overridden: bool
    terminals: int
    """This many terminals of other requests still run in the chat or topic."""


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


# These notices are about terminals and the runtime.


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


# These notices show or switch what a chat works on.


@dataclass(frozen=True)
class StatusLine:
    text: str
    stage: str
    """This is the request's state, or else "stopping", "pausing" or "pending"."""
    reason: Reason | None
    usage: values.Usage | None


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


@dataclass(frozen=True)
class QueueLine:
    number: int
    text: str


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
    how: Literal["listed", "unclear", "chosen", "unlisted"]
    model: str | None
    effort: str | None
    models: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """This maps each model that the agent offers to its efforts."""


@dataclass(frozen=True)
class Changes:
    summary: str
    diff: str
    cut: bool


@dataclass(frozen=True)
class Diff(Parameters):
    kind = NoticeKind.DIFF
    changes: Changes | None
    """This is None if the folder has no repository."""


# These notices are about /plan, /review, /fork and /handoff.


@dataclass(frozen=True)
class Proposal(Parameters):
    kind = NoticeKind.PROPOSAL
    purpose: Purpose
    result: dict[str, Any]
    """This is a `Plan` or a `Review` of `core.forks.schemas`, as JSON."""
    stale: bool
    taken: bool


@dataclass(frozen=True)
class NotConverted(Parameters):
    kind = NoticeKind.NOT_CONVERTED
    why: ForkOutcome
    purpose: Purpose


@dataclass(frozen=True)
class NotForked(Parameters):
    kind = NoticeKind.NOT_FORKED
    why: ForkOutcome


@dataclass(frozen=True)
class NewTopic(Parameters):
    kind = NoticeKind.NEW_TOPIC
    text: str


@dataclass(frozen=True)
class NoTopic(Parameters):
    kind = NoticeKind.NO_TOPIC
    number: int


@dataclass(frozen=True)
class HandedOff(Parameters):
    kind = NoticeKind.HANDED_OFF
    command: str


HandoffObstacle = Literal["empty", "work", "terminal", "clean_up", "folder", "busy", "attached"]


@dataclass(frozen=True)
class NotHandedOff(Parameters):
    kind = NoticeKind.NOT_HANDED_OFF
    why: HandoffObstacle


@dataclass(frozen=True)
class TakenBack(Parameters):
    kind = NoticeKind.TAKEN_BACK
    foreign: bool


TYPES: dict[NoticeKind, type[Parameters]] = {cls.kind: cls for cls in Parameters.__subclasses__()}
"""This maps each kind that has parameters to its dataclass."""


def for_storage(body: NoticeBody) -> tuple[NoticeKind, object]:
    """Return the notice's kind, and the content to store for it."""
    if isinstance(body, Parameters):
        return body.kind, body
    if body in TYPES:
        raise TypeError(f"a {body} notice needs its parameters: pass a {TYPES[body].__name__}")
    return body, {}


def from_storage(kind: NoticeKind, content: object) -> NoticeBody:
    """Parse a notice's stored content. Unknown keys are ignored, and a missing one raises ValueError."""
    return _adapter(kind).validate_python(content) if kind in TYPES else kind


@functools.cache
def _adapter(kind: NoticeKind) -> TypeAdapter[Parameters]:
    return TypeAdapter(TYPES[kind])
