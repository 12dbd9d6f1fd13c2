"""The witness: hooks that spool every tool call to disk, and the collection of that spool.

Codex leaves some commands that did run out of its history. The hooks are plain `sh`, so they work while Carryon
is down or being upgraded. They do not fsync: a power cut also ends the runtime, which holds all pending work.
"""

import asyncio
import shlex
import time
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from core import shell
from storage import witness
from storage.database import Database
from storage.tables import Witness

EVENTS = ("PreToolUse", "PostToolUse")
SHELL, PATCH = "Bash", "apply_patch"
NO_EFFECT = frozenset(
    {
        "clockcurr_time",
        "clocksleep",
        "get_goal",
        "list_mcp_resource_templates",
        "list_mcp_resources",
        "read_mcp_resource",
        "request_permissions",
        "request_user_input",
        "request_user_input_async",
        "send_file",
        "unfinished_work",
        "update_plan",
        "view_image",
        "withdraw_work",
    }
)
TORN_AFTER_SECONDS = 5

# Codex blocks a call only on exit code 2 with something on stderr. Any other failure would let it run unseen.
_SCRIPT = (
    'f=$(mktemp "$0/XXXXXXXXXXXX") && cat >"$f" && mv "$f" "$f.json" || '
    '{ rm -f "$f"; echo "Carryon cannot record this call, so it was not run." >&2; exit 2; }'
)


def command(folder: Path) -> str:
    """The hook, which writes what Codex gives it into a new file in `folder`."""
    return shlex.join(["/bin/sh", "-c", _SCRIPT, str(folder)])


class _Sighting(BaseModel):
    hook_event_name: Literal["PreToolUse", "PostToolUse"]
    session_id: str
    turn_id: str
    tool_use_id: str
    tool_name: str
    tool_input: Any


class Spool:
    def __init__(self, db: Database, folder: Path) -> None:
        self._db, self.folder = db, folder
        self._collecting = asyncio.Lock()

    async def collect(self) -> list[float]:
        """Move the spool into the database. Returns when each hook that is still writing began."""
        async with self._collecting:
            files, writing = await asyncio.to_thread(self._read)
            if files:
                await self._db.write(witness.store, list(files.values()))
                await asyncio.gather(*(asyncio.to_thread(path.unlink) for path in files))
            return writing

    def _read(self) -> tuple[dict[Path, tuple[Witness, str]], list[float]]:
        files, writing = {}, []
        for path in self.folder.iterdir():
            try:
                at = path.stat().st_mtime
                if path.suffix == ".json" or time.time() - at > TORN_AFTER_SECONDS:
                    files[path] = _parse(path.stem, at, path.read_bytes())
                else:
                    writing.append(at)
            except FileNotFoundError:  # its hook has just finished, and renamed it
                writing.append(time.time())
        return files, writing


def _parse(name: str, at: float, data: bytes) -> tuple[Witness, str]:
    try:
        seen = _Sighting.model_validate_json(data)
    except ValidationError:
        seen = _Sighting(
            hook_event_name="PostToolUse",
            session_id="",
            turn_id="",
            tool_use_id="",
            tool_name="",
            tool_input=None,
        )
    text = ""
    if seen.tool_name in (SHELL, PATCH) and isinstance(seen.tool_input, dict):
        text = str(seen.tool_input.get("command"))
    harmless = seen.tool_name in NO_EFFECT or (seen.tool_name == SHELL and shell.only_reads(text))
    row = Witness(
        id=name,
        at=at,
        thread_id=seen.session_id,
        native_turn_id=seen.turn_id,
        call_id=seen.tool_use_id,
        tool=seen.tool_name,
        before=seen.hook_event_name == "PreToolUse",
        may_write=not harmless,
        content_id=None,
    )
    return row, text
