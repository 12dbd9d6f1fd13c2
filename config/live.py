"""This module reloads the settings of a running service whenever the file is saved."""

import asyncio
from pathlib import Path

import structlog

from config import revocations
from config.reader import ConfigError, read
from config.settings import Settings

log = structlog.get_logger()

NEED_RESTART = ("data_dir", "shared_dir", "database", "host", "lark", "server", "metrics", "codex", "claude")
POLL_SECONDS = 1.0


class LiveConfig:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._stamp = self._stat()
        self.settings = read(self.path, Settings)
        """These are the last valid settings, without any access that a later, broken file has revoked."""
        self._valid = self.settings
        self.broken = False
        """This is true if the file has since been saved in a state that cannot be used."""
        self.changed = asyncio.Event()
        self._reading = asyncio.Lock()
        self._warn_of_disabled_projects()

    async def current(self) -> Settings:
        """Return the settings. Check the file first, so that no decision uses a grant that is already revoked."""
        async with self._reading:
            stamp = self._stat()
            # A broken file is read again even if unchanged: the fix may be in its permissions.
            if stamp != self._stamp or self.broken:
                await self._reload(edited=stamp != self._stamp)
                self._stamp = stamp
        return self.settings

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await self.current()

    def _stat(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_ctime_ns

    def _after_revocations(self) -> Settings:
        """Apply the broken file's revocations.

        A missing or empty file changes nothing, because some editors leave the file so while they save it.
        """
        try:
            text = self.path.read_text("utf-8-sig", errors="replace")
        except PermissionError:  # The unreadable file may contain a revocation.
            return revocations.apply(self._valid, "")
        except OSError:
            return self.settings
        return revocations.apply(self._valid, text) if text else self.settings

    def _warn_of_disabled_projects(self) -> None:
        for name, project in self.settings.local_projects.items():
            if project.fault:
                log.warning("project_disabled", project=name, cause=project.fault)

    async def _reload(self, edited: bool) -> None:
        try:
            saved = await asyncio.to_thread(read, self.path, Settings)
        except ConfigError as error:
            if edited:
                log.error("config_broken", error=str(error), effect="only revocations apply; continuations hold")
            narrowed = self._after_revocations()
            if edited or narrowed != self.settings:
                self.changed.set()
            self.settings, self.broken = narrowed, True
            return
        kept = {key: getattr(self.settings, key) for key in NEED_RESTART}
        if waiting := [key for key, value in kept.items() if getattr(saved, key) != value]:
            log.warning("config_needs_restart", keys=waiting)
        self.settings, self.broken = saved.model_copy(update=kept), False
        self._valid = self.settings
        log.info("config_reloaded")
        self._warn_of_disabled_projects()
        self.changed.set()
