"""The agent's two tools. Codex passes on whatever arguments the model wrote, so they are validated here.

Answering a call changes nothing. What counts is read from the finished turn, so a call made while Carryon was
down counts the same.
"""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from core.codex.history import NativeTurn
from storage import requests, turns
from storage.database import Database
from storage.values import Report

REPORT, WITHDRAW = "unfinished_work", "withdraw_work"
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


_TOOLS: dict[str, type[_Arguments]] = {REPORT: UnfinishedWork, WITHDRAW: WithdrawWork}
SPECS = [
    {"type": "function", "name": name, "description": tool.__doc__, "inputSchema": tool.model_json_schema()}
    for name, tool in _TOOLS.items()
]


async def answer(db: Database, thread_id: str, tool: str, arguments: Any) -> tuple[bool, str]:
    if tool not in _TOOLS:
        return False, f"There is no tool {tool}."
    try:
        call = _TOOLS[tool].model_validate(arguments)
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        return False, f"Not recorded. Call it again with valid arguments. {faults}"
    if isinstance(call, WithdrawWork):
        known = [brief.request_id for brief in await db.read(turns.pending_in_thread, thread_id)]
        if running := await db.read(requests.live_in_thread, thread_id):
            known.append(running.request_id)
        if call.request_id not in known:
            return False, f"No such request is pending. You can withdraw: {', '.join(known)}."
        return True, "Withdrawn."
    return True, "Recorded. Now end your turn with an answer that says what is done and what remains."


def calls_in(turn: NativeTurn, own_id: str) -> tuple[Report | None, tuple[str, ...]]:
    """The turn's report, and the requests that it withdrew. Of reporting and withdrawing itself, the last wins."""
    report, withdrawn = None, set()
    for item in turn.items:
        if item.type != "dynamicToolCall" or item.tool not in _TOOLS:
            continue
        try:
            call = _TOOLS[item.tool].model_validate(item.arguments)
        except ValidationError:
            continue
        if isinstance(call, WithdrawWork):
            withdrawn.add(call.request_id)
        elif isinstance(call, UnfinishedWork):
            report = Report(call.remaining, call.effects_settled, call.blocked_on or None)
            withdrawn.discard(own_id)
    return report, tuple(sorted(withdrawn))
