"""This monitor reports that another host is down. It ignores an absence as short as a restart."""

import time

from config.live import LiveConfig
from core import retry
from core.runtime import host_notices
from storage.db.database import Database

LOOK_SECONDS = 1


async def watch(db: Database, config: LiveConfig) -> None:
    since: dict[str, float] = {}

    async def check() -> None:
        nonlocal since
        away = await db.read(host_notices.awaited) if db.leading else set()
        since = {host: since.get(host, time.monotonic()) for host in away}
        for host, at in since.items():
            if time.monotonic() - at >= config.settings.deadlines.interrupt_seconds:
                await db.write(host_notices.tell_away, host)

    if db.host:
        await retry.repeat(db, "absences", check, LOOK_SECONDS)
