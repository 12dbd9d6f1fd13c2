"""The changes in a folder, in their order, cut into segments by marks such as the start and the end of a call.

It is pure, and does no I/O. A call's changes are those of all the segments between its two marks, so calls that overlap
share theirs.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

MAX_PATHS = 200_000
"""A segment that takes the log past this size is dropped, and becomes a gap."""


class Change(Enum):
    CREATED = auto()
    """The path did not exist before."""
    REPLACED = auto()
    """Something was moved to the path, which may have existed before."""
    WRITTEN = auto()
    REMOVED = auto()


@dataclass(frozen=True)
class Net:
    """The sum of several changes to one path."""

    new: bool
    gone: bool | None
    """It is None if the path was only written."""

    def then(self, later: "Net") -> "Net":
        return Net(self.new, self.gone if later.gone is None else later.gone)


_NET = {
    Change.CREATED: Net(new=True, gone=False),
    Change.REPLACED: Net(new=False, gone=False),
    Change.WRITTEN: Net(new=False, gone=None),
    Change.REMOVED: Net(new=False, gone=True),
}


@dataclass
class _Segment:
    changes: dict[str, Net] = field(default_factory=dict)
    doubts: dict[str, float] = field(default_factory=dict)
    gap: bool = False

    def __len__(self) -> int:
        return len(self.changes) + len(self.doubts) + self.gap


class ChangeLog:
    def __init__(self) -> None:
        self._segments = [_Segment()]
        self._marks: dict[str, int] = {}
        self._earlier_paths = 0

    def mark(self, name: str) -> None:
        if size := len(self._segments[-1]):
            self._earlier_paths += size
            self._segments.append(_Segment())
        self._marks.setdefault(name, len(self._segments) - 1)

    def place_of(self, mark: str) -> int | None:
        return self._marks.get(mark)

    def add(self, path: str, change: Change) -> None:
        if self._has_room():
            _sum_into(self._segments[-1].changes, path, _NET[change])

    def add_doubt(self, path: str, ctime: float) -> None:
        """The path may have changed. It did not, for a call that began after `ctime`."""
        if self._has_room():
            self._segments[-1].doubts[path] = ctime

    def add_gap(self) -> None:
        self._segments[-1] = _Segment(gap=True)

    def was_just_created(self, path: str) -> bool:
        return path in (changes := self._segments[-1].changes) and changes[path].new

    def between(self, start: int, end: int, began_at: float) -> dict[str, bool] | None:
        """Map each path that changed between two places to whether it is gone. Return None if there is a gap.

        A temporary file or folder, which came and went, has not changed.
        """
        segments = self._segments[start:end]
        if any(segment.gap for segment in segments):
            return None
        net: dict[str, Net] = {}
        for segment in segments:
            for path, change in segment.changes.items():
                _sum_into(net, path, change)
            for path in (path for path, ctime in segment.doubts.items() if ctime >= began_at):
                _sum_into(net, path, _NET[Change.WRITTEN])
        temporary = {path for path, change in net.items() if change.new and change.gone}
        return {path: bool(change.gone) for path, change in net.items() if temporary.isdisjoint(lineage(path))}

    def _has_room(self) -> bool:
        if self._earlier_paths + len(self._segments[-1]) >= MAX_PATHS:
            self.add_gap()
        return not self._segments[-1].gap


def _sum_into(changes: dict[str, Net], path: str, change: Net) -> None:
    changes[path] = changes[path].then(change) if path in changes else change


def lineage(path: str) -> Iterator[str]:
    """Yield an absolute path and each folder above it, without the root."""
    while path != os.sep and path:
        yield path
        path = path.rpartition(os.sep)[0]
