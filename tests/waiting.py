import asyncio
import itertools
import os
import time

from tests.support.clock import clock

PATIENCE_SECONDS = float(os.environ.get("PATIENCE_SECONDS", 60))
LOOK_SECONDS = 0.04
SLOWEST_LOOK_SECONDS = 0.5


async def until(condition):
    """Wait for a plain or async callable to give something true. The limit is in real time, whatever the clock says."""
    deadline, looks = time.perf_counter() + PATIENCE_SECONDS, itertools.count()
    while True:
        found = condition()
        if found := await found if asyncio.iscoroutine(found) else found:
            return found
        if time.perf_counter() > deadline:
            raise TimeoutError
        if clock.skips:  # Each look slows a service in this process, and a longer pause costs almost no real time.
            await asyncio.sleep(min(next(looks) * LOOK_SECONDS, SLOWEST_LOOK_SECONDS))
            await clock.idle(SLOWEST_LOOK_SECONDS)
        else:
            await asyncio.sleep(LOOK_SECONDS)
