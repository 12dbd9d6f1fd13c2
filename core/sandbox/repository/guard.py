"""Watching each project's repositories for as long as a command may be running there.

A watch opens before a turn, and notes the hooks and settings that exist then: those are the owner's. Whatever appears
while it is open is disarmed, when the turn ends and regularly while background commands go on. Each open watch is a
file in the data folder, so it outlasts a restart.
"""

import asyncio
import contextlib
import hashlib
import json
import os
import time
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

import structlog

from config.live import LiveConfig
from core.agents.types import Access
from core.replies import notify
from core.sandbox.repository import tracking, traps
from core.workspace import git
from core.workspace.git import GitFailed
from storage import notice_types
from storage.db.database import Database
from storage.queries import folders
from storage.states import NoticeKind

log = structlog.get_logger()

SEARCH_SECONDS = 120
REQUESTS_SECONDS = 0.2
ROUND_SECONDS = 5
RECHECK_SECONDS = 60


@dataclass
class _Watch:
    folder: str
    request_id: str
    """This is the latest request in the folder. Its chat is told what is found."""
    skipped: list[str]
    known: list[str]
    checked_at: float = 0
    warned: bool = False


class Guard:
    def __init__(self, db: Database, config: LiveConfig) -> None:
        self._db, self._config = db, config
        self._files = config.settings.data_dir / "repositories"
        self._watches: dict[str, _Watch] = {}
        self._locks = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._opened = asyncio.Event()
        for file in self._files.glob("*.json"):
            with contextlib.suppress(ValueError):  # A power cut may have emptied it.
                watch = _Watch(**json.loads(file.read_bytes()))
                self._watches[watch.folder] = watch

    async def open(self, access: Access, request_id: str) -> None:
        """Raise GitFailed or OSError if the folder cannot be searched."""
        folder, settings = access.folder, self._config.settings
        closed = (*access.hidden, settings.shared_dir)
        skipped = sorted(str(path) for path in closed if folder in path.parents)
        if (earlier := self._watches.get(str(folder))) and earlier.skipped != skipped:
            await self.check(str(folder), close=True)
        async with self._locks[str(folder)]:
            if not (watch := self._watches.get(str(folder))):
                found = await self._survey(folder, skipped)
                watch = _Watch(str(folder), request_id, skipped, [it.digest for it in (*found.traps, *found.closed)])
            watch.request_id, watch.checked_at, watch.warned = request_id, time.time(), False
            self._files.mkdir(exist_ok=True)
            (draft := self._file(watch).with_suffix(".new")).write_text(json.dumps(asdict(watch)))
            draft.replace(self._file(watch))
            self._watches[watch.folder] = watch
            self._opened.set()

    async def check(self, folder: str, close: bool) -> None:
        """Disarm what is new, and tell the chat. With `close`, the caller knows that no command is running there."""
        async with self._locks[folder]:
            if not (watch := self._watches.get(folder)):
                return
            watch.checked_at = time.time()
            disarmed, complete = await self._disarm(watch)
            if disarmed:
                log.warning("git_disarmed", request=watch.request_id, files=len(disarmed))
                await self._db.write(notify.tell_if_known, watch.request_id, notice_types.GitDisarmed(disarmed))
            if not complete and not watch.warned:
                log.error("git_unchecked", request=watch.request_id)
                await self._db.write(notify.tell_if_known, watch.request_id, NoticeKind.GIT_UNCHECKED)
                watch.warned = True
            if close and complete:
                self._file(self._watches.pop(folder)).unlink(missing_ok=True)

    async def answer_requests(self) -> None:
        """Make one round of the watched repositories. It waits while there are none."""
        if not self._watches:
            self._opened.clear()
            await self._opened.wait()
        await asyncio.sleep(REQUESTS_SECONDS)
        for store in {store for folder in self._watches for store in git.stores(Path(folder))[:1]}:
            await tracking.answer(self._config.settings, store)

    async def check_background(self) -> None:
        """Check each watched folder that has had no turn and no check for a while."""
        for watch in [it for it in self._watches.values() if time.time() - it.checked_at > RECHECK_SECONDS]:
            opened_for = watch.request_id
            turn, commands = await self._db.read(folders.activity, watch.folder, opened_for)
            if not turn and watch.request_id == opened_for:
                await self.check(watch.folder, close=not commands)

    async def _disarm(self, watch: _Watch) -> tuple[list[str], bool]:
        """Return the files that were disarmed, and whether nothing else may be left."""
        try:
            found = await self._survey(Path(watch.folder), watch.skipped)
        except (GitFailed, OSError):
            return [], False
        known, new, disarmed = set(watch.known), defaultdict(list), []
        for trap in (trap for trap in found.traps if trap.digest not in known):
            new[trap.path].append(trap)
        for path, planted in new.items():
            with contextlib.suppress(GitFailed, OSError):
                await traps.disarm(self._config.settings, path, planted)
                disarmed.append(os.fsencode(path).decode(errors="replace").removeprefix(f"{watch.folder}/"))
        return disarmed, len(disarmed) == len(new) and all(folder.digest in known for folder in found.closed)

    async def _survey(self, folder: Path, skipped: list[str]) -> traps.Survey:
        try:
            async with asyncio.timeout(SEARCH_SECONDS):
                return await traps.survey(self._config.settings, folder, skipped)
        except TimeoutError:
            raise GitFailed(
                f"{folder} could not be searched for git folders within {SEARCH_SECONDS} s. "
                "Name its largest parts in the project's hidden_roots."
            ) from None

    def _file(self, watch: _Watch) -> Path:
        return self._files / f"{hashlib.sha256(os.fsencode(watch.folder)).hexdigest()}.json"
