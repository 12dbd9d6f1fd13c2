import asyncio
import os

from bot.demo import service

PATIENCE_SECONDS = float(os.environ.get("PATIENCE_SECONDS", 60))


async def until(condition):
    """Waits for a plain or async callable to give something true."""

    async def look():
        found = condition()
        return await found if asyncio.iscoroutine(found) else found

    return await service.until(look, PATIENCE_SECONDS)
