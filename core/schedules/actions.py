"""Store a schedule and change its state, each with its audit record."""

import itertools
import time
from dataclasses import asdict, dataclass

from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.queries import people, schedules
from storage.states import ScheduleState
from storage.tables import Schedule

TIMES_SHOWN = 3


@dataclass(frozen=True)
class Definition:
    """These are the columns that never change."""

    key: str
    project: str
    chat_id: str
    in_group: bool
    owner: str
    is_goal: bool
    cron: str
    timezone: str
    config_name: str | None = None
    source_id: str | None = None


def create(tx: Tx, definition: Definition, prompt: str) -> Schedule:
    """A new schedule is only proposed, and starts nothing."""
    number, columns = schedules.next_id(tx), asdict(definition)
    content_id = journal.keep(tx, RecordKind.SCHEDULE_PROPOSED, None, prompt, schedule=number, **columns)
    return tx.insert(Schedule(id=number, content_id=content_id, state=ScheduleState.PROPOSED, **columns))


def move(tx: Tx, schedule: Schedule, state: ScheduleState, by: str) -> None:
    """`by` is a person's id, or a word for the cause. A schedule that becomes active makes up nothing from before."""
    journal.record(tx, RecordKind.SCHEDULE_MOVED, None, schedule=schedule.id, name=schedule.name, now=state, by=by)
    schedule.state = state
    if state is ScheduleState.ACTIVE:
        upcoming = schedule.timing.next_after(time.time())
        schedule.due_at, schedule.failures = min(schedule.due_at or upcoming, upcoming), 0
    else:
        schedule.due_at = None
    tx.wake(Topic.SCHEDULES)


def summary(tx: Tx, schedule: Schedule, chat_id: str, characters: int | None = None) -> notice_types.ScheduleSummary:
    """Describe a schedule to this chat, with at most so many characters of its prompt."""
    start = schedule.due_at - 1 if schedule.due_at else time.time()
    may_run = schedule.state in (ScheduleState.PROPOSED, ScheduleState.ACTIVE)
    return notice_types.ScheduleSummary(
        name=schedule.name,
        state=schedule.state,
        project=schedule.project,
        owner=people.name_or_id(tx, schedule.owner),
        cron=schedule.cron,
        timezone=schedule.timezone,
        prompt=schedules.prompt_of(tx, schedule)[:characters],
        times=list(itertools.islice(schedule.timing.after(start), TIMES_SHOWN)) if may_run else [],
        is_goal=schedule.is_goal,
        in_config=bool(schedule.config_name),
        other_chat=None if schedule.chat_id == chat_id else schedule.chat_id,
    )
