"""Cancelling what is being done for a request, once that request is stopped."""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any, TypeVar

from sqlalchemy.exc import OperationalError

from storage.db.database import Database
from storage.queries import requests

T = TypeVar("T")

LOOK_SECONDS = 0.2


class Halted(Exception):
    """The request was stopped, paused or recalled, and the work for it has been cancelled."""


async def unless_halted(db: Database, request_id: str, work: Coroutine[Any, Any, T]) -> T:
    """Return the result of `work`, or cancel it and raise `Halted`. Either way it has ended by then."""
    task = asyncio.create_task(work)
    try:
        while not (await asyncio.wait([task], timeout=LOOK_SECONDS))[0]:
            with contextlib.suppress(OperationalError):
                if await db.read(requests.is_halted, request_id):
                    raise Halted
        return task.result()
    finally:
        if task.cancel():
            await asyncio.wait([task])
