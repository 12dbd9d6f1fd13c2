"""Filling a change log from Linux's inotify.

The witness's spool is watched in the same queue as the folders. Each record of a hook therefore arrives in its true
order among the changes, however late the queue is read, and no command has to wait for Carryon.
"""

import math
import os
import threading
from collections.abc import Collection, Iterator
from enum import Enum, auto
from pathlib import Path

from inotify_simple import Event, INotify, flags

from core.runtime.witness import record_id
from core.traces.change_log import Change, ChangeLog, lineage

CACHE_TAG = "CACHEDIR.TAG"

_CHANGES = {
    flags.CREATE: Change.CREATED,
    flags.MOVED_TO: Change.REPLACED,
    flags.MODIFY: Change.WRITTEN,
    flags.ATTRIB: Change.WRITTEN,
    flags.DELETE: Change.REMOVED,
    flags.MOVED_FROM: Change.REMOVED,
}
_ANY_CHANGE = sum(_CHANGES)
_MASK = _ANY_CHANGE | flags.CLOSE_WRITE | flags.ONLYDIR | flags.DONT_FOLLOW | flags.EXCL_UNLINK


class _Coverage(Enum):
    COMPLETE = auto()
    LOST = auto()
    """The queue has overflowed, so a new folder may have no watch."""
    RESTORED = auto()
    """Every folder is watched again, but the queue may still hold marks from before that."""
    LOST_FOR_GOOD = auto()


class Watcher:
    """Its methods block, and may be called from any thread. It raises OSError if it cannot watch every folder."""

    def __init__(self, roots: Collection[Path], skipped: Collection[Path], spool: Path) -> None:
        self._roots = {*map(str, roots)}
        self._skipped = {*map(str, skipped)} - self._roots
        self._log, self._lock = ChangeLog(), threading.Lock()
        self._folders: dict[int, str] = {}
        self._tagged: set[str] = set()
        self._unseen: dict[str, float] = {}
        """These new folders were watched late. Each has the newest ctime that was found in it."""
        self._coverage = _Coverage.COMPLETE
        self._inotify = INotify()
        try:
            self._spool = self._inotify.add_watch(spool, flags.MOVED_TO)
            self._watch_roots()
        except OSError:
            self._inotify.close()
            raise

    def fileno(self) -> int:
        return int(self._inotify.fileno())

    def close(self) -> None:
        with self._lock:
            self._inotify.close()

    def catch_up(self) -> None:
        """The second read ends any doubt that the first has raised, before the next call begins."""
        with self._lock:
            self._read()
            self._read()

    def mark(self, name: str) -> None:
        """Put a mark after all that has happened so far."""
        with self._lock:
            self._read()
            self._mark(name)

    def changes(self, start: str, ends: Collection[str], began_at: float) -> dict[str, bool] | None:
        """Return `ChangeLog.between` a mark and the first of `ends` after it, or None if that was not measured."""
        with self._lock:
            if (first := self._log.place_of(start)) is None:
                return None
            places = [place for end in ends if (place := self._log.place_of(end)) is not None and place >= first]
            return self._log.between(first, min(places), began_at) if places else None

    def tagged_folders(self) -> set[str]:
        """Return the folders that had a cache tag from the start, or got one as they were created."""
        with self._lock:
            return set(self._tagged)

    def _read(self) -> None:
        """Read all that is in the queue. What was missed before a folder was watched lies within the next read."""
        if self._inotify.closed:
            return
        if self._coverage is _Coverage.LOST:
            self._watch_again()
        unseen = dict(self._unseen)
        for event in self._inotify.read(timeout=0):
            try:
                self._take(event)
            except OSError:  # The limit on watches may be reached.
                self._lose_track(_Coverage.LOST_FOR_GOOD)
        self._unseen = {path: ctime for path, ctime in self._unseen.items() if unseen.get(path) != ctime}
        if self._coverage is _Coverage.RESTORED:
            self._coverage = _Coverage.COMPLETE

    def _take(self, event: Event) -> None:
        if event.mask & (flags.Q_OVERFLOW | flags.UNMOUNT):
            self._lose_track(_Coverage.LOST)
        elif event.wd == self._spool:
            self._mark(record_id(Path(event.name)))
        elif event.mask & flags.IGNORED:
            self._folders.pop(event.wd, None)
        elif folder := self._folders.get(event.wd):
            self._note(folder, event)

    def _note(self, folder: str, event: Event) -> None:
        path = f"{folder}/{event.name}".rstrip("/")
        if event.mask & flags.CLOSE_WRITE:  # A write through mmap has no event of its own, but it sets the ctime.
            self._log.add_doubt(path, _ctime(path))
            return
        self._log.add(path, change := _CHANGES[event.mask & _ANY_CHANGE])
        if change is Change.REMOVED:
            self._unseen.pop(path, None)
        elif change is not Change.WRITTEN and event.mask & flags.ISDIR:
            self._unseen[path] = self._watch_new(path)
        elif event.name == CACHE_TAG and self._log.was_just_created(folder):
            self._tagged.add(folder)

    def _mark(self, name: str) -> None:
        self._log.mark(name)
        if self._coverage is not _Coverage.COMPLETE:
            self._log.add_gap()
        for path, ctime in self._unseen.items():
            self._log.add_doubt(path, ctime)

    def _lose_track(self, coverage: _Coverage) -> None:
        if self._coverage is not _Coverage.LOST_FOR_GOOD:
            self._coverage = coverage
        self._log.add_gap()

    def _watch_again(self) -> None:
        tagged = set(self._tagged)
        try:
            self._watch_roots()
            self._coverage = _Coverage.RESTORED
        except OSError:
            self._coverage = _Coverage.LOST_FOR_GOOD
        self._tagged = tagged

    def _watch_roots(self) -> None:
        for root in self._roots:
            if self._roots.isdisjoint([*lineage(root)][1:]) or not self._skipped.isdisjoint(lineage(root)):
                for _ in self._walk(root):
                    pass

    def _watch_new(self, folder: str) -> float:
        """Watch a folder that has just appeared, log what it holds already, and return its newest ctime."""
        newest = 0.0
        for entry in self._walk(folder):
            self._log.add(entry.path, Change.CREATED)
            newest = max(newest, _ctime(entry.path))
        return max(newest, _ctime(folder))

    def _walk(self, top: str) -> Iterator[os.DirEntry[str]]:
        """Yield all that is under a folder. Each folder is watched before it is listed, so nothing is missed."""
        left = [top]
        while left:
            if (folder := left.pop()) in self._skipped:
                continue
            try:
                self._folders[self._inotify.add_watch(folder, _MASK)] = folder
                entries = list(os.scandir(folder))
            except (FileNotFoundError, NotADirectoryError):
                continue
            except PermissionError:
                if os.access(folder, os.X_OK):  # A command could write in it without listing it.
                    raise
                continue
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    left.append(entry.path)
                elif entry.name == CACHE_TAG and folder not in self._roots:
                    self._tagged.add(folder)
                yield entry


def _ctime(path: str) -> float:
    """What is gone by now may have changed at any time."""
    try:
        return os.lstat(path).st_ctime
    except (FileNotFoundError, NotADirectoryError):
        return math.inf
