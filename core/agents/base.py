"""The interface that an adapter implements. `tests/agents` holds the contract that each one must pass.

Events are hints, and only reads are evidence. An adapter gets no database, and raises the errors of
`core.agents.errors`. What it cannot translate, it gives as unknown, which holds the remaining work.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from config.settings import Settings
from core.agents.types import (
    Ability,
    Access,
    Activity,
    Advice,
    AgentQuestion,
    Bookmark,
    Call,
    CallKind,
    ForkSpec,
    Guarantees,
    History,
    ProcessSpec,
    RuntimeSetup,
    Sandbox,
    Sighting,
    StartPoint,
    Thread,
    ThreadSpec,
    ToolResult,
    TornSighting,
    TurnRef,
    TurnView,
)
from core.sandbox.subprocesses import Ran
from storage.notice_types import NotCarried
from storage.values import Answer, ModelChoice, Prompt, Usage, WitnessedCall

ReadWitness = Callable[[Sequence[str]], Awaitable[Sequence[WitnessedCall]]]
"""It takes the ids of the native turns that were read, and returns the calls that the witness saw in them."""


class AgentConfig(Protocol):
    """The settings as they are now, and the file that they came from."""

    @property
    def settings(self) -> Settings: ...
    @property
    def path(self) -> Path: ...


class AgentHost(Protocol):
    """What an adapter may ask of the core. Each method raises `Refused` once the core has given up on it."""

    async def call_tool(self, thread_id: str, call_id: str, name: str, arguments: Any) -> ToolResult: ...

    async def ask(self, question: AgentQuestion) -> Sequence[Answer]:
        """Wait for an answer to each subject. No answers mean that it is declined. It may raise `LeftUnanswered`.

        Asking again with more subjects at the end puts only those to the chat.
        An approval that is declined with a text was not put to anyone, and the model is to be told that text.
        """

    async def question_withdrawn(self, thread_id: str, request_id: str) -> None: ...

    async def command_ended(self, thread_id: str, call_id: str) -> None:
        """A command or a patch has ended, and changes nothing from now on."""

    async def request_refused(self, thread_id: str, request_id: str, why: NotCarried) -> None:
        """Tell the chat that the adapter has refused a request on purpose."""

    async def message_unreadable(self, thread_id: str, request_id: str | None, error: Exception) -> None:
        """Record that a message from the agent could not be translated. Only a request has an id."""


class Forks(Protocol):
    """The forks that are made over one connection. Each is known by a key that the core chooses."""

    async def last_finished_turn(self, thread_id: str) -> str | None: ...

    def has(self, key: str) -> bool:
        """Say whether this connection has asked for the fork."""

    async def adopt(self, key: str, spec: ForkSpec, may_send: Callable[[int], Awaitable[bool]]) -> str:
        """Fork, unless that was asked for before, and return the new thread. Cancelling this does not lose the fork.

        `may_send` is given the number of the call, and commits the receipt just before that call is sent.
        """

    async def convert(self, thread_id: str, spec: ForkSpec) -> tuple[TurnView, Usage]:
        """Run a temporary fork's one turn, without tools. Its answer is the JSON that the model wrote."""

    async def release(self, key: str, thread_id: str | None, seconds: float) -> None:
        """Return once the fork is no longer loaded, or raise `TimeoutError`."""


class Connection(Protocol):
    """One connection to one runtime."""

    runtime_id: int

    @property
    def forks(self) -> Forks: ...

    @property
    def closed(self) -> asyncio.Future[None]:
        """It is done once the connection has closed. From then on, no call that it sent can still arrive."""

    async def close(self) -> None: ...

    async def verify(self, secret: Path) -> None:
        """Prove that the witness is active and that commands cannot read `secret`, or raise `CheckFailed`."""

    async def models(self) -> Mapping[str, Sequence[str]]:
        """Return each model that the agent offers, with its efforts. The default effort comes first."""

    async def default_model(self, folder: Path) -> ModelChoice:
        """Return what a turn in this folder must name to get the agent's default, whatever its thread had before."""

    # Threads.

    async def open_thread(self, thread_id: str | None, spec: ThreadSpec) -> Thread:
        """Create a thread, or have a known one loaded in this sandbox. A known thread is never replaced."""

    async def await_idle(self, thread_id: str, since: Bookmark) -> StartPoint:
        """Wait briefly for another client's turn to end, or raise `ThreadBusy`."""

    async def loaded_threads(self) -> Sequence[str]: ...

    async def is_active(self, thread_id: str) -> bool:
        """Say whether a turn is running on the thread. This works without its history."""

    async def has_history(self, thread_id: str) -> bool:
        """Say whether a turn of the thread is stored, so that another process could resume it."""

    async def busy_with(self, thread_id: str) -> str | None:
        """Say in a few words what would end if this loaded thread were unloaded."""

    async def unload(self, thread_id: str) -> None:
        """Unload a thread that has no running turn. This ends its background commands and its suspended work."""

    async def unload_if_idle(self, thread_id: str, unwanted: Callable[[], Awaitable[bool]]) -> bool:
        """Return whether the thread is now unloaded. `unwanted` is asked while no turn can begin to open it."""

    # Turns.

    async def start_turn(self, turn: TurnRef, prompt: Prompt) -> str | None:
        """Send a turn to an opened thread, once. Return its native id, or None if the agent has not named it yet."""

    async def steer(self, turn: TurnRef, steer_id: str, text: str) -> None: ...

    async def interrupt(self, thread_id: str, native_id: str) -> None:
        """Ask for an interrupt. Only a later read confirms it, and the turn's commands may go on running."""

    def next_change(self, thread_id: str) -> asyncio.Event:
        """Return an event that is set when a turn of the thread next ends, or has a new aside or image.

        The end of the connection sets it too. Take it before reading.
        """

    def activity(self, thread_id: str) -> Activity: ...

    async def awaits_model(self, thread_id: str, since: Bookmark) -> bool:
        """Say whether a running turn is known to be waiting for the model, and not for a tool."""

    async def turns_since(self, turn: TurnRef) -> Sequence[TurnView]:
        """Read the turns, newest first, back to this one, or to the one before it if this one is not there."""

    def take_announced_end(self, thread_id: str) -> TurnView | None:
        """Return, once, the summary that came with the end of a followed turn. It serves if the history is gone."""

    def take_failed_servers(self, thread_id: str) -> Sequence[str]:
        """Return, once, the names of the user's MCP servers that did not start for this thread."""

    async def read_history(self, turn: TurnRef, since: Bookmark, witness: ReadWitness) -> History:
        """Read all that the judge needs, from this turn on. `witness` is called once, after all else is read."""

    # Background commands.

    async def running_calls(self, thread_id: str) -> Sequence[str]:
        """Return the ids of the thread's calls whose commands are running."""

    async def end_calls(self, thread_id: str, call_ids: Collection[str]) -> None:
        """Ask for these commands to be ended. Only `running_calls` confirms it."""

    async def read_call(self, turn: TurnRef, call_id: str) -> Call | None: ...

    async def suspended_turns(self, since: Bookmark) -> Collection[str] | None:
        """Return the ended turns that have left work which would go on in the next turn, or None if that is unknown."""


class Agent(Protocol):
    """One kind of coding agent. Its runtime is one detached process, which Carryon reaches through a socket."""

    @property
    def label(self) -> str:
        """People see this name, such as "Codex"."""

    @property
    def guarantees(self) -> Guarantees: ...

    @property
    def lacks(self) -> Collection[Ability]:
        """The commands that need one of these say that the agent cannot. It is read from the class."""

    @property
    def advice(self) -> Advice:
        """It is read from the class."""

    @property
    def efforts(self) -> Collection[str]:
        """These efforts may be chosen for a model that the agent does not list."""

    @property
    def placeholders(self) -> Collection[str]:
        """The sandbox keeps these names read-only at the top of each writable folder, and creates missing ones."""

    def private_paths(self) -> Sequence[Path]:
        """Return where the agent keeps its login and its conversations. Commands must not read these."""

    def images_folder(self, thread_id: str) -> Path:
        """Return the resolved folder in which the agent saves a thread's images. None is sent from anywhere else."""

    async def run_confined(self, access: Access, network: bool, argv: Sequence[str], seconds: float, most: int) -> Ran:
        """Run one of Carryon's own commands in the sandbox, and keep at most `most` bytes of its output."""

    async def run_command(self, sandbox: Sandbox, command: str, seconds: float, most: int) -> Ran:
        """Run a shell command as the agent's own would run, but with no approvals. See `subprocesses.run_shell`."""

    def setup(self, hook: str) -> RuntimeSetup:
        """`hook` is the witness's shell command, which the agent must run before and after each tool call.

        This and `private_paths` may block, since they may have to ask the agent for its config.
        """

    async def process_spec(self, hook: str, socket: Path) -> ProcessSpec:
        """Return the process that is to be the runtime. It creates `socket` once it can be connected to."""

    def explain_exit(self, output: str) -> str:
        """Say what to check when a runtime has printed this and did not start."""

    async def connect(self, runtime_id: int, socket: Path, hook: str, host: AgentHost) -> Connection: ...

    def parse_sighting(self, data: bytes) -> Sighting | TornSighting:
        """Read what the agent gave to the hook. This never raises."""

    def kind_of(self, tool: str) -> CallKind:
        """Say what a tool does that the witness has named."""

    async def read_usage(self, turn: TurnRef, log: str) -> Usage | None:
        """Return the tokens that the turn has used so far. This needs no runtime."""

    async def read_newest_turn(self, thread_id: str) -> TurnView | None:
        """Read a thread's newest turn without a runtime, and without loading anything that could run."""

    def resume_command(self, thread_id: str) -> str:
        """Return the shell command with which a person goes on with the thread in a terminal."""

    async def diagnose(self, hook: str, secret: Path) -> Mapping[str, str | Exception]:
        """Start the agent briefly, and return a sentence or an error for each of `doctor`'s checks of it, by name."""
