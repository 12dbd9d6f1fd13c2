"""Starting and ending a process that bubblewrap runs, together with all that it has started."""

import asyncio
import contextlib
from collections.abc import Sequence
from subprocess import PIPE
from typing import Any

import psutil

LOOK_SECONDS = 0.02


async def start(argv: Sequence[str], **options: Any) -> asyncio.subprocess.Process:
    """If asyncio's own start is cancelled, it kills bubblewrap. That can leave the sandbox's first process hanging."""
    starting = asyncio.create_task(asyncio.create_subprocess_exec(*argv, stdin=PIPE, stdout=PIPE, cwd="/", **options))
    try:
        return await asyncio.shield(starting)
    except asyncio.CancelledError:
        await end(await starting)
        raise


async def end(bubblewrap: asyncio.subprocess.Process) -> None:
    """Kill the sandbox's first process. Bubblewrap itself then exits, but only once the whole sandbox is empty."""
    while bubblewrap.returncode is None:
        with contextlib.suppress(psutil.Error):
            for first in await asyncio.to_thread(psutil.Process(bubblewrap.pid).children):
                first.kill()
        await asyncio.sleep(LOOK_SECONDS)
