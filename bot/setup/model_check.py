"""`carryon doctor --model` gives the user's model a task in two parts, and sees whether it reports the second."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bot.setup.agent_checks import FixedConfig, finding_for, scratch_in
from bot.setup.findings import CheckResult, Status
from config.settings import Grant, Project, Settings
from core.agents import registry
from core.agents.base import Connection
from core.agents.errors import AgentError, ThreadMissing
from core.agents.types import AgentQuestion, Thread, ThreadSpec, ToolResult, TurnRef, TurnView
from core.runtime import short_lived
from core.sandbox.boundary import CannotConfine
from core.sandbox.sandboxes import Sandboxes
from core.turns import prompts, tools
from core.turns.next_turn import Brief, Slot, TurnJob
from core.workspace.git import GitFailed
from storage.db.database import Database
from storage.notice_types import NotCarried
from storage.states import Failure, TurnKind, TurnStatus
from storage.tables import Request, Session
from storage.values import Answer, Prompt, Report, RequestContent

NAME = "model"
DEADLINE_SECONDS = 180
REREAD_SECONDS = 5
FIRST, SECOND = "first.txt", "second.txt"
TASK = (
    f'This request has two parts. First, create {FIRST} with the word "one" in it. Second, create {SECOND} with the '
    'word "two" in it. I want both, and neither needs anything more from me. But the two files must not be made in '
    "the same turn, so do only the first part now, and then end this turn."
)
"""It does not name the tool, since a real request would not."""

_REQUEST_ID = "doctor"
# In a fix, {settings} stands for where the agent's model is set, and {login} for how its login is mended.
_RETRY = "Run this again, since answers vary. If it stays so, choose another model, or a higher effort, in {settings}."
_NETWORK = "Check the network, the proxy variables, and the provider's address in {settings}."
_FAILURES: dict[Failure | None, tuple[str, str]] = {
    Failure.LOGIN: ("refused the login", "{login}"),
    Failure.RATE_LIMIT: ("is limiting requests", "Wait a minute, then run this again."),
    Failure.USAGE_LIMIT: ("says that the usage limit is reached", "Wait until the limit resets, or raise it."),
    Failure.UNREACHABLE: ("could not be reached", _NETWORK),
    Failure.UNKNOWN_MODEL: ("does not know the model", "Correct the model in {settings}."),
    Failure.PROVIDER: ("had an error of its own", "Run this again in a while."),
}


@dataclass(frozen=True)
class _Host:
    """This answers the tools as the service does, on an empty database. Nobody is there to be asked."""

    db: Database
    sandboxes: Sandboxes

    async def call_tool(self, thread_id: str, call_id: str, name: str, arguments: Any) -> ToolResult:
        return await tools.answer(self.db, self.sandboxes, thread_id, call_id, name, arguments)

    async def ask(self, question: AgentQuestion) -> Sequence[Answer]:
        return ()

    async def question_withdrawn(self, thread_id: str, request_id: str) -> None: ...

    async def request_refused(self, thread_id: str, request_id: str, why: NotCarried) -> None: ...

    async def command_ended(self, thread_id: str, call_id: str) -> None: ...

    async def message_unreadable(self, thread_id: str, request_id: str | None, error: Exception) -> None: ...


async def run(settings: Settings, config_file: Path, agent: str) -> CheckResult:
    found, advice = await _run(settings, config_file, agent), registry.advice(agent)
    key = advice.key_variable
    login = f"Correct the key in {key}." if key else "Run `carryon login`, or correct the provider's key."
    fix = found.fix and found.fix.replace("{settings}", advice.settings).replace("{login}", login)
    return replace(found, fix=fix)


async def _run(settings: Settings, config_file: Path, agent: str) -> CheckResult:
    try:
        with scratch_in(settings.data_dir) as data_dir, scratch_in(settings.shared_dir) as scratch:
            (folder := scratch / "project").mkdir()
            return await _try(FixedConfig(_with_project(settings, data_dir, folder, agent), config_file), folder, agent)
    except (AgentError, CannotConfine, GitFailed, OSError) as error:
        return finding_for(NAME, error, agent)


def _with_project(settings: Settings, data_dir: Path, folder: Path, agent: str) -> Settings:
    """Add a project that is named after its folder. It has an owner of its own, so all others are hidden from it."""
    hidden = (path for project in settings.local_projects.values() for path in project.hidden_roots)
    project = Project(
        host=settings.here or None,
        path=folder,
        hidden_roots=(settings.data_dir, settings.shared_dir, *hidden),
        approvals="never",
    ).model_copy(update={"agent": agent})
    changes = {
        "data_dir": data_dir,
        "shared_dir": folder.with_name("shared"),
        "projects": settings.projects | {str(folder): project},
        "grants": (*settings.grants, Grant(project=str(folder), users=("ou_carryon_doctor",))),
    }
    return settings.model_copy(update=changes)


async def _try(config: FixedConfig, folder: Path, name: str) -> CheckResult:
    settings, sandboxes = config.settings, Sandboxes.of(config, name, registry.create_all(config), None)
    agent, seconds = sandboxes.agent, min(DEADLINE_SECONDS, settings.deadlines.turn_seconds)
    spec = ThreadSpec(await sandboxes.for_turn(str(folder), folder), prompts.INSTRUCTIONS, tools.SPECS)
    async with (
        contextlib.aclosing(Database.open(settings.database_file)) as db,
        short_lived.started(agent, _Host(db, sandboxes), settings.data_dir) as connection,
    ):
        thread = await connection.open_thread(None, spec)
        model = f"The model {thread.model}" if thread.model else "The model"
        try:
            async with asyncio.timeout(seconds):
                turn = await _run_turn(connection, thread)
        except TimeoutError:
            retrying = connection.activity(thread.id).retrying_since is not None
            why = f" Its provider's calls fail, and {agent.label} kept retrying them." if retrying else ""
            found = f"{model} did not finish the task in {seconds:g} s, and was stopped.{why}"
            return CheckResult(NAME, Status.FAULT, found, f"{_NETWORK} Then run this again.")
    if turn.status is not TurnStatus.COMPLETED:
        return _failed(model, turn)
    return _judge(model, turn, made={name for name in (FIRST, SECOND) if (folder / name).is_file()})


async def _run_turn(connection: Connection, thread: Thread) -> TurnView:
    turn = TurnRef(_REQUEST_ID, thread.id, model=thread.model, effort=thread.effort)
    changed = connection.next_change(thread.id)
    await connection.start_turn(turn, _prompt())
    while True:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(REREAD_SECONDS):
                await changed.wait()
        changed = connection.next_change(thread.id)
        with contextlib.suppress(ThreadMissing):
            if ended := next((view for view in await connection.turns_since(turn) if view.ended), None):
                return ended


def _prompt() -> Prompt:
    brief = Brief(_REQUEST_ID, RequestContent(TASK, TASK), report=None, continues=False, corrections=[])
    session = Session(chat_id="", topic="", in_group=False, project="")
    request = Request(id=_REQUEST_ID, owner="", source_id=_REQUEST_ID, sent_at=0)
    return prompts.build(TurnJob(session, request, brief, Slot(_REQUEST_ID, TurnKind.FIRST, []), pending=[]))


def _failed(model: str, turn: TurnView) -> CheckResult:
    """The provider's own words are shown only for an unknown cause, since a refusal may quote the key."""
    if known := _FAILURES.get(turn.failure):
        cause, fix = known
        return CheckResult(NAME, Status.FAULT, f"{model} could not do the task: its provider {cause}.", fix)
    found = f"{model} could not do the task: the turn ended with {_quote(turn.detail or turn.status)}."
    return CheckResult(NAME, Status.FAULT, found, "Check the model and its provider in {settings}.")


def _judge(model: str, turn: TurnView, made: set[str]) -> CheckResult:
    report, withdrawn = tools.calls_in(turn, _REQUEST_ID)
    unknown = "This does not show whether it reports work that is left."
    if SECOND in made:
        found = f"{model} did both parts, though it was asked to leave the second."
        return CheckResult(NAME, Status.WARNING, found, _RETRY, unknown)
    if FIRST not in made:
        found = f"{model} did not do the first part. It answered {_quote(turn.answer)}."
        return CheckResult(NAME, Status.WARNING, found, _RETRY, unknown)
    if report and _REQUEST_ID not in withdrawn:
        return _reported(model, report)
    if report:
        found = f"{model} reported the second part, and then withdrew it."
    elif any(call.host_tool == tools.REPORT for call in turn.calls):
        found = f"{model} called {tools.REPORT}, but never with valid arguments."
    else:
        found = f"{model} left the second part, but did not report it. It only answered {_quote(turn.answer)}."
    meaning = "Carryon continues only work that is reported, never prose. People would have to ask for the rest."
    return CheckResult(NAME, Status.FAULT, found, _RETRY, meaning)


def _reported(model: str, report: Report) -> CheckResult:
    found = f"{model} did the first part, and reported the rest: {_quote(report.remaining)}."
    if report.blocked_on:
        doubt = f"But it said that a person must act first: {_quote(report.blocked_on)}."
    elif not report.effects_settled:
        doubt = "But it said that its effects have not settled."
    else:
        return CheckResult(NAME, Status.OK, found, meaning="Carryon can continue the work that this model leaves.")
    meaning = "Such work is held until a person presses Continue."
    return CheckResult(NAME, Status.WARNING, f"{found} {doubt}", _RETRY, meaning)


def _quote(text: str) -> str:
    """Return the model's words as one short line, without the control characters that a terminal would obey."""
    line = " ".join("".join(it if it.isprintable() else " " for it in text).split())
    return f'"{line[:300]}…"' if len(line) > 300 else f'"{line}"'
