"""A thread's two files: our journal, and the transcript from which Claude Code resumes.

Of the transcript's format, this relies only on how a row marks a prompt and names its session.
"""

import asyncio
import contextlib
import json
from dataclasses import dataclass
from typing import Self

from core.agents.claude.home import Home
from core.agents.claude.journal import End, Entry, Journal, Message
from core.agents.errors import HistoryGone, Refused
from storage.states import TurnStatus

_PROMPT = b'"promptSource":'


@dataclass
class History:
    home: Home
    thread_id: str
    journal: Journal
    searched: int = 0
    """The transcript has been searched for other people's prompts up to here."""

    @classmethod
    def new(cls, home: Home, thread_id: str) -> Self:
        return cls(home, thread_id, Journal(home.journal(thread_id)))

    @classmethod
    def read(cls, home: Home, thread_id: str) -> Self:
        journal = Journal.read(home.journal(thread_id))
        return cls(home, thread_id, journal, journal.newest.first.transcript_bytes if journal.newest else 0)

    @property
    def transcript_bytes(self) -> int:
        with contextlib.suppress(FileNotFoundError):
            return self.home.transcript(self.thread_id).stat().st_size
        return 0

    def begin_turn(self, native_id: str, turn_id: str) -> None:
        self.home.create(self.thread_id)
        self.journal.commit(Entry(native_id, sent=Message(native_id, turn_id, self.transcript_bytes)))

    def check_resumable(self) -> None:
        if any(turn.usage for turn in self.journal.turns.values()) and not self.transcript_bytes:
            raise HistoryGone("Claude Code's transcript of the session has been removed")

    def prepare_to_load(self) -> bool:
        """Say whether there is a conversation to resume. Claude Code can use no transcript that has no prompt."""
        self.home.create(self.thread_id)
        path = self.home.transcript(self.thread_id)
        with contextlib.suppress(FileNotFoundError), path.open("rb") as rows:
            if any(b'"type":"user"' in row for row in rows):
                return True
        path.unlink(missing_ok=True)
        self.searched = 0
        return False

    async def catch_up(self) -> bool:
        """Add a turn for each prompt that someone else has sent, as after /handoff. Say whether there was any."""
        if self.transcript_bytes <= self.searched:
            return False
        prompts, self.searched = await asyncio.to_thread(self._prompts)
        ours = {uuid for turn in self.journal.turns.values() for uuid in turn.messages}
        foreign = [message for message in prompts if message.uuid not in ours]
        for message in foreign:
            self.journal.add(Entry(message.uuid, sent=message, end=End(TurnStatus.COMPLETED)))
        return bool(foreign)

    async def fork(self, through: str, home: Home, thread_id: str) -> "History":
        """Copy both files, up to the end of one turn."""
        turns = list(self.journal.turns.values())
        if through not in self.journal.turns:
            raise Refused("the thread has no such turn")
        count = list(self.journal.turns).index(through) + 1
        size = turns[count].first.transcript_bytes if turns[count:] else self.transcript_bytes
        fork, entries = History.new(home, thread_id), [entry for turn in turns[:count] for entry in turn.entries()]

        def copy() -> None:
            self.check_resumable()
            home.create(thread_id)
            rows = self.home.transcript(self.thread_id).read_bytes()[:size] if size else b""
            old, new = (f'"sessionId":"{each}"'.encode() for each in (self.thread_id, thread_id))
            fork.searched = home.transcript(thread_id).write_bytes(rows[: rows.rfind(b"\n") + 1].replace(old, new))
            fork.journal.commit(*entries)

        await asyncio.to_thread(copy)
        return fork

    def _prompts(self) -> tuple[list[Message], int]:
        """Return the prompts that have not been searched yet, and where the last whole row ends."""
        found, offset = [], self.searched
        with self.home.transcript(self.thread_id).open("rb") as rows:
            rows.seek(offset)
            for row in rows:
                if not row.endswith(b"\n"):
                    break
                if _PROMPT in row and (uuid := _prompt_in(row)):
                    found.append(Message(uuid, None, offset))
                offset += len(row)
        return found, offset


def _prompt_in(row: bytes) -> str | None:
    with contextlib.suppress(ValueError, LookupError, TypeError):
        fields = json.loads(row)
        if fields["type"] == "user" and fields["promptSource"] and not fields.get("isMeta"):
            return str(fields["uuid"])
    return None
