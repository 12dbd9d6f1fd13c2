"""The witness: hooks that spool every tool call to disk, and the collection of that spool.

An agent may leave commands that did run out of its history. The hooks are plain `sh`, so they work while
Carryon is down or being upgraded. They do not fsync, because a power cut also ends the runtime, which holds all
pending work.

A record that cannot be read or stored is kept as torn, which holds pending work. It never blocks the other records.
"""

import asyncio
import contextlib
import errno
import os
import shlex
import shutil
import stat
import time
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from core.agents.base import Agent
from core.agents.errors import CheckFailed
from core.agents.types import CallKind, Sighting, TornSighting
from core.readback import shell
from core.sandbox import subprocesses
from storage.db.database import Database
from storage.queries import witness
from storage.tables import Witness

TORN_AFTER_SECONDS = 5
MAX_RECORD_BYTES = 8 * 2**20
BATCH_RECORDS = 200
HOOK_SECONDS = 30
OUTPUTS_KEPT = 2000

_HEAD_BYTES = 256
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)

# An agent blocks a call only on exit code 2 with something on stderr. Any other failure would let it run unseen.
_SCRIPT = (
    'f=$(mktemp "$0/XXXXXXXXXXXX") && cat >"$f" && mv "$f" "$f.json" || '
    '{ rm -f "$f"; echo "Carryon cannot record this call, so it was not run." >&2; exit 2; }'
)


def command(folder: Path) -> str:
    """Return the hook, which writes what the agent gives it into a new file in `folder`."""
    return shlex.join(["/bin/sh", "-c", _SCRIPT, str(folder)])


async def check_hook(spool: Path, env: Mapping[str, str]) -> None:
    """Run the hook as the agent would, into a folder of its own beside the records."""
    trial = spool.with_name(f"{spool.name}-trial")
    try:
        for folder in (spool, trial):
            folder.mkdir(exist_ok=True)
    except OSError as error:
        fix = "Make that path a folder that Carryon can write."
        raise CheckFailed(f"The witness cannot start: {error}.", fix) from None
    try:
        ran = await subprocesses.run(["/bin/sh", "-c", command(trial)], env, HOOK_SECONDS, given=b"{}")
    except subprocesses.DidNotFinish as error:
        ran = subprocesses.Ran(1, b"", f"its hook {error}", cut=False)
    written = any(trial.iterdir())
    shutil.rmtree(trial)
    if ran.code or not written:
        raise CheckFailed(
            f"The witness cannot start: {ran.errors}",
            f"It needs mktemp, cat and mv on PATH, and free space in {spool.parent}.",
        )


class Spool:
    def __init__(self, db: Database, agent: Agent, folder: Path) -> None:
        self._db, self._agent, self.folder = db, agent, folder
        self._collecting = asyncio.Lock()
        self.outputs: OrderedDict[str, str] = OrderedDict()
        """This has the last output of the latest commands, by call id. The history lacks that of some failures.

        It is only shown on a hold's card, so it is not stored.
        """

    async def collect(self) -> list[float]:
        """Move the spool into the database, and return when each hook that is still writing began."""
        async with self._collecting:
            writing: list[float] = []
            finished = self._finished(writing)
            while batch := await asyncio.to_thread(self._next_batch, finished):
                await self._db.write(witness.store, list(batch.values()))
                await asyncio.to_thread(_remove, list(batch))
            return writing

    def _next_batch(self, finished: Iterator[tuple[Path, float, bytes]]) -> dict[Path, tuple[Witness, str]]:
        batch, size = {}, 0
        for path, at, data in finished:
            seen = self._agent.parse_sighting(data)
            batch[path] = as_row(self._agent, record_id(path), at, seen)
            if isinstance(seen, Sighting) and seen.output:
                self.outputs[seen.call_id] = seen.output
                if len(self.outputs) > OUTPUTS_KEPT:
                    self.outputs.popitem(last=False)
            size += len(data)
            if len(batch) == BATCH_RECORDS or size >= MAX_RECORD_BYTES:
                break
        return batch

    def _finished(self, writing: list[float]) -> Iterator[tuple[Path, float, bytes]]:
        """Yield each record with its time and content. The times of unfinished ones are added to `writing`."""
        for path in self.folder.iterdir():
            try:
                status = path.lstat()
                if path.suffix == ".json" or time.time() - status.st_mtime > TORN_AFTER_SECONDS:
                    yield path, status.st_mtime, _content(path, status)
                else:
                    writing.append(status.st_mtime)
            except FileNotFoundError:  # Its hook has just finished, and has renamed it.
                writing.append(time.time())


def _content(path: Path, status: os.stat_result) -> bytes:
    """Return only the start of a file that is too large, and nothing of one that cannot be read."""
    if not stat.S_ISREG(status.st_mode):
        return b""
    try:
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES if status.st_size > MAX_RECORD_BYTES else status.st_size)
    except OSError as error:
        if error.errno in (errno.ENOENT, *_OUT_OF_RESOURCES):  # The record itself may be whole.
            raise
        return b""


def record_id(file: Path) -> str:
    return quote(os.fsencode(file.stem))


def _remove(paths: list[Path]) -> None:
    """What cannot be removed is read again the next time, and is stored only once."""
    for path in paths:
        with contextlib.suppress(OSError):
            path.unlink()


def as_row(agent: Agent, name: str, at: float, seen: Sighting | TornSighting) -> tuple[Witness, str]:
    """Return the row for a sighting, and its command or patch."""
    if isinstance(seen, TornSighting):
        return witness.torn_record(name, at, seen.thread_id, seen.native_turn_id), ""
    kind = agent.kind_of(seen.tool)
    harmless = not kind.has_effect or (kind is CallKind.COMMAND and shell.only_reads(seen.command))
    row = Witness(
        id=name,
        at=at,
        thread_id=seen.thread_id,
        native_turn_id=seen.native_turn_id,
        call_id=seen.call_id,
        tool=seen.tool,
        before=seen.before,
        may_write=not harmless,
        content_id=None,
    )
    return row, seen.command
