"""Watching all that a thread's commands may write, and storing the trace of each call that has ended.

The watches live in this process. A call that began or ended while Carryon was down gets no trace.
"""

import asyncio
import os
import sys
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import structlog

from config.live import LiveConfig
from config.settings import Settings
from core.agents.base import Agent
from core.agents.types import Call, CallKind, CallStatus, Sandbox
from core.runtime.witness import Spool
from core.sandbox import package_tools
from core.traces import actions as trace_actions
from core.traces import disposable
from core.traces.actions import Measured
from core.traces.change_log import lineage
from core.traces.disposable import Layout
from core.traces.watcher import Watcher
from core.workspace import git
from storage.db.database import Database
from storage.queries import traces
from storage.queries.traces import Untraced

log = structlog.get_logger()

SUPPORTED = sys.platform == "linux"
SWEEP_SECONDS = 60
REST_SECONDS = 0.01
"""The queue is read at most this often, so that a build does not keep a thread busy."""

_MEASURED = (CallKind.COMMAND, CallKind.FILE_CHANGE)
"""Other tools, such as those of an MCP server, do not run in the sandbox."""
_ENDED = (CallStatus.SUCCEEDED, CallStatus.FAILED, CallStatus.TERMINATED, CallStatus.NOT_RUN)


@dataclass
class _Watch:
    watcher: Watcher
    sandbox: Sandbox
    layout: Layout
    reading: asyncio.Task[None]
    since: float
    used_at: float = field(default_factory=time.monotonic)
    storing: asyncio.Lock = field(default_factory=asyncio.Lock)


class Tracer:
    def __init__(self, db: Database, config: LiveConfig, agent: Agent, spool: Spool) -> None:
        self._db, self._config, self._agent, self._spool = db, config, agent, spool
        self._watches: dict[str, _Watch] = {}

    async def watch(self, thread_id: str, settings: Settings, project: str, sandbox: Sandbox) -> None:
        """Begin before a turn is sent. If the folders cannot be watched, the turn runs unmeasured."""
        access, caches = sandbox.access, package_tools.cache_folder(settings, project)
        roots = tuple(root for root in access.writable if not root.is_relative_to(caches))
        layout = Layout(roots, git.stores(access.folder), settings.projects[project].caches)
        if (earlier := self._watches.get(thread_id)) and (earlier.sandbox, earlier.layout) == (sandbox, layout):
            earlier.used_at = time.monotonic()
            return
        await self.close(thread_id)
        if not SUPPORTED:
            return
        try:
            watcher = await asyncio.to_thread(Watcher, roots, (*access.hidden, settings.shared_dir), self._spool.folder)
        except OSError as error:
            fix = "raise the sysctls fs.inotify.max_user_watches and max_user_instances"
            log.warning("folder_not_watched", project=project, error=str(error), fix=fix)
            return
        self._watches[thread_id] = _Watch(watcher, sandbox, layout, asyncio.create_task(_read(watcher)), time.time())

    async def call_ended(self, thread_id: str, call_id: str) -> None:
        """The hook after a call does not run for one that ends in the background, so its end is marked here."""
        if watch := self._watches.get(thread_id):
            await asyncio.to_thread(watch.watcher.mark, _end_of(call_id))

    async def store(self, thread_id: str, calls: Iterable[Call] = ()) -> None:
        """Store the trace of each collected call that has ended. The agent's `calls` may show more ends."""
        if not (watch := self._watches.get(thread_id)):
            return
        async with watch.storing:
            untraced = await self._db.read(traces.untraced, thread_id, watch.since)
            if not (untraced := [it for it in untraced if self._agent.kind_of(it.tool) in _MEASURED]):
                return
            ended = {call.id for call in calls if call.status in _ENDED}
            changes = await asyncio.to_thread(_changes, watch.watcher, untraced, ended)
            if measured := await self._measure(watch, changes):
                await self._db.write(trace_actions.store, measured, watch.sandbox.network)

    async def close(self, thread_id: str) -> None:
        if watch := self._watches.pop(thread_id, None):
            watch.reading.cancel()

    async def sweep(self) -> None:
        """Store what long turns have so far, and close the watches whose turns and background commands have ended."""
        if self._watches:
            await self._spool.collect()
        for thread_id, watch in list(self._watches.items()):
            in_use = await self._db.read(traces.may_be_writing, thread_id)
            await self.store(thread_id)
            if (
                not in_use
                and time.monotonic() - watch.used_at > SWEEP_SECONDS
                and self._watches.get(thread_id) is watch
            ):
                await self.close(thread_id)

    async def aclose(self) -> None:
        reading = [watch.reading for watch in self._watches.values()]
        for thread_id in list(self._watches):
            await self.close(thread_id)
        await asyncio.gather(*reading, return_exceptions=True)

    async def _measure(self, watch: _Watch, changes: Mapping[str, Mapping[str, bool]]) -> list[Measured]:
        layout = watch.layout

        def in_caches() -> dict[Path | None, list[str]]:
            paths = {path for of_call in changes.values() for path in of_call}
            return disposable.by_repository(disposable.in_caches(paths, layout, watch.watcher.tagged_folders()))

        def measured(witness_id: str, ignored: set[str]) -> Measured:
            kept = {path: gone for path, gone in changes[witness_id].items() if path not in ignored}
            files = _for_people(disposable.without_git_scratch(kept, layout), watch.sandbox.access.folder)
            return Measured(witness_id, files, *disposable.git_operations(kept, layout))

        ignored = await disposable.untracked(self._config.settings, await asyncio.to_thread(in_caches))
        # The sandbox may remove these only after a killed command has ended, or while another one runs.
        ignored |= {str(root / name) for root in layout.roots for name in self._agent.placeholders}
        return await asyncio.to_thread(lambda: [measured(witness_id, ignored) for witness_id in changes])


async def _read(watcher: Watcher) -> None:
    loop, readable, queue = asyncio.get_running_loop(), asyncio.Event(), watcher.fileno()
    try:
        while True:
            loop.add_reader(queue, readable.set)
            try:
                await readable.wait()
            finally:
                loop.remove_reader(queue)
            readable.clear()
            await asyncio.to_thread(watcher.catch_up)
            await asyncio.sleep(REST_SECONDS)
    finally:
        await asyncio.to_thread(watcher.close)


def _end_of(call_id: str) -> str:
    return f"end of {call_id}"


def _changes(watcher: Watcher, untraced: list[Untraced], ended: Collection[str]) -> dict[str, dict[str, bool]]:
    watcher.catch_up()
    for call in untraced:
        if call.call_id in ended:
            watcher.mark(_end_of(call.call_id))
    found = {it.before: watcher.changes(it.before, (*it.after, _end_of(it.call_id)), it.at) for it in untraced}
    return {witness_id: changes for witness_id, changes in found.items() if changes is not None}


def _for_people(paths: list[str], folder: Path) -> list[str]:
    """Leave out a folder if something in it is named, and put git's own files last."""
    above = {parent for path in paths for parent in [*lineage(path)][1:]}
    names = (
        os.fsencode(path.removeprefix(f"{folder}/")).decode(errors="replace") for path in paths if path not in above
    )
    return sorted(names, key=lambda name: (".git/" in name, "logs/" in name, name))
