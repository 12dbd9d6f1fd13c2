"""This worker erases old content, if `retention.days` is set."""

import asyncio
import time
from pathlib import Path

import structlog

from config.live import POLL_SECONDS, LiveConfig
from core import retry
from storage.db.database import Database
from storage.retention import erasure

log = structlog.get_logger()

DAY_SECONDS = 24 * 3600
INTERVAL_SECONDS = 3600
RETRY_SECONDS = 60


async def run(db: Database, config: LiveConfig) -> None:
    """Sweep at the start, whenever the setting changes, and each hour. In between, nothing is read."""
    while True:
        days, pause = config.settings.retention.days, float("inf")
        if days:
            cutoff = time.time() - days * DAY_SECONDS
            try:
                complete = await sweep(db, config.settings.data_dir / "outgoing", cutoff)
                db.retries.clear("retention", "sweep")
            except Exception as error:
                await retry.chore_failed(db, "retention", "sweep", error)
                complete = False
            pause = min(INTERVAL_SECONDS if complete else RETRY_SECONDS, max(days * DAY_SECONDS, POLL_SECONDS))
        next_at = time.monotonic() + pause
        while time.monotonic() < next_at and config.settings.retention.days == days:
            await asyncio.sleep(POLL_SECONDS)


async def sweep(db: Database, outgoing: Path, cutoff: float) -> bool:
    """Erase what is older than `cutoff` and not needed. Return False if a reader still keeps some of it on disk."""
    contents, after = 0, 0
    while (batch := await db.write(erasure.erase, cutoff, after)).last:
        contents, after = contents + batch.erased, batch.last
    files = await _remove_copies(db, outgoing, cutoff)
    if contents or files:
        log.info("content_erased", contents=contents, files=files)
    return await db.read(erasure.empty_the_log)


async def _remove_copies(db: Database, outgoing: Path, cutoff: float) -> int:
    if not (old := await asyncio.to_thread(lambda: [path for path in outgoing.glob("*") if _older(path, cutoff)])):
        return 0
    in_use = {Path(path).name for path in await db.read(erasure.files_in_use)}
    unused = [path for path in old if path.name not in in_use]
    for start in range(0, len(unused), erasure.BATCH):
        batch = unused[start : start + erasure.BATCH]
        await db.write(erasure.note_files, [path.name for path in batch], cutoff)
        await asyncio.to_thread(_remove, batch, cutoff)
    return len(unused)


def _remove(paths: list[Path], cutoff: float) -> None:
    for path in paths:
        if _older(path, cutoff):  # The same bytes may have been copied again in the meantime.
            path.unlink(missing_ok=True)


def _older(path: Path, cutoff: float) -> bool:
    try:
        return path.is_file() and path.stat().st_mtime < cutoff
    except FileNotFoundError:
        return False
