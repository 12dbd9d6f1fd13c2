"""The watcher on real files, and the rule that excuses a failure by its trace."""

import mmap
import os
import random
import re
import shutil
from pathlib import Path

import pytest

from core.agents.types import Call, CallKind, CallStatus
from core.readback.judge import judge
from core.traces import change_log, disposable, tracer
from core.traces.disposable import Layout
from core.traces.watcher import Watcher
from storage.states import Reach
from storage.values import Trace
from tests.core.test_judge import inventory, seen

linux_only = pytest.mark.skipif(not tracer.SUPPORTED, reason="inotify is Linux's")


class Watched:
    def __init__(self, folder):
        self.root, self.spool = folder / "project", folder / "spool"
        for made in (self.root / "src", self.spool):
            made.mkdir(parents=True)
        (self.root / "src" / "a").write_text("old")
        self.watcher = Watcher([self.root], [], self.spool)

    def hook(self, name):
        """Write a record as the witness does, and return its time."""
        (draft := self.spool / name).touch()
        return draft.rename(self.spool / f"{name}.json").stat().st_mtime

    def between(self, start, end, at=0):
        self.watcher.catch_up()
        found = self.watcher.changes(start, [end], at)
        return found if found is None else {os.path.relpath(path, self.root) for path in found}


@pytest.fixture
def watched(tmp_path):
    yield (watched := Watched(tmp_path))
    watched.watcher.close()


def snapshot(root):
    return {str(path.relative_to(root)): path.is_file() and path.read_bytes() for path in root.rglob("*")}


def change_something(root, dice):
    paths = sorted(root.rglob("*"))
    folder = dice.choice([root, *filter(Path.is_dir, paths)])
    new, files = folder / f"n{dice.randrange(10**9)}", [*filter(Path.is_file, paths)]
    match dice.choice(["file", "folder", "write", "write", "mmap", "remove", "move", "nothing"]):
        case "file":
            new.write_text("new")
        case "folder":
            (new / "inner").mkdir(parents=True)
            (new / "inner" / "file").write_text("new")
        case "write" if files:
            status = (file := dice.choice(files)).stat()
            file.write_bytes(dice.randbytes(status.st_size))
            os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
        case "mmap" if files:
            with dice.choice(files).open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
                memory[:] = dice.randbytes(len(memory))
        case "remove" if paths:
            shutil.rmtree(path) if (path := dice.choice(paths)).is_dir() else path.unlink()
        case "move" if paths and not new.is_relative_to(path := dice.choice(paths)):
            path.rename(new)


@linux_only
@pytest.mark.parametrize("seed", range(200))
def test_no_call_that_changed_anything_has_an_empty_trace_however_late_the_queue_is_read(watched, seed):
    dice, calls = random.Random(seed), []
    for number in range(30):
        before, at = snapshot(watched.root), watched.hook(f"pre{number}")
        for _ in range(dice.randrange(3)):
            change_something(watched.root, dice)
        watched.hook(f"post{number}")
        calls.append((at, snapshot(watched.root) != before))
        if dice.random() < seed / 200:
            watched.watcher.catch_up()
    traced = [watched.between(f"pre{number}", f"post{number}", at) != set() for number, (at, _) in enumerate(calls)]
    assert [number for number, (_, changed) in enumerate(calls) if changed and not traced[number]] == []


@linux_only
def test_a_call_gets_its_own_changes_and_those_of_calls_that_overlap(watched):
    for step in ("pre1", "one", "post1", "pre2", "pre3", "three", "post3", "post2", "pre4", "post4", "five"):
        watched.hook(step) if step.startswith("p") else (watched.root / step).touch()
    assert [watched.between(f"pre{it}", f"post{it}") for it in range(1, 6)] == [
        {"one"},
        {"three"},
        {"three"},
        set(),
        None,
    ]


@linux_only
def test_reading_and_temporary_files_leave_no_trace(watched):
    at = watched.hook("pre") + 1
    (watched.root / "src" / "a").open("r+").close()
    (watched.root / "tmp" / "inner").mkdir(parents=True)
    watched.watcher.catch_up()
    (watched.root / "tmp" / "inner" / "file").touch()
    shutil.rmtree(watched.root / "tmp")
    watched.hook("post")
    assert watched.between("pre", "post", at) == set()


@linux_only
def test_an_overflow_is_a_gap_and_later_calls_are_measured_again(watched):
    watched.hook("pre1")
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())):
        (watched.root / "src" / ("a" if number % 2 else ".")).chmod(0o700)
    (watched.root / "unwatched").mkdir()
    watched.watcher.catch_up()
    watched.hook("post1")
    watched.hook("pre2")
    (watched.root / "unwatched" / "file").touch()
    watched.hook("post2")
    assert (watched.between("pre1", "post1"), watched.between("pre2", "post2")) == (None, {"unwatched/file"})


@linux_only
def test_too_many_changes_are_a_gap(watched, monkeypatch):
    monkeypatch.setattr(change_log, "MAX_PATHS", 10)
    watched.hook("pre")
    for number in range(11):
        (watched.root / str(number)).touch()
    watched.hook("post")
    assert watched.between("pre", "post") is None


@pytest.mark.parametrize(
    ("path", "cache"),
    [
        ("/build/p/src/a.py", False),
        ("/build/p/src/__pycache__/a.pyc", True),
        ("/build/p/builder/a", False),
        ("/build/p/.git/refs/heads/build", False),
        ("/build/p/vendor/x/.git/refs/heads/dist", False),
        ("/build/p/logs/dev.log", True),
        ("/build/p/dev.log\nx", False),
        ("/build/p/out/a", True),
        ("/build/p/src/out/a", False),
    ],
)
def test_which_paths_are_caches(path, cache):
    layout = Layout((Path("/build/p"),), (Path("/build/p/.git"),), ("*.log", "/out"))
    assert bool(disposable.in_caches([path], layout, ())) == cache


def test_the_docs_list_the_caches():
    listed = (
        (Path(__file__).parents[2] / "docs" / "holds.md").read_text("utf-8").split("at any depth:")[1].split(";")[0]
    )
    assert tuple(re.findall(r"`([^`]+)`", listed)) == disposable.CACHES


def test_no_failure_with_a_trace_or_without_a_measurement_is_excused_for_leaving_none():
    dice, excused = random.Random(0), 0
    traces = [None, *(Trace(changed, reach) for changed in (0, 1, 60) for reach in Reach)]
    for _ in range(3000):
        names, policy = [f"c{it}" for it in range(dice.randint(1, 6))], dice.choice(["strict", "careful"])
        calls = [
            Call(name, kind, dice.choice(list(CallStatus)), dice.choice([None, -1, 1, 2, 124, 127, 128, 137]))
            for name in names
            for kind in [dice.choice([CallKind.COMMAND, CallKind.FILE_CHANGE, CallKind.OTHER_EFFECT])]
        ]
        tools = {CallKind.COMMAND: "shell", CallKind.FILE_CHANGE: "edit", CallKind.OTHER_EFFECT: "mcp"}
        witnessed = [seen(call.id, f"./{call.id}", tools[call.kind], dice.random() < 0.8) for call in calls]
        measured = {name: trace for name in names if (trace := dice.choice(traces))}
        running = tuple(name for name in names if dice.random() < 0.1)
        readback = judge(inventory(*calls, witnessed=witnessed, traces=measured, running=running), policy)

        failed = [it for it in calls if it.status in (CallStatus.FAILED, CallStatus.TERMINATED)]
        harmless = {
            it.id
            for it in failed
            if measured.get(it.id) == Trace(0, Reach.SANDBOX) and it.id not in running and tools[it.kind] != "mcp"
        }
        allowed = harmless if policy == "careful" else set()
        assert {excuse.ref for excuse in readback.excuses} == allowed
        assert {it.id for it in failed} - allowed <= {finding.ref for finding in readback.findings}
        excused += len(allowed)
    assert excused > 50
