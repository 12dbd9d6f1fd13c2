"""A job that keeps failing is ended, or raises an alarm. Either way the chat is notified, and a record is made."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Generic, TypeVar

from core.replies import notify
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import notices
from storage.tables import Request

K = TypeVar("K")

INTERNAL_ERROR = "internal_error"
"""It is stored with a reply that was given up, in place of an error code from Lark."""


class Task(StrEnum):
    """This says what a job was to do. The values are stored, and each has its own words in the chat."""

    READ = auto()
    START = auto()
    FOLLOW = auto()
    WATCH = auto()
    PLAN = auto()
    STOP = auto()
    EXPIRE = auto()
    DELIVER = auto()
    TERMINAL = auto()
    COMMAND = auto()
    FORK = auto()
    CLEAN_UP = auto()
    CALL = auto()
    RENDER = auto()
    REPLY = auto()
    CATCH_UP = auto()
    CHECK = auto()
    SCHEDULE = auto()


@dataclass(frozen=True)
class Job:
    task: Task
    id: str | int
    about: str | None
    """This is the id of the job's request, or else of its message."""

    @property
    def must_go_on(self) -> bool:
        """Only the agent can say that these have ended, so they raise an alarm and are tried again."""
        return self.task in (Task.FOLLOW, Task.WATCH, Task.STOP, Task.CLEAN_UP)


Way = Callable[[Tx, Job], None]


@dataclass(frozen=True)
class GiveUp(Generic[K]):
    """This describes how one worker gives up."""

    worker: str
    find: Callable[[Tx, K], Job | None]
    """It returns the job that is due for a key."""
    ways: Sequence[Way]
    """Each can end that job. If one fails too, the next and simpler one is tried."""

    def apply(self, tx: Tx, way: Way, key: K, job: Job, error: str) -> None:
        if self.find(tx, key) != job or (job.must_go_on and _has_alarm(tx, job)):
            return
        record(tx, self.worker, job, error)
        (tell if job.must_go_on else way)(tx, job)


def record(tx: Tx, worker: str, job: Job, error: str) -> None:
    """Record a give-up or an alarm.

    `error` is a type's name or Lark's code, as a message could quote someone's text.
    """
    kind = RecordKind.ALARM if job.must_go_on else RecordKind.GAVE_UP
    journal.record(tx, kind, job.about, worker=worker, task=job.task, job=job.id, error=error)


def tell(tx: Tx, job: Job) -> None:
    """Notify the chat of the job's request, once for each job."""
    if not notices.was_posted(tx, card := f"fault/{job.task}/{job.id}"):
        notify.tell(tx, tx.get_one(Request, job.about), notice_types.Fault(job.task), card=card)


def chore_alarm(tx: Tx, worker: str, chore: str, error: str) -> None:
    journal.record(tx, RecordKind.ALARM, None, worker=worker, task=None, job=chore, error=error)


def _has_alarm(tx: Tx, job: Job) -> bool:
    return any(
        (it.facts["task"], it.facts["job"]) == (job.task, job.id) for it in journal.records_about(tx, job.about or "")
    )
