import asyncio
import os
import time

from tests.support.clock import clock

PATIENCE_SECONDS = float(os.environ.get("PATIENCE_SECONDS", 60))
LOOK_SECONDS = 0.04
BUSY_LOOK_SECONDS = 1
"""A service in this process is slowed by each look, so the next one waits this long for it to be idle."""


async def until(condition):
    """Wait for a plain or async callable to give something true. The limit is in real time, whatever the clock says."""
    deadline = time.perf_counter() + PATIENCE_SECONDS
    while True:
        found = condition()
        if found := await found if asyncio.iscoroutine(found) else found:
            return found
        if time.perf_counter() > deadline:
            raise TimeoutError
        await asyncio.sleep(LOOK_SECONDS)
        await clock.idle(BUSY_LOOK_SECONDS)
