import os
from pathlib import Path

import psutil

from core.codex.process import Process
from tests.journeys.world import until


async def test_a_reused_pid_is_not_signalled_and_ending_reaches_descendants(tmp_path):
    process = Process.spawn(["/bin/sh", "-c", "sleep 600 & wait"], dict(os.environ), Path("/"), tmp_path / "log")
    try:
        (child,) = await until(psutil.Process(process.pid).children)
        assert await Process(process.pid, "an earlier process's birth").end()
        assert process.alive
    finally:
        assert await process.end()
    assert not process.alive
    assert not child.is_running() or child.status() == "zombie"
