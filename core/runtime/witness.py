"""The witness: hooks that spool every tool call to disk, and the collection of that spool.

Codex leaves some commands that did run out of its history. The hooks are plain `sh`, so they work while Carryon
is down or being upgraded. They do not fsync: a power cut also ends the runtime, which holds all pending work.

A record that cannot be read or stored is kept as torn, which holds pending work. It never blocks the other records.
"""

import asyncio
import contextlib
import errno
import os
import re
import shlex
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from pydantic import BaseModel, Field, ValidationError

from core.readback import shell
from storage.db.database import Database
from storage.queries import witness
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
MAX_RECORD_BYTES = 8 * 2**20
BATCH_RECORDS = 200

# Codex writes these two ids first, so even a record that was cut short may say whose it is.
_HEAD = re.compile(rb'\{\s*"session_id":\s*"([\w-]{1,64})",\s*"turn_id":\s*"([\w-]{1,64})"')
_HEAD_BYTES = 256
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)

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
    session_id: str = Field(pattern=r"^[^\x00]{1,64}$")
    turn_id: str = Field(pattern=r"^[^\x00]{0,64}$")
    tool_use_id: str
    tool_name: str = Field(pattern=r"^[^\x00]+$")


class _Input(BaseModel):
    command: str


class _Command(BaseModel):
    """Other tools' inputs are left unread. Making Python objects of a large one would stall every thread."""

    tool_input: _Input


class Spool:
    def __init__(self, db: Database, folder: Path) -> None:
        self._db, self.folder = db, folder
        self._collecting = asyncio.Lock()

    async def collect(self) -> list[float]:
        """Move the spool into the database. Returns when each hook that is still writing began."""
        async with self._collecting:
            writing: list[float] = []
            finished = self._finished(writing)
            while batch := await asyncio.to_thread(_next_batch, finished):
                await self._db.write(witness.store, list(batch.values()))
                await asyncio.to_thread(_remove, list(batch))
            return writing

    def _finished(self, writing: list[float]) -> Iterator[tuple[Path, float, bytes]]:
        """Each record with its time and content. The times of those that are not finished are added to `writing`."""
        for path in self.folder.iterdir():
            try:
                status = path.lstat()
                if path.suffix == ".json" or time.time() - status.st_mtime > TORN_AFTER_SECONDS:
                    yield path, status.st_mtime, _content(path, status)
                else:
                    writing.append(status.st_mtime)
            except FileNotFoundError:  # its hook has just finished, and renamed it
                writing.append(time.time())


def _content(path: Path, status: os.stat_result) -> bytes:
    """Of a file that is too large, only the start. Of one that cannot be read, nothing."""
    if not stat.S_ISREG(status.st_mode):
        return b""
    try:
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES if status.st_size > MAX_RECORD_BYTES else status.st_size)
    except OSError as error:
        if error.errno in (errno.ENOENT, *_OUT_OF_RESOURCES):  # the record itself may be whole
            raise
        return b""


def _next_batch(finished: Iterator[tuple[Path, float, bytes]]) -> dict[Path, tuple[Witness, str]]:
    batch, size = {}, 0
    for path, at, data in finished:
        batch[path] = parse(quote(os.fsencode(path.stem)), at, data)
        size += len(data)
        if len(batch) == BATCH_RECORDS or size >= MAX_RECORD_BYTES:
            break
    return batch


def _remove(paths: list[Path]) -> None:
    """What cannot be removed is read again the next time, and is stored only once."""
    for path in paths:
        with contextlib.suppress(OSError):
            path.unlink()


def parse(name: str, at: float, data: bytes) -> tuple[Witness, str]:
    """The row for any bytes, and the command or patch that they hold."""
    try:
        seen = _Sighting.model_validate_json(data)
        text = _Command.model_validate_json(data).tool_input.command if seen.tool_name in (SHELL, PATCH) else ""
    except ValidationError:
        head = _HEAD.match(data[:_HEAD_BYTES])
        thread_id, turn_id = (head[1].decode(), head[2].decode()) if head else ("", "")
        return witness.torn_record(name, at, thread_id, turn_id), ""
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
