"""The values that pass between the core and an adapter. None of them is particular to one agent."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from itertools import islice
from pathlib import Path
from typing import Any

from core.digest import sha256
from storage.states import Failure, TurnStatus
from storage.values import PlanStep, Recap, Step, Subject

MAX_PLAN_STEPS = 100
MAX_RECENT_STEPS = 4
MAX_STEP_CHARACTERS = 300
MAX_REMARK_CHARACTERS = 600


@dataclass(frozen=True)
class Guarantees:
    """What an adapter can promise. The core reads these, and never the agent's name."""

    confines: bool
    """The agent keeps its commands inside a `Sandbox`. Without this, no turn starts."""
    witnessed: bool
    """Each tool call is on disk before it runs, or else is blocked. Without this, remaining work needs a person."""
    keeps_turn_ids: bool
    """The history shows the id with which a turn was sent. Without this, a turn in doubt is never sent again."""
    survives_restart: bool
    """A turn goes on while Carryon is down. Without this, the runtime is stopped with Carryon, and counts as lost."""


@dataclass(frozen=True)
class Advice:
    """What `init` and `doctor` need in order to tell a person how to set an agent up."""

    checks: tuple[str, ...]
    """These are the names of the checks that `diagnose` makes. The first says whether the agent starts."""
    settings: str
    """The model and its provider are set here. It completes the words "Check the model in"."""
    key_variable: str | None = None
    """An agent that has no login takes its key from this variable."""


class Ability(StrEnum):
    """An agent may lack these. Each has the name of the chat command that needs it."""

    STEER = auto()
    COMPACT = auto()
    MODEL = auto()
    PLAN = auto()
    REVIEW = auto()
    FORK = auto()
    HANDOFF = auto()


@dataclass(frozen=True)
class Access:
    """Commands read all of the machine but `hidden`. They write `writable`, except for the `protected` parts."""

    folder: Path
    writable: tuple[Path, ...]
    protected: tuple[Path, ...]
    hidden: tuple[Path, ...]


@dataclass(frozen=True)
class Sandbox:
    access: Access
    network: bool
    """Commands have the whole network."""
    env: Mapping[str, str]
    """Commands get these variables, beside the few that every shell needs."""
    approvers: str
    """This is "owner", "admin" or "never". When it changes, whatever was allowed for the session must be forgotten."""
    download_hosts: tuple[str, ...] = ()
    """Commands reach only these hosts, and a loopback of their own. It is empty if they have the whole network."""


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: Mapping[str, Any]


@dataclass(frozen=True)
class ThreadSpec:
    sandbox: Sandbox
    instructions: str
    tools: tuple[ToolSpec, ...]


@dataclass(frozen=True)
class Bookmark:
    """A place in the agent's own log of a thread. The core stores it, and never reads that log."""

    log: str
    offset: int


@dataclass(frozen=True)
class Thread:
    id: str
    model: str | None
    effort: str | None
    loaded_at: Bookmark | None
    """If the thread had to be created or loaded, this is where its log ended then."""


@dataclass(frozen=True)
class StartPoint:
    """Where an idle thread stands, just before a turn is sent to it."""

    after_native_id: str | None
    offset: int


@dataclass(frozen=True)
class TurnRef:
    id: str
    """This is Carryon's id for the turn, such as `om_1` or `om_1/work-1`."""
    thread_id: str
    native_id: str | None = None
    after_native_id: str | None = None
    """This was the thread's newest turn just before this one was sent, so a search can end there."""
    model: str | None = None
    effort: str | None = None
    compact: bool = False
    """The turn compacts the thread, and has no prompt."""


class CallKind(StrEnum):
    COMMAND = auto()
    FILE_CHANGE = auto()
    OTHER_EFFECT = auto()
    """The call has an effect that the witness need not see, as an MCP tool has."""
    NO_EFFECT = auto()
    PLAN = auto()
    """The call sets the turn's typed plan, and has no effect."""
    SUB_AGENT = auto()
    UNKNOWN = auto()
    """The adapter does not know what this is, so it holds the remaining work."""

    @property
    def has_effect(self) -> bool:
        return self not in (CallKind.NO_EFFECT, CallKind.PLAN)


class CallStatus(StrEnum):
    SUCCEEDED = auto()
    FAILED = auto()
    TERMINATED = auto()
    """The command was ended from outside, and did not exit by itself."""
    NOT_RUN = auto()
    """There is proof that the call was declined or refused before it ran."""
    RUNNING = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Call:
    """A tool call as the agent's own history has it."""

    id: str
    kind: CallKind
    status: CallStatus
    exit_code: int | None = None
    output: str = ""
    native_status: str | None = None
    """This is the agent's own word for the status. It is only shown in the audit."""
    host_tool: str | None = None
    """For a call of one of Carryon's own tools, this is its name."""
    arguments: Any = None


@dataclass(frozen=True)
class Image:
    """An image that the agent has generated. One that has failed has a `problem`, and no path."""

    path: str | None
    problem: str = ""


@dataclass(frozen=True)
class TurnView:
    """A turn as the agent's own history has it."""

    native_id: str
    status: TurnStatus
    input_ids: tuple[str | None, ...] = ()
    """These are the ids of our turn and of its corrections. None stands for another client's input."""
    calls: tuple[Call, ...] = ()
    ended: bool = True
    """It is false while the turn runs, and stays so if the runtime was killed under it."""
    complete: bool = True
    """It is false if the agent gave only a part of the turn."""
    answer: str = ""
    failure: Failure | None = None
    detail: str = ""
    resets_at: float | None = None
    """If the turn has met a limit of the provider, this is when that resets, as far as is known."""
    outlasted_by: tuple[str, ...] = ()
    """These commands were still running when the turn ended, and have exited since."""
    asides: tuple[tuple[str, Subject], ...] = ()
    """The agent asked these without waiting. Each comes with the id of its call."""
    images: tuple[Image, ...] = ()
    """This and `asides` only ever grow at their end."""
    unshown: tuple[str, ...] = ()
    """These are the agent's names for what else the turn has produced, which a chat cannot show."""


@dataclass(frozen=True)
class History:
    """What the agent shows of a thread, from one turn on. Two reads of an unchanged thread must be equal."""

    turns: tuple[TurnView, ...]
    """The oldest comes first."""
    running: tuple[str, ...] = ()
    """These calls are still running in the background."""
    queued: tuple[str, ...] = ()
    """These inputs wait inside the agent, and would start a turn."""
    not_run: tuple[str, ...] = ()
    """These witnessed calls are in no turn, and are proven to have been refused before they ran."""
    failed_unlisted: tuple[str, ...] = ()
    """These witnessed commands are in no turn, and the agent is known to leave out a failure of their kind."""
    unlisted_exit_codes: tuple[tuple[str, int], ...] = ()
    """This has the exit code of each of those commands for which it is known."""
    unexplained: tuple[tuple[str, str], ...] = ()
    """Each of these is a code and an id for something else that may yet have an effect. It holds the work."""
    digest: str = ""
    """It covers the agent's own records, also the fields that were not translated."""


@dataclass(frozen=True)
class Sighting:
    """What the witness's hook wrote just before or just after one tool call."""

    thread_id: str
    native_turn_id: str
    call_id: str
    tool: str
    command: str
    """This is the shell command, the patch, or a line for each open step of a plan. It is empty for other tools."""
    before: bool
    output: str = ""
    """After a command, this is the end of what it printed."""


@dataclass(frozen=True)
class TornSighting:
    """A record of the witness that cannot be read. Its ids are empty if it does not even say whose it is."""

    thread_id: str = ""
    native_turn_id: str = ""


@dataclass
class Activity:
    """What a thread's running turn was last heard doing. It is only shown or timed, and is never evidence.

    An adapter starts a new one when it sends a turn, and fills `step` and `recap` through the methods, which bound
    their size. When the turn ends, `step` becomes None and `recap` stays. The times are on the monotonic clock.
    """

    heard_at: float = 0
    advanced_at: float = 0
    """An error does not count as an advance, and nor does a background command's output."""
    retrying_since: float | None = None
    """The agent has been retrying its call to the model since then."""
    step: Step | None = None
    provider: str | None = None
    recap: Recap = field(default_factory=Recap)

    def note_step(self, step: Step) -> None:
        """Note what the turn does now. Thinking does not count among its last steps, and nor does a repeat."""
        step = self.step = Step(step.kind, _shortened(step.text, MAX_STEP_CHARACTERS))
        if step.kind != "thinking" and step not in self.recap.steps[-1:]:
            self.recap = replace(self.recap, steps=(*self.recap.steps, step)[-MAX_RECENT_STEPS:])

    def note_remark(self, text: str) -> None:
        """Note what the agent has said on its way to the answer."""
        if remark := _shortened(text.strip(), MAX_REMARK_CHARACTERS):
            self.recap = replace(self.recap, remark=remark)

    def note_plan(self, plan: Iterable[PlanStep]) -> None:
        """Note the whole plan, which replaces the earlier one."""
        kept = (PlanStep(_shortened(it.text, MAX_STEP_CHARACTERS), it.status) for it in islice(plan, MAX_PLAN_STEPS))
        self.recap = replace(self.recap, plan=tuple(kept))


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


@dataclass(frozen=True)
class AgentQuestion:
    """An approval, or one or more questions, that a turn waits on."""

    thread_id: str
    native_turn_id: str | None
    """It is None if the agent cannot tell which turn asks."""
    request_id: str
    """It stays the same when the agent asks again after a reconnect."""
    call_id: str
    subjects: tuple[Subject, ...]
    """An approval has one. If that has no text, the core takes the command or patch from the witness."""
    files: tuple[str, ...] = ()
    """The patch would change these files, as far as the adapter knows."""


@dataclass(frozen=True)
class ToolResult:
    accepted: bool
    text: str


@dataclass(frozen=True)
class ProcessSpec:
    argv: tuple[str, ...]
    env: Mapping[str, str]
    cwd: Path


@dataclass(frozen=True)
class RuntimeSetup:
    """How a runtime would be started now."""

    env: Mapping[str, str]
    digest: str
    """A runtime that was started with another digest is replaced once it is idle."""


@dataclass(frozen=True)
class ForkSpec:
    """All that a fork is for. With a prompt it is temporary, and serves one conversion. Without one it is kept."""

    source: str
    through: str
    """This is the last native turn that the fork takes over."""
    sandbox: Sandbox
    model: str | None
    effort: str | None
    prompt: str | None = None
    schema: dict[str, Any] | None = None

    @property
    def sha256(self) -> str:
        return sha256(repr(self))
