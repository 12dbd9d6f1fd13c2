"""The relay's own history of a thread. The readback rests on it, and not on Claude Code's transcript.

That transcript marks no turn's end, and has no exit codes. Each line here adds one fact to one turn.
"""

import contextlib
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import structlog
from pydantic import TypeAdapter, ValidationError

from core.agents.claude import wire
from core.agents.types import Call, CallStatus, TurnView
from storage.states import Failure, TurnStatus
from storage.values import Usage

log = structlog.get_logger()


@dataclass(frozen=True)
class Message:
    """A message to Claude Code. It is put on record before it is sent."""

    uuid: str
    input_id: str | None
    """This is Carryon's id for the turn or the correction. A message from a terminal has none."""
    transcript_bytes: int = 0
    """For a turn's first message, the transcript had this size before it."""


@dataclass(frozen=True)
class End:
    status: TurnStatus
    answer: str = ""
    failure: Failure | None = None
    detail: str = ""
    running: tuple[str, ...] = ()


@dataclass(frozen=True)
class Entry:
    turn: str
    sent: Message | None = None
    taken: str | None = None
    """The model has been given the correction with this uuid."""
    call: Call | None = None
    usage: Usage | None = None
    """This is all that the turn has used so far."""
    end: End | None = None


_ENTRY = TypeAdapter(Entry)


@dataclass
class TurnRecord:
    native_id: str
    messages: dict[str, Message] = field(default_factory=dict)
    taken: list[str] = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)
    usage: Usage | None = None
    end: End | None = None
    complete: bool = True

    @property
    def first(self) -> Message:
        return self.messages.get(self.native_id) or Message(self.native_id, None)

    def view(self, live: bool, running: Collection[str] = ()) -> TurnView:
        """Whatever is neither finished nor known to be running was cut off by the end of a relay."""
        end = self.end or End(TurnStatus.RUNNING if live else TurnStatus.INTERRUPTED)
        open_calls = (it.id for it in self.calls.values() if it.status is CallStatus.RUNNING)
        cut_off = set() if live else set(open_calls).difference(running)
        return TurnView(
            native_id=self.native_id,
            status=end.status,
            input_ids=(self.first.input_id, *(it.input_id for it in self.messages.values() if it.uuid in self.taken)),
            calls=tuple(
                replace(it, status=CallStatus.TERMINATED) if it.id in cut_off else it for it in self.calls.values()
            ),
            ended=self.end is not None,
            complete=self.complete,
            answer=end.answer,
            failure=end.failure,
            detail=end.detail,
            outlasted_by=tuple(call_id for call_id in end.running if call_id not in running),
        )

    def entries(self) -> list[Entry]:
        """Return what a fork keeps of this turn."""
        return [
            *(Entry(self.native_id, sent=message) for message in self.messages.values()),
            *(Entry(self.native_id, taken=uuid) for uuid in self.taken),
            *(Entry(self.native_id, call=call) for call in self.calls.values()),
            Entry(self.native_id, usage=self.usage, end=self.end),
        ]


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.turns: dict[str, TurnRecord] = {}
        """The oldest comes first."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """A missing file has no turns. A line that cannot be read marks the turn before it as incomplete."""
        journal = cls(path)
        with contextlib.suppress(FileNotFoundError), path.open("rb") as lines:
            for line in filter(bytes.strip, lines):
                try:
                    journal._apply(_ENTRY.validate_json(line))
                except ValidationError:
                    if newest := journal.newest:
                        newest.complete = False
        return journal

    @property
    def newest(self) -> TurnRecord | None:
        return next(reversed(self.turns.values()), None)

    def commit(self, *entries: Entry) -> None:
        """Add entries that must survive a power cut. If this raises OSError, they do not count."""
        self._append(entries, sync=True)
        for entry in entries:
            self._apply(entry)

    def add(self, entry: Entry) -> None:
        """If the disk is full, this relay still knows the entry. The next one sees work that was cut off."""
        self._apply(entry)
        try:
            self._append([entry], sync=False)
        except OSError as error:
            log.error("journal_not_written", error=str(error))

    def _append(self, entries: Iterable[Entry], sync: bool) -> None:
        with self.path.open("ab") as file:
            # Each entry begins a line, so that one which was cut short spoils no other.
            file.writelines(b"\n" + wire.encode({k: v for k, v in vars(it).items() if v}) for it in entries)
            file.flush()
            if sync:
                os.fsync(file.fileno())

    def _apply(self, entry: Entry) -> None:
        turn = self.turns.setdefault(entry.turn, TurnRecord(entry.turn))
        if entry.sent:
            turn.messages[entry.sent.uuid] = entry.sent
        if entry.taken:
            turn.taken.append(entry.taken)
        if entry.call:
            turn.calls[entry.call.id] = entry.call
        turn.usage, turn.end = entry.usage or turn.usage, entry.end or turn.end


def usage(path: Path, native_id: str | None) -> Usage | None:
    """This is asked each second while a turn runs, so it parses one line only."""
    with contextlib.suppress(OSError, ValueError):
        data = path.read_bytes()
        start = data.rindex(b'\n{"turn": "%s", "usage": ' % str(native_id).encode()) + 1
        return _ENTRY.validate_json(data[start:].partition(b"\n")[0]).usage
    return None
