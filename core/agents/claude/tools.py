"""The tools that Claude Code is given, what each does, and the witness's records of their calls."""

import re

from pydantic import BaseModel, Field, ValidationError

from core.agents.types import CallKind, Sighting, TornSighting

SHELL, SHELL_OUTPUT, KILL_SHELL, NETWORK = "Bash", "BashOutput", "KillShell", "RequestNetwork"
READ, ASK, PLAN = "Read", "AskUserQuestion", "TodoWrite"
EDITS = ("Edit", "NotebookEdit", "Write")
BUILT_IN = (ASK, *EDITS, PLAN, READ)
"""These are all of Claude Code's own tools that are on. None of them starts a program, a turn or a download."""

_HOST_TOOLS = ("propose_schedule", "send_file", "unfinished_work", "withdraw_work")
_NO_EFFECT = (READ, ASK, SHELL_OUTPUT, KILL_SHELL, NETWORK, *_HOST_TOOLS)
_KINDS = dict.fromkeys(_NO_EFFECT, CallKind.NO_EFFECT) | dict.fromkeys(EDITS, CallKind.FILE_CHANGE)
_KINDS |= {SHELL: CallKind.COMMAND, PLAN: CallKind.PLAN}
# These two ids come first, so even a record that was cut short may say whose it is.
_HEAD = re.compile(rb'\{"thread_id": "([\w-]{1,64})", "native_turn_id": "([\w-]{1,64})"')


class _Record(BaseModel):
    thread_id: str = Field(pattern=r"^[\w-]{1,64}$")
    native_turn_id: str = Field(pattern=r"^[\w-]{1,64}$")
    call_id: str
    tool: str
    command: str
    before: bool


def kind_of(tool: str) -> CallKind:
    return _KINDS.get(tool, CallKind.UNKNOWN)


def parse_sighting(data: bytes) -> Sighting | TornSighting:
    try:
        return Sighting(**_Record.model_validate_json(data).model_dump())
    except ValidationError:
        head = _HEAD.match(data)
        return TornSighting(head[1].decode(), head[2].decode()) if head else TornSighting()
