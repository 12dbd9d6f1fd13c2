"""Ending a process that bubblewrap runs, together with all that it has started."""

import asyncio
import contextlib

import psutil

LOOK_SECONDS = 0.02


async def end(bubblewrap: asyncio.subprocess.Process) -> None:
    """Kill the sandbox's first process. Bubblewrap itself then exits, but only once the whole sandbox is empty."""
    while bubblewrap.returncode is None:
        with contextlib.suppress(psutil.Error):
            for first in await asyncio.to_thread(psutil.Process(bubblewrap.pid).children):
                first.kill()
        await asyncio.sleep(LOOK_SECONDS)
