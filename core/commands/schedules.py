"""/schedule proposes, lists, pauses, resumes and removes schedules."""

from config.settings import Settings
from core.replies import notify
from core.schedules import actions, firing, proposals
from core.sessions import actions as session_actions
from storage import notice_types
from storage.db.database import Tx
from storage.notice_types import ScheduleProblem
from storage.queries import schedules, sessions
from storage.states import ScheduleState
from storage.tables import Schedule
from storage.values import Granted, Origin

LISTED_CHARACTERS = 200


def add(tx: Tx, origin: Origin, granted: Granted, wish: proposals.Wish) -> None:
    """The schedule is for the project that a request would go to here."""
    session = sessions.open_at(tx, origin)
    project = session.project if session else session_actions.project_for(tx, origin, granted)
    if project in granted:
        proposals.by_person(tx, origin, project, wish)
    elif granted:
        notify.answer(tx, origin, notice_types.OtherProject(project, yours=next(iter(granted))))
    else:
        notify.answer(tx, origin, notice_types.ScheduleRefused("no_grant"))


def show(tx: Tx, origin: Origin, granted: Granted, admin: bool) -> None:
    """List this chat's schedules. A direct chat also shows the sender's own from other chats."""
    shown = [
        actions.summary(tx, it, origin.chat_id, LISTED_CHARACTERS)
        for it in schedules.live(tx)
        if _is_listed(it, origin, granted, admin)
    ]
    notify.answer(tx, origin, notice_types.Schedules(shown))


def change(tx: Tx, origin: Origin, name: str, state: ScheduleState, settings: Settings) -> None:
    """A number names a schedule with or without its #."""
    schedule = schedules.named(tx, name) or schedules.named(tx, f"#{name}")
    problem = _obstacle(tx, schedule, origin, state, settings) if schedule else None
    if problem or not schedule:
        notify.answer(tx, origin, notice_types.ScheduleRefused(problem or "unknown"))
        return
    if schedule.state is ScheduleState.PAUSED:
        firing.count_last_run(tx, schedule)  # A failure from before it goes on must not count afterwards.
    actions.move(tx, schedule, state, origin.sender)
    notify.answer(tx, origin, notice_types.ScheduleChanged(schedule.name, state, schedule.timezone, schedule.due_at))


def _is_listed(schedule: Schedule, origin: Origin, granted: Granted, admin: bool) -> bool:
    own = schedule.owner == origin.sender
    if schedule.chat_id != origin.chat_id:
        return own and not origin.in_group
    return own or admin or schedule.project in granted


def _obstacle(
    tx: Tx, schedule: Schedule, origin: Origin, state: ScheduleState, settings: Settings
) -> ScheduleProblem | None:
    if origin.sender != schedule.owner and origin.sender not in settings.admins:
        return "not_yours" if schedule.chat_id == origin.chat_id else "unknown"
    if state is ScheduleState.REMOVED and schedule.config_name:
        return "in_config"
    if state is ScheduleState.ACTIVE and not proposals.owner_has_grant(tx, schedule, settings):
        return "no_grant"
    return None
