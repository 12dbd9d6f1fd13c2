"""The tools with which the model runs commands. `Bash` takes the place of Claude Code's own, with its arguments."""

import asyncio
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from core.agents.claude import tools
from core.agents.claude.relay.calls import Calls, NotRun
from core.agents.claude.relay.commands import Command, Commands
from core.agents.claude.relay.progress import Progress
from core.agents.types import CallStatus, ToolResult, ToolSpec
from storage.values import Step

MAX_WAIT_MS = 600_000
MAX_COMMAND_CHARACTERS = 100_000
"""The kernel takes no argument over 128 KiB."""


class _Arguments(BaseModel):
    model_config = ConfigDict(populate_by_name=True)


class Run(_Arguments):
    """Run a command with bash, in the project's sandbox, and return what it printed.

    Each command starts in the project's folder, with a new shell: `cd` and variables do not carry over. All that a
    command has started is ended when it exits, so use `run_in_background` for a server, and not `&`. Use Read, Edit and
    Write for files, and `rg`, `grep` or `find` here to search.
    """

    command: str = Field(min_length=1, max_length=MAX_COMMAND_CHARACTERS)
    description: str = Field(default="", description="What the command does, or why it must leave the sandbox.")
    timeout: float = Field(
        default=120_000,
        ge=0,
        description=f"Milliseconds to wait, up to {MAX_WAIT_MS}. The command then goes on in the background.",
    )
    run_in_background: bool = Field(default=False, description="Return at once. You are not told when it ends.")
    leaves_sandbox: bool = Field(
        default=False,
        alias="dangerouslyDisableSandbox",
        description="Ask a person to let this command write anywhere. It gets no more network, and nothing hidden.",
    )


class Wait(_Arguments):
    """Wait for a background command to end, and return what it has printed since you last saw it."""

    id: str
    timeout: float = Field(default=120_000, ge=0, description=f"Milliseconds to wait, up to {MAX_WAIT_MS}.")


class Kill(_Arguments):
    """End a background command, and all that it has started."""

    id: str


class Network(_Arguments):
    """Ask a person to give the network to the commands that you start from now on in this turn."""

    reason: str = Field(description="What you need to reach, and why.")


ARGUMENTS: dict[str, type[_Arguments]] = {
    tools.SHELL: Run,
    tools.SHELL_OUTPUT: Wait,
    tools.KILL_SHELL: Kill,
    tools.NETWORK: Network,
}
SPECS = tuple(
    ToolSpec(name, schema.pop("description"), schema)
    for name, schema in ((name, kind.model_json_schema()) for name, kind in ARGUMENTS.items())
)


async def call(calls: Calls, progress: Progress, commands: Commands, call_id: str, name: str, given: Any) -> ToolResult:
    try:
        arguments = ARGUMENTS[name].model_validate(given)
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise NotRun(f"It was not run. {faults}") from None
    if isinstance(arguments, Run):
        await calls.begin(call_id, name, arguments.command)
        command = await commands.start(
            calls, call_id, arguments.command, arguments.leaves_sandbox, arguments.description
        )
        progress.step(Step("command", arguments.command))
        return await _report(commands, command, 0 if arguments.run_in_background else arguments.timeout)
    await calls.begin(call_id, name)
    text = await _without_effect(calls, progress, commands, call_id, arguments)
    await calls.finish(call_id, CallStatus.SUCCEEDED)
    return ToolResult(True, text)


async def _without_effect(calls: Calls, progress: Progress, commands: Commands, call_id: str, asked: _Arguments) -> str:
    if isinstance(asked, Network):
        await commands.approvals.open_network(calls, call_id, asked.reason)
        return "Commands now have the network."
    assert isinstance(asked, Wait | Kill)
    command = commands.get(asked.id)
    progress.step(Step("wait"))
    if isinstance(asked, Kill):
        command.end()
    return (await _report(commands, command, asked.timeout if isinstance(asked, Wait) else MAX_WAIT_MS)).text


async def _report(commands: Commands, command: Command, milliseconds: float) -> ToolResult:
    await asyncio.wait([command.task], timeout=min(milliseconds, MAX_WAIT_MS) / 1000)
    notes = await command.host_notes()
    if not command.task.done():
        notes.append(f"It is running in the background with ID {command.id}. BashOutput waits for it.")
    else:
        commands.forget(command)
        if command.exit_code != 0:
            notes.append("It was ended." if command.exit_code is None else f"Exit code {command.exit_code}")
    text = "\n".join(filter(None, [command.unread.take(), *notes])) or "It printed nothing."
    return ToolResult(not command.task.done() or command.exit_code == 0, text)
