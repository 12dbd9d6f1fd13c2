"""Remembering, across restarts, up to when a stranger's messages were dropped.

A listing of the chat finds those messages again. They must not run then, even if their sender has a grant by that time.
"""

import contextlib
import json
from pathlib import Path

MAX_SENDERS = 1000
AHEAD_SECONDS = 5
"""Each time is stored this far ahead, so that a flood from one person writes the file only this often."""


class Dropped:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._until: dict[str, float] = {}
        with contextlib.suppress(OSError, ValueError):
            self._until = json.loads(file.read_bytes())

    def covers(self, sender: str, chat_id: str, sent_at: float) -> bool:
        return sent_at <= self._until.get(f"{sender} {chat_id}", 0)

    def add(self, sender: str, chat_id: str, sent_at: float) -> None:
        if self.covers(sender, chat_id, sent_at):
            return
        self._until.pop(key := f"{sender} {chat_id}", None)
        self._until = dict([*self._until.items(), (key, sent_at + AHEAD_SECONDS)][-MAX_SENDERS:])
        with contextlib.suppress(OSError):  # A stranger's message is no reason to fail the event.
            (draft := self._file.with_suffix(".new")).write_text(json.dumps(self._until))
            draft.replace(self._file)
