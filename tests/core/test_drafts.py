"""Several turns may write the same file at once, each on a thread of its own."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from core.sandbox.repository import tracking
from core.turns import send_file


@pytest.mark.parametrize(
    "write",
    [
        lambda folder: tracking.install(SimpleNamespace(shared_dir=folder)) / "git",
        lambda folder: Path(send_file.copy(folder, "a.txt", (), folder / "outgoing")["path"]),
    ],
    ids=["the script for git", "a file to send"],
)
def test_two_threads_that_write_one_file_both_succeed(tmp_path, monkeypatch, write):
    (tmp_path / "a.txt").write_text("text")
    both_have_a_draft, replace = threading.Barrier(2, timeout=30), Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: (both_have_a_draft.wait(), replace(*paths)))
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(write, [tmp_path] * 2)
    assert first == second and [*first.parent.iterdir()] == [first] and first.read_text()
