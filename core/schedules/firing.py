"""Order a run when a schedule is due, skip it while the last is unfinished, and pause a schedule that keeps failing.

One transaction orders the run and moves the schedule on to its next time. The due time is also the run's key, so no
time runs twice even if a schedule comes to it again, as it may after the clock was set back.
"""

import time

from config.settings import Settings
from core.replies import notify
from core.runs import orders
from core.schedules import actions, from_config
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.notice_types import PauseCause, SkipCause
from storage.queries import restores, runs, schedules, unfinished
from storage.reports.runs import reason
from storage.states import Failure, RunFailure, RunKind, RunStatus, ScheduleState
from storage.tables import Run, Schedule, Session
from storage.values import Origin

MAX_FAILURES = 3
REMINDER_SECONDS = 20 * 3600
"""Skips are told at most this often. It is under a day, so a daily schedule tells each of its own."""

_NOT_ITS_FAULT = (RunFailure.RECALLED, RunFailure.RESTORED, Failure.PERSON_TOKENS, Failure.TRIGGER_TOKENS)
_UNREACHABLE = (RunFailure.NOT_POSTED, RunFailure.WRONG_CHAT)


def due_keys(tx: Tx, settings: Settings, config_is_broken: bool) -> dict[str, float]:
    """Return when each schedule next needs a step, by name."""
    live = schedules.live(tx)
    wanted = {name: from_config.key_of(entry) for name, entry in from_config.entries(settings).items()}
    stored = {it.config_name: it.key for it in live if it.config_name}
    due = {it.name: it.due_at for it in live if it.due_at}
    due |= {run.name: 0 for run in schedules.runs_with_a_failure(tx) if runs.status(tx, run) is RunStatus.FAILED}
    due |= {name: 0 for name in wanted | stored if wanted.get(name) != stored.get(name)}
    return {name: at for name, at in due.items() if not _is_hidden(name, settings, config_is_broken)}


def advance(tx: Tx, name: str, settings: Settings, config_is_broken: bool) -> None:
    if _is_hidden(name, settings, config_is_broken):
        return
    from_config.follow(tx, name, settings)
    if not (schedule := schedules.named(tx, name)) or schedule.state is not ScheduleState.ACTIVE:
        return
    count_last_run(tx, schedule)
    if schedule.due_at is None or schedule.due_at > (now := time.time()):
        return
    due_at = schedule.timing.latest(schedule.due_at, now)
    schedule.due_at = schedule.timing.next_after(now)
    if due_at <= (restores.last_restored_at(tx) or 0):  # It may have run after the backup was made.
        _skip(tx, schedule, due_at, "restored", None)
    elif last := _last_run(tx, schedule):
        _skip(tx, schedule, due_at, "held" if runs.status(tx, last) is RunStatus.HELD else "running", last)
    else:
        _order(tx, schedule, due_at, settings)


def count_last_run(tx: Tx, schedule: Schedule) -> None:
    """Count the last run if it has ended. One that a person stopped neither adds to a row of failures nor ends it."""
    if not (run := _last_run(tx, schedule)):
        return
    status, request = runs.status(tx, run), runs.current_request(tx, run)
    if status.under_way:
        return
    if status is RunStatus.HELD and request in unfinished.in_session(tx, tx.get_one(Session, run.session_id)):
        return
    schedule.run_id = None
    if status in (RunStatus.DONE, RunStatus.UNVERIFIED):
        schedule.failures = 0
    elif status is RunStatus.FAILED and (reason(tx, request) if request else run.failure) not in _NOT_ITS_FAULT:
        schedule.failures += 1
        if schedule.failures >= MAX_FAILURES and schedule.state is ScheduleState.ACTIVE:
            pause(tx, schedule, "failures", chat_is_reachable=run.failure not in _UNREACHABLE)


def pause(tx: Tx, schedule: Schedule, why: PauseCause, chat_is_reachable: bool = True) -> None:
    actions.move(tx, schedule, ScheduleState.PAUSED, why)
    in_group = schedule.in_group and chat_is_reachable
    told = notice_types.SchedulePaused(schedule.name, why, schedule.failures, schedule.owner if in_group else None)
    notify.answer(tx, place_of(schedule) if in_group else notify.place(schedule.owner, ""), told)


def place_of(schedule: Schedule) -> Origin:
    """What is meant for a direct chat is sent to the owner, since the config may name the wrong chat."""
    return notify.place(schedule.chat_id if schedule.in_group else schedule.owner, "")


def _is_hidden(name: str, settings: Settings, config_is_broken: bool) -> bool:
    """A schedule that a broken config no longer shows starts nothing, but keeps its row until the file is mended."""
    return config_is_broken and not name.startswith("#") and name not in from_config.entries(settings)


def _last_run(tx: Tx, schedule: Schedule) -> Run | None:
    return tx.get_one(Run, schedule.run_id) if schedule.run_id else None


def _order(tx: Tx, schedule: Schedule, due_at: float, settings: Settings) -> None:
    order = orders.Order(
        kind=RunKind.SCHEDULE,
        name=schedule.name,
        project=schedule.project,
        chat_id=schedule.chat_id,
        owner=schedule.owner,
        prompt=schedules.prompt_of(tx, schedule),
        is_goal=schedule.is_goal,
        key=str(int(due_at)),
        event=f"{schedule.timing.local(due_at):%Y-%m-%d %H:%M} {schedule.timezone}",
    )
    run, is_new = orders.submit(tx, order, settings)
    if is_new:
        schedule.run_id = run.id


def _skip(tx: Tx, schedule: Schedule, due_at: float, why: SkipCause, last: Run | None) -> None:
    """The chat is told under the unfinished run, where /continue and /stop reach it."""
    journal.record(tx, RecordKind.SCHEDULE_SKIPPED, None, schedule=schedule.id, name=schedule.name, at=due_at, why=why)
    if last and _was_told(schedule, why, last):
        return
    place = place_of(schedule)
    if last:
        schedule.skip_told_at = time.time()
        place = notify.place(last.chat_id, last.topic, last.message_id) if last.topic and last.message_id else place
    calling = schedule.owner if schedule.in_group and why == "held" else None
    notify.answer(tx, place, notice_types.ScheduleSkipped(schedule.name, why, due_at, schedule.timezone, calling))


def _was_told(schedule: Schedule, why: SkipCause, last: Run) -> bool:
    """A held run stops the schedule until its owner acts, so what was told of an earlier run does not count for it."""
    if not (told_at := schedule.skip_told_at) or (why == "held" and told_at < last.ordered_at):
        return False
    return abs(time.time() - told_at) < REMINDER_SECONDS
