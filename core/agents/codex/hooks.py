"""What Codex gives to the witness's hooks, and what the tools that it names there do."""

import re
from typing import Literal

from pydantic import AliasPath, BaseModel, Field, JsonValue, ValidationError

from core.agents.types import CallKind, Sighting, TornSighting

EVENTS = ("PreToolUse", "PostToolUse")
SHELL, PATCH, PLAN = "Bash", "apply_patch", "update_plan"
NO_EFFECT = frozenset(
    {
        *("clockcurr_time", "clocksleep", "get_goal", "image_genimagegen", "update_plan", "view_image"),
        *("list_mcp_resource_templates", "list_mcp_resources", "read_mcp_resource"),
        *("request_permissions", "request_user_input", "request_user_input_async"),
        *("propose_schedule", "send_file", "unfinished_work", "withdraw_work"),
    }
)

_KINDS = dict.fromkeys(NO_EFFECT, CallKind.NO_EFFECT)
_KINDS |= {SHELL: CallKind.COMMAND, PATCH: CallKind.FILE_CHANGE, PLAN: CallKind.PLAN}
_MAX_PLAN_BYTES = 64 * 1024
OUTPUT_CHARACTERS = 1000
MAX_COMMAS = 200_000
"""The parser holds the interpreter's lock, for a time that grows mainly with the number of values."""
# Codex writes these two ids first, so even a record that was cut short may say whose it is.
_HEAD = re.compile(rb'\{\s*"session_id":\s*"([\w-]{1,64})",\s*"turn_id":\s*"([\w-]{1,64})"')
_HEAD_BYTES = 256


class _Record(BaseModel):
    hook_event_name: Literal["PreToolUse", "PostToolUse"]
    session_id: str = Field(pattern=r"^[^\x00]{1,64}$")
    turn_id: str = Field(pattern=r"^[^\x00]{0,64}$")
    tool_use_id: str
    tool_name: str = Field(pattern=r"^[^\x00]+$")


class _Input(BaseModel):
    command: str


class _Command(BaseModel):
    """Other tools' inputs are left unread, because making Python objects of a large one would stall every thread."""

    tool_input: _Input
    tool_response: JsonValue = None


class _Step(BaseModel):
    step: str
    status: str


class _Plan(BaseModel):
    steps: list[_Step] = Field(validation_alias=AliasPath("tool_input", "plan"))


def kind_of(tool: str) -> CallKind:
    return _KINDS.get(tool, CallKind.UNKNOWN)


def parse(data: bytes) -> Sighting | TornSighting:
    if data.count(b",") > MAX_COMMAS:
        return _torn(data)
    try:
        seen = _Record.model_validate_json(data)
        ran = _Command.model_validate_json(data) if seen.tool_name in (SHELL, PATCH) else None
    except ValidationError:
        return _torn(data)
    is_plan = seen.tool_name == PLAN and len(data) <= _MAX_PLAN_BYTES
    text = ran.tool_input.command if ran else _open_steps(data) if is_plan else ""
    output = ran.tool_response[-OUTPUT_CHARACTERS:] if ran and isinstance(ran.tool_response, str) else ""
    before = seen.hook_event_name == "PreToolUse"
    return Sighting(seen.session_id, seen.turn_id, seen.tool_use_id, seen.tool_name, text, before, output)


def _torn(data: bytes) -> TornSighting:
    head = _HEAD.match(data[:_HEAD_BYTES])
    return TornSighting(head[1].decode(), head[2].decode()) if head else TornSighting()


def _open_steps(data: bytes) -> str:
    try:
        steps = _Plan.model_validate_json(data).steps
    except ValidationError:  # Codex refuses such a plan too.
        return ""
    return "\n".join(" ".join(it.step.split()) or "…" for it in steps if it.status != "completed")
