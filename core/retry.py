"""The one policy for a step that keeps failing.

An outage is waited out, and is shown as stuck once it lasts. Any other failure is a fault. After a few of those, the
job is given up, or an alarm is raised if it must not end. `Worker` does this for the jobs in the database, and the
functions here do it for loops and for single calls.
"""

import asyncio
import contextlib
import errno
from collections.abc import Awaitable, Callable, Hashable
from typing import TypeVar

import structlog
from sqlalchemy.exc import OperationalError

from core import give_up
from core.agents.errors import AgentError, HistoryTooLong, Refused
from storage.db.database import Database
from storage.db.retries import MAX_FAULTS, PROMPT_SECONDS, Cause

log = structlog.get_logger()

T = TypeVar("T")
Errors = tuple[type[Exception], ...]

_SHORTAGES = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN}


def cause_of(error: Exception, outages: Errors = ()) -> Cause:
    """`outages` are the errors by which a service that the core does not know says that it cannot be used."""
    if isinstance(error, Refused | HistoryTooLong):
        return Cause.REFUSAL
    shortage = isinstance(error, OSError) and error.errno in _SHORTAGES
    return Cause.OUTAGE if shortage or isinstance(error, (OperationalError, AgentError, *outages)) else Cause.FAULT


async def attempt(db: Database, worker: str, key: Hashable, chore: Callable[[], Awaitable[object]]) -> float:
    """Try a chore that belongs to no chat, and return how long to wait before it is tried again, or 0 if it is done."""
    try:
        await chore()
    except Exception as error:
        return await chore_failed(db, worker, key, error)
    db.retries.clear(worker, key)
    return 0


async def chore_failed(db: Database, worker: str, key: Hashable, error: Exception) -> float:
    """A chore is never given up, and has no chat to tell. Its alarm goes to the log and on the record."""
    failures = db.retries.failed(worker, key, error, cause := cause_of(error))
    if cause is not Cause.OUTAGE and failures.faults == MAX_FAULTS:
        log.error("job_stuck", worker=worker, key=key)
        with contextlib.suppress(Exception):  # The log and /readyz still show it.
            await db.write(give_up.chore_alarm, worker, str(key), type(error).__name__)
    return failures.pause


async def repeat(
    db: Database, worker: str, chore: Callable[[], Awaitable[object]], seconds: float = 0, key: str = "round"
) -> None:
    """Do a chore for as long as the service runs, with this pause after each round."""
    while True:
        await asyncio.sleep(max(seconds, await attempt(db, worker, key, chore)))


async def persist(db: Database, worker: str, key: Hashable, call: Callable[[], Awaitable[T]], answers: Errors) -> T:
    """Return what `call` returns. Raise its error once it is hopeless, or at once if that is one of its `answers`."""
    try:
        while True:
            try:
                return await call()
            except answers:
                raise
            except Exception as error:
                if (failures := db.retries.failed(worker, key, error, cause_of(error))).hopeless:
                    raise
            await asyncio.sleep(min(failures.pause, PROMPT_SECONDS))
    finally:
        db.retries.clear(worker, key)
