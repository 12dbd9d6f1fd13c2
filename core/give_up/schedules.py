"""A schedule whose step keeps failing is paused, and its chat is told."""

from core.give_up import GiveUp, Job, Task
from core.replies import notify
from core.schedules import actions, firing
from storage import notice_types
from storage.db.database import Tx
from storage.queries import schedules
from storage.states import ScheduleState
from storage.tables import Schedule


def _active(tx: Tx, name: str) -> Job | None:
    schedule = schedules.named(tx, name)
    return Job(Task.SCHEDULE, schedule.id, None) if schedule and schedule.state is ScheduleState.ACTIVE else None


def _pause(tx: Tx, job: Job) -> None:
    firing.pause(tx, tx.get_one(Schedule, job.id), "internal")


def _pause_with_a_plain_notice(tx: Tx, job: Job) -> None:
    actions.move(tx, schedule := tx.get_one(Schedule, job.id), ScheduleState.PAUSED, "internal")
    notify.answer(tx, firing.place_of(schedule), notice_types.Fault(job.task))


SCHEDULES: GiveUp[str] = GiveUp("schedules", _active, [_pause, _pause_with_a_plain_notice])
