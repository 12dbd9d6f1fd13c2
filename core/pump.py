"""Turning due rows into running tasks. The database is the only queue; a pump holds nothing that a restart needs."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import Generic, TypeVar

import structlog
from sqlalchemy.exc import OperationalError

from core.codex.rpc import CodexError
from storage.database import Database, Topic, Tx

log = structlog.get_logger()

K = TypeVar("K", bound=Hashable)

MAX_BACKOFF_SECONDS = 30


def backoff(failures: int, most: float = MAX_BACKOFF_SECONDS) -> float:
    return min(0.25 * 2.0 ** min(failures, 20), most)


class Pump(Generic[K]):
    """Runs `step` for each key that `agenda` says is due, one step a key at a time, for as long as it is due.

    The agenda may be stale by the time a step runs, so a step starts by reading its own rows.
    """

    def __init__(
        self,
        db: Database,
        topic: Topic,
        agenda: Callable[[Tx], Mapping[K, float]],
        step: Callable[[K], Awaitable[None]],
    ) -> None:
        self._db, self._name, self._agenda, self._step = db, topic.name.lower(), agenda, step
        self._woken = asyncio.Event()
        self._running: set[K] = set()
        self._failures: dict[K, int] = {}
        db.listen(topic, self._woken.set)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._woken.clear()
                agenda = await self._read_agenda()
                now = time.time()
                idle = {key: at for key, at in agenda.items() if key not in self._running}
                for key in (key for key, at in idle.items() if at <= now):
                    self._running.add(key)
                    tasks.create_task(self._take(key))
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min((at - now for at in idle.values() if at > now), default=None)):
                        await self._woken.wait()

    async def _read_agenda(self) -> Mapping[K, float]:
        while True:
            try:
                return await self._db.glance(self._agenda)
            except OperationalError as error:
                log.warning("agenda_postponed", worker=self._name, error=str(error.orig))
            except Exception:
                log.exception("agenda_unreadable", worker=self._name)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(5):
                    await self._woken.wait()
            self._woken.clear()

    async def _take(self, key: K) -> None:
        try:
            await self._step(key)
            self._failures.pop(key, None)
        except Exception as error:
            failures = self._failures[key] = self._failures.get(key, 0) + 1
            if isinstance(error, CodexError | OperationalError):  # the world's doing, not a fault in the step
                log.warning("step_postponed", worker=self._name, key=key, failures=failures, error=str(error))
            else:
                log.exception("step_failed", worker=self._name, key=key, failures=failures)
            await asyncio.sleep(backoff(failures))
        finally:
            self._running.discard(key)
            self._woken.set()
