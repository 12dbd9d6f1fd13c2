"""Where a thread's files are in Claude Code's config folder."""

import contextlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from core.runtime import process


@dataclass(frozen=True)
class Home:
    root: Path

    def journal(self, thread_id: str) -> Path:
        """The relay writes this file. Claude Code cannot reach it."""
        return self.root / "carryon" / f"{thread_id}.jsonl"

    def folder(self, thread_id: str) -> Path:
        """This is the only part of the home that the thread's Claude Code sees."""
        return self.root / "projects" / f"carryon-{thread_id}"

    def transcript(self, thread_id: str) -> Path:
        return self.folder(thread_id) / f"{thread_id}.jsonl"

    def create(self, thread_id: str) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.journal(thread_id).parent, self.folder(thread_id)):
            folder.mkdir(parents=True, exist_ok=True)

    def remove(self, thread_id: str) -> None:
        self.journal(thread_id).unlink(missing_ok=True)
        shutil.rmtree(self.folder(thread_id), ignore_errors=True)

    def own_instructions(self) -> str:
        with contextlib.suppress(OSError):
            return (self.root / "CLAUDE.md").read_text("utf-8", errors="replace")
        return ""

    def is_open_elsewhere(self, thread_id: str) -> bool:
        """Claude Code locks no session, but each process lists its own here. Ours list theirs in their sandbox."""
        for path in self.root.glob("sessions/*.json"):
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                listed = json.loads(path.read_bytes())
                entry = process.look_up(int(listed["pid"])) if listed["sessionId"] == thread_id else None
                if entry and (entry.birth or "").endswith(f"/{listed['procStart']}"):
                    return True
        return False
