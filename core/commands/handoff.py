"""/handoff releases a session's thread, so that a person can resume it in a terminal."""

import time

from core.commands import deferred
from core.continuation import actions as work_actions
from core.forks import actions as fork_actions
from core.replies import notify
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import deferred_commands, forks, remaining_work, sessions, terminals, unfinished
from storage.states import DeferredKind, NoticeKind, State
from storage.tables import DeferredCommand, Request, Session
from storage.values import Granted, Origin


def hand_off(tx: Tx, origin: Origin, granted: Granted, admin: bool) -> None:
    session = sessions.open_at(tx, origin)
    if not session or not sessions.has_history(tx, session.id):
        notify.answer(tx, origin, notice_types.NotHandedOff("empty"))
    elif why := _obstacle(tx, session):
        notify.answer(tx, origin, notice_types.NotHandedOff(why))
    elif not admin and any(request.owner != origin.sender for request in _with_work(tx, session)):
        notify.answer(tx, origin, NoticeKind.NEEDS_ADMIN)
    else:
        deferred.in_project(tx, origin, DeferredKind.HANDOFF, "", granted)


def finish(tx: Tx, command: DeferredCommand, resume_with: str) -> None:
    """Store that the agent has released the thread. Nothing later can be proven, so pending work is closed."""
    if not deferred_commands.due(tx, command.id):
        return
    session = tx.get_one(Session, command.target)
    session.handed_off_at = time.time()
    journal.record(tx, RecordKind.HANDED_OFF, None, session=session.id, by=deferred_commands.origin_of(command).sender)
    for work in remaining_work.of_session(tx, session.id):
        work_actions.reconsider(tx, work)
    deferred.close(tx, command, notice_types.HandedOff(resume_with))


def _obstacle(tx: Tx, session: Session) -> notice_types.HandoffObstacle | None:
    if fork_actions.retry(tx, session):
        return "clean_up"
    waiting = _with_work(tx, session)
    live = (it for it in unfinished.in_session(tx, session) if it not in waiting and it.state is not State.PAUSED)
    if any(live) or sessions.stopping(tx, session) or forks.any_unreleased(tx, session.id):
        return "work"
    return "terminal" if terminals.of_session(tx, session) else None


def _with_work(tx: Tx, session: Session) -> list[Request]:
    return [tx.get_one(Request, work.request_id) for work in remaining_work.of_session(tx, session.id)]
