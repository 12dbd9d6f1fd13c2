"""Turning due rows into running tasks. The database is the only queue; a worker holds nothing for a restart."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import Generic, TypeVar

import structlog
from sqlalchemy.exc import OperationalError

from core import retry
from core.give_up import GiveUp, Job
from storage.db.database import Database, Topic, Tx
from storage.db.retries import PROMPT_SECONDS, Cause

log = structlog.get_logger()

K = TypeVar("K", bound=Hashable)

LOOK_SECONDS = 0.5
_AGENDA = "agenda"


class Worker(Generic[K]):
    """A worker runs `step` for each key that `due_keys` gives, one step for a key at a time, for as long as it is due.

    That list may be stale by the time a step runs, so a step starts by reading its own rows. A step that fails is
    tried again as `core.retry` describes, and `give_up` says what becomes of its job in the end. While a key waits for
    its next try, `meanwhile` is called for it twice a second.
    """

    def __init__(
        self,
        db: Database,
        topic: Topic,
        due_keys: Callable[[Tx], Mapping[K, float]],
        step: Callable[[K], Awaitable[None]],
        give_up: GiveUp[K],
        *,
        outages: retry.Errors = (),
        meanwhile: Callable[[K], Awaitable[None]] | None = None,
    ) -> None:
        self._db, self._name, self._due_keys, self._step = db, give_up.worker, due_keys, step
        self._give_up, self._outages, self._meanwhile = give_up, outages, meanwhile
        self._woken = asyncio.Event()
        self._running: set[K] = set()
        self.resting: set[K] = set()
        """The steps of these keys have failed, and wait for their next try."""
        db.listen(topic, self._woken.set)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._woken.clear()
                due_keys = await self._read_due_keys()
                now = time.time()
                idle = {key: at for key, at in due_keys.items() if key not in self._running}
                for key in (key for key, at in idle.items() if at <= now):
                    self._running.add(key)
                    tasks.create_task(self._take(key))
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min((at - now for at in idle.values() if at > now), default=None)):
                        await self._woken.wait()

    async def _read_due_keys(self) -> Mapping[K, float]:
        while True:
            try:
                due_keys = await self._db.read(self._due_keys)
            except Exception as error:
                await asyncio.sleep(min(await retry.chore_failed(self._db, self._name, _AGENDA, error), PROMPT_SECONDS))
            else:
                self._db.retries.clear(self._name, _AGENDA)
                return due_keys

    async def _take(self, key: K) -> None:
        try:
            await self._step(key)
            self._db.retries.clear(self._name, key)
        except Exception as error:
            self.resting.add(key)
            self._woken.set()
            await self._failed(key, error)
        finally:
            self.resting.discard(key)
            self._running.discard(key)
            self._woken.set()

    async def _failed(self, key: K, error: Exception) -> None:
        job, cause = await self._job(key, otherwise=None), retry.cause_of(error, self._outages)
        failures = self._db.retries.failed(self._name, key, error, cause, job)
        # A job that must go on also raises its alarm in a lasting outage, if the database can take that.
        lasting = job and job.must_go_on and failures.stuck and not isinstance(error, OperationalError)
        if job and (lasting or (failures.hopeless and cause is not Cause.OUTAGE)):
            await self._abandon(key, job, error)
        until = time.monotonic() + failures.pause
        while not job or await self._job(key, otherwise=job) == job:
            if time.monotonic() >= until:
                return
            if self._meanwhile:
                with contextlib.suppress(Exception):  # The key's own step meets that failure too, and counts it.
                    await self._meanwhile(key)
            await asyncio.sleep(LOOK_SECONDS)
        self._db.retries.clear(self._name, key)  # That job is over, and the key's next one need not wait.

    async def _abandon(self, key: K, job: Job, error: Exception) -> None:
        for way in self._give_up.ways:
            try:
                await self._db.write(self._give_up.apply, way, key, job, type(error).__name__)
            except Exception as other:
                log.error("give_up_failed", worker=self._name, key=key, exc_info=other)
                if isinstance(other, OperationalError):
                    return
            else:
                log.error("job_stuck" if job.must_go_on else "job_given_up", worker=self._name, key=key, job=job.id)
                return

    async def _job(self, key: K, otherwise: Job | None) -> Job | None:
        try:
            return await self._db.read(self._give_up.find, key)
        except Exception:
            return otherwise
