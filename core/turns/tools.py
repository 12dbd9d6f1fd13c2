"""The agent's tools. The agent passes on whatever arguments the model wrote, so they are validated here.

Answering a report or a withdrawal changes nothing. What counts is read from the finished turn, so a call made while
Carryon was down counts the same.
"""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from config.cron import MIN_MINUTES_APART, BadCron, zone_named
from core.agents.errors import CannotStart
from core.agents.types import ToolResult, ToolSpec, TurnView
from core.sandbox.boundary import CannotConfine
from core.sandbox.sandboxes import Sandboxes
from core.schedules import proposals
from core.turns import next_turn, send_file
from storage.db.database import Database
from storage.queries import requests, sessions
from storage.values import Report

REPORT, WITHDRAW, SEND, SCHEDULE = "unfinished_work", "withdraw_work", "send_file", "propose_schedule"
MAX_REPORT_CHARACTERS = 4000

_Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_REPORT_CHARACTERS)]


class _Arguments(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class UnfinishedWork(_Arguments):
    """Report that part of this turn's request is not done. Call it last, just before your answer."""

    remaining: _Text = Field(min_length=1, description="What is left to do, complete enough to act on later.")
    effects_settled: bool = Field(
        description="True only if all that you started has ended, and you know what each action changed."
    )
    blocked_on: _Text | None = Field(default=None, description="What a person must do or decide first, if anything.")


class WithdrawWork(_Arguments):
    """Withdraw pending work that this turn has finished, changed or cancelled, so that it is not continued."""

    request_id: str = Field(description="The id of a pending request, or of this turn's own.")


class SendFile(_Arguments):
    """Send an image or another file from the project to the chat. Links to local files do not work there."""

    path: str = Field(min_length=1, description="Inside the project's folder; at most 30 MB.")


class ProposeSchedule(_Arguments):
    """Propose a task that repeats, when someone asks for one. They get a card, and only their click creates it."""

    cron: str = Field(description=f"Five fields, as in '30 9 * * 1-5'. At least {MIN_MINUTES_APART} minutes apart.")
    timezone: str = Field(description="An IANA name, such as Asia/Shanghai. Ask if you cannot tell theirs.")
    prompt: _Text = Field(min_length=1, description="The whole task. Each run starts without this conversation.")
    goal: bool = Field(default=False, description="True only if they want each run to go on for several turns.")


_TOOLS: dict[str, type[_Arguments]] = {
    REPORT: UnfinishedWork,
    WITHDRAW: WithdrawWork,
    SEND: SendFile,
    SCHEDULE: ProposeSchedule,
}
SPECS = tuple(ToolSpec(name, tool.__doc__ or "", tool.model_json_schema()) for name, tool in _TOOLS.items())


async def answer(
    db: Database, sandboxes: Sandboxes, thread_id: str, call_id: str, name: str, arguments: Any
) -> ToolResult:
    if name not in _TOOLS:
        return ToolResult(False, f"There is no tool {name}.")
    try:
        call = _TOOLS[name].model_validate(arguments)
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        return ToolResult(False, f"Not recorded. Call it again with valid arguments. {faults}")
    if isinstance(call, SendFile):
        return await _send(db, sandboxes, thread_id, call_id, call.path)
    if isinstance(call, ProposeSchedule):
        return await _propose(db, thread_id, call_id, call)
    if isinstance(call, WithdrawWork):
        return await _withdraw(db, thread_id, call.request_id)
    return ToolResult(True, "Recorded. Now end your turn with an answer that says what is done and what remains.")


async def _withdraw(db: Database, thread_id: str, request_id: str) -> ToolResult:
    known = [brief.request_id for brief in await db.read(next_turn.pending_in_thread, thread_id)]
    if running := await db.read(requests.live_in_thread, thread_id):
        if (await db.read(requests.prompt_of, running)).purpose.read_only:
            why = "this turn is read-only, and changes nothing. Say in your answer what you advise."
            return ToolResult(False, f"Not withdrawn: {why}")
        known.append(running.request_id)
    if request_id not in known:
        return ToolResult(False, f"No such request is pending. You can withdraw: {', '.join(known)}.")
    return ToolResult(True, "Withdrawn.")


async def _send(db: Database, sandboxes: Sandboxes, thread_id: str, call_id: str, path: str) -> ToolResult:
    if not (turn := await db.read(requests.live_in_thread, thread_id)):
        return ToolResult(False, "Not sent: no request from the chat is running.")
    settings, folder = sandboxes.config.settings, Path(turn.folder)
    project = (await db.read(sessions.get, turn.session_id)).project
    if project not in settings.projects:
        return ToolResult(False, "Not sent: the project has been removed.")
    try:
        hidden = (await sandboxes.boundary(project, folder)).hidden
        await send_file.send(db, turn, call_id, folder, path, hidden, settings.data_dir)
    except (send_file.NotSendable, CannotConfine, CannotStart, OSError) as error:
        return ToolResult(False, f"Not sent: {error}.")
    return ToolResult(True, "It is on its way to the chat.")


async def _propose(db: Database, thread_id: str, call_id: str, call: ProposeSchedule) -> ToolResult:
    if not zone_named(call.timezone):
        return ToolResult(False, "Not proposed: that is not an IANA time zone, such as Asia/Shanghai or UTC.")
    try:
        wish = proposals.Wish.checked(call.cron, call.timezone, call.prompt, call.goal)
        await db.write(proposals.by_agent, thread_id, call_id, wish)
    except (BadCron, proposals.Refused, proposals.NotProposed) as error:
        return ToolResult(False, f"Not proposed: {error}.")
    return ToolResult(True, "Proposed on a card. Tell them to press Save, and report no unfinished work for it.")


def calls_in(turn: TurnView, own_id: str) -> tuple[Report | None, tuple[str, ...]]:
    """Return the turn's report and the requests that it withdrew. Of a report and its withdrawal, the later counts."""
    report, withdrawn = None, set()
    for made in turn.calls:
        if made.host_tool not in _TOOLS:
            continue
        try:
            call = _TOOLS[made.host_tool].model_validate(made.arguments)
        except ValidationError:
            continue
        if isinstance(call, WithdrawWork):
            withdrawn.add(call.request_id)
        elif isinstance(call, UnfinishedWork):
            report = Report(call.remaining, call.effects_settled, call.blocked_on or None)
            withdrawn.discard(own_id)
    return report, tuple(sorted(withdrawn))
