"""This module counts each job's failures, to decide when to retry it, give it up or report it as stuck.

The counts are kept in memory, because the database may be what fails. A restart resets them.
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
"""This is the longest delay before the retry of a call that someone is waiting for."""
OUTAGE_SECONDS = 60
"""An outage that lasts this long is shown as stuck."""
RECOVERED_SECONDS = 90
"""A job that has not failed for this long has recovered, though its step may still be running."""
FORGET_SECONDS = 24 * 3600


def backoff(failures: int, most: float = MAX_BACKOFF_SECONDS) -> float:
    return min(0.25 * 2.0 ** min(failures, 20), most)


class Cause(StrEnum):
    """A cause says why a step failed. Its value is the name of the event that is logged."""

    OUTAGE = "step_postponed"
    """The database, the disk, an agent or Lark is unavailable for now. Such a job is never given up."""
    REFUSAL = "step_refused"
    """The agent answered with an error. It counts as a fault, because the same call gets the same answer."""
    FAULT = "step_failed"


@dataclass
class Failures:
    """This counts the failures of one job since it last succeeded."""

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
        """Return whether the job is waiting for its next retry, and has done nothing for at least a second."""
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
        """Count and log a failure. If one key runs several jobs in sequence, `job` distinguishes them."""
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
        """Count the stuck jobs of each worker."""
        return Counter(worker for (worker, _), failures in self._failing.items() if failures.stuck)

    def _forget_old(self) -> None:
        since = time.monotonic() - FORGET_SECONDS
        self._failing = {name: failures for name, failures in self._failing.items() if failures.last_at > since}
