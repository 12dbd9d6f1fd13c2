"""Keep a row for each schedule of the config, so that its next time and its pause outlast a restart."""

import hashlib
import json

from config.settings import Settings, Trigger
from core.runs import orders
from core.schedules import actions
from storage.db.database import Tx
from storage.queries import runs, schedules
from storage.states import RunKind, RunStatus, ScheduleState
from storage.tables import Schedule

BY_CONFIG = "config"


def entries(settings: Settings) -> dict[str, Trigger]:
    return {trigger.name: trigger for trigger in settings.triggers if trigger.cron}


def key_of(entry: Trigger) -> str:
    """Any edit of what runs, where or when gives another key."""
    parts = [entry.name, entry.project, entry.chat, entry.owner, entry.prompt, entry.goal, entry.cron, entry.timezone]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def follow(tx: Tx, name: str, settings: Settings) -> None:
    """Make the row of this name agree with the config. An edit lifts no pause."""
    entry, old = entries(settings).get(name), schedules.named(tx, name)
    if old and (not old.config_name or (entry and old.key == key_of(entry))):
        return
    state = old.state if old else ScheduleState.ACTIVE
    if old:
        actions.move(tx, old, ScheduleState.REMOVED, BY_CONFIG)
    if entry:
        actions.move(tx, _create(tx, entry, settings), state, BY_CONFIG)


def _create(tx: Tx, entry: Trigger, settings: Settings) -> Schedule:
    assert entry.cron and entry.timezone
    definition = actions.Definition(
        key=key_of(entry),
        project=entry.project,
        chat_id=entry.chat,
        in_group=orders.is_group(tx, settings, entry.chat),
        owner=entry.owner,
        is_goal=entry.goal,
        cron=" ".join(entry.cron.split()),
        timezone=entry.timezone,
        config_name=entry.name,
    )
    schedule = actions.create(tx, definition, entry.prompt)
    for run in runs.latest(tx, RunKind.SCHEDULE, entry.name, 1):  # One from before an edit may be unfinished.
        if (status := runs.status(tx, run)).under_way or status is RunStatus.HELD:
            schedule.run_id = run.id
    return schedule
