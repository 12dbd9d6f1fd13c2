"""Counting the failures of each job, to say when it is tried again, when it is hopeless, and when it is stuck.

The counts are kept in memory, because the database may be what fails. A restart gives every job new tries.
"""

import time
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import StrEnum

import structlog

log = structlog.get_logger()

MAX_FAULTS = 4
MAX_BACKOFF_SECONDS = 30
PROMPT_SECONDS = 5
"""The longest pause for a call that someone is waiting on."""
OUTAGE_SECONDS = 60
"""An outage that lasts this long is shown as stuck."""
RECOVERED_SECONDS = 90
"""A job that has not failed for this long has recovered, though its step may still be running."""
FORGET_SECONDS = 24 * 3600


def backoff(failures: int, most: float = MAX_BACKOFF_SECONDS) -> float:
    return min(0.25 * 2.0 ** min(failures, 20), most)


class Cause(StrEnum):
    """Why a step failed. Each value is the event that is logged."""

    OUTAGE = "step_postponed"
    """The database, the disk, Codex or Lark cannot be used just now. Such a job is never given up."""
    REFUSAL = "step_refused"
    """Codex answered with an error. It counts as a fault, because the same call gets the same answer."""
    FAULT = "step_failed"


@dataclass
class Failures:
    """The failures of one job since it last succeeded."""

    job: object
    first_at: float = field(default_factory=time.monotonic)
    last_at: float = field(default_factory=time.monotonic)
    tries: int = 0
    faults: int = 0

    @property
    def hopeless(self) -> bool:
        return self.faults >= MAX_FAULTS

    @property
    def recent(self) -> bool:
        return time.monotonic() - self.last_at < RECOVERED_SECONDS

    @property
    def resting(self) -> bool:
        """Whether it waits for its next try, and has done nothing for at least a second."""
        return 1 <= time.monotonic() - self.last_at < self.pause

    @property
    def stuck(self) -> bool:
        return self.recent and (self.hopeless or self.last_at - self.first_at >= OUTAGE_SECONDS)

    @property
    def pause(self) -> float:
        return MAX_BACKOFF_SECONDS if self.hopeless else backoff(self.tries)


class Retries:
    def __init__(self) -> None:
        self._failing: dict[tuple[str, Hashable], Failures] = {}

    def failed(self, worker: str, key: Hashable, error: Exception, cause: Cause, job: object = None) -> Failures:
        """Count and log a failure. Where one key has many jobs in turn, `job` tells them apart."""
        failures = self._failing.get((worker, key))
        if not failures or (job and failures.job and job != failures.job):
            self._forget_old()
            failures = self._failing[worker, key] = Failures(job)
        now = time.monotonic()
        if not failures.recent:
            failures.first_at = now
        failures.job, failures.last_at = job or failures.job, now
        failures.tries += 1
        failures.faults += cause is not Cause.OUTAGE
        facts = {"worker": worker, "key": key, "failures": failures.tries, "error": error}
        if cause is Cause.FAULT:
            log.error(cause.value, exc_info=error, **facts)
        else:
            log.warning(cause.value, **facts)
        return failures

    def clear(self, worker: str, key: Hashable) -> None:
        self._failing.pop((worker, key), None)

    def of(self, worker: str, key: Hashable) -> Failures:
        return self._failing.get((worker, key)) or Failures(None)

    def stuck(self) -> Counter[str]:
        """How many jobs of each worker are stuck."""
        return Counter(worker for (worker, _), failures in self._failing.items() if failures.stuck)

    def _forget_old(self) -> None:
        since = time.monotonic() - FORGET_SECONDS
        self._failing = {name: failures for name, failures in self._failing.items() if failures.last_at > since}
