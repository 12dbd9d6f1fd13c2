"""/new, /project and /sessions leave the open session for another."""

import time
from dataclasses import asdict
from functools import partial
from typing import Protocol

from config.settings import Settings
from core.access import rule
from core.commands import permissions, stop
from core.continuation import actions as work_actions
from core.forks import actions as fork_actions
from core.replies import notify
from core.requests import late_messages
from core.sessions import actions as session_actions
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import remaining_work, sessions, terminals, unfinished
from storage.states import NoticeKind
from storage.tables import Session
from storage.values import Origin

MAX_LISTED = 10


class _Reply(Protocol):
    """This makes the reply to the command, once it is known what the session leaves behind."""

    def __call__(self, *, terminals: int, worktree: str | None) -> notice_types.Parameters: ...


def start_afresh(tx: Tx, origin: Origin, settings: Settings) -> None:
    _leave(tx, origin, settings, notice_types.NewSession)


def to_project(tx: Tx, origin: Origin, name: str, settings: Settings) -> None:
    session, granted = sessions.open_at(tx, origin), rule.granted(tx, settings, origin.sender, origin.group)
    current = session.project if session else session_actions.project_for(tx, origin, granted)
    meant = name if name in granted else next((other for other in granted if other.lower() == name.lower()), None)
    if meant in (None, current):
        notify.answer(tx, origin, notice_types.Projects(current, yours=[*granted], unknown=bool(name and not meant)))
    elif meant and _leave(tx, origin, settings, partial(notice_types.NewProject, meant)):
        session_actions.create(tx, origin, meant, *session_actions.target_of(granted[meant]))


def to_session(tx: Tx, origin: Origin, number: int | None, settings: Settings) -> None:
    """A session's number is its id, so that it means the same however the list has changed."""
    projects = list(rule.granted(tx, settings, origin.sender, origin.group))
    meant = sessions.closed_at_place(tx, origin, projects, number) if number else None
    if not meant:
        newest = sessions.newest_at(tx, origin, projects, MAX_LISTED)
        lines, unknown = [_line(tx, session) for session in newest], number not in (None, *(it.id for it in newest))
        notify.answer(tx, origin, notice_types.Sessions(lines, unknown))
    elif _leave(tx, origin, settings, partial(notice_types.BackInSession, **asdict(_line(tx, meant)))):
        meant.closed_at = None
        journal.record(tx, RecordKind.SESSION_REOPENED, None, session=meant.id, by=origin.message_id)


def _leave(tx: Tx, origin: Origin, settings: Settings, reply: _Reply) -> bool:
    """Close the open session, and end its work. Return False if the sender may not."""
    session = sessions.open_at(tx, origin)
    # A session on a project that nobody may use here any more is nobody's, and must not block the chat for good.
    in_use = session and session.project in rule.used_in(tx, settings, origin.group)
    if in_use and permissions.keep_out(tx, origin, settings):
        return False
    open_requests = unfinished.in_session(tx, session)
    if origin.sender not in settings.admins and any(request.owner != origin.sender for request in open_requests):
        notify.answer(tx, origin, NoticeKind.NEEDS_ADMIN)
        return False
    if any(late_messages.came_after(request, origin) for request in open_requests):
        notify.answer(tx, origin, NoticeKind.OVERTAKEN)
        return False
    worktree = session.worktree if session else None
    notify.answer(tx, origin, reply(terminals=len(terminals.at(tx, origin)), worktree=worktree))
    if session:
        session.closed_at = time.time()
        fork_actions.retry(tx, session)
        journal.record(tx, RecordKind.SESSION_CLOSED, None, session=session.id, by=origin.message_id)
        stop.stop_all(
            tx, origin, session, [request for request in open_requests if not remaining_work.of_request(tx, request.id)]
        )
        for pending in remaining_work.of_session(tx, session.id):
            work_actions.reconsider(tx, pending)
    return True


def _line(tx: Tx, session: Session) -> notice_types.SessionLine:
    return notice_types.SessionLine(
        number=session.id,
        project=session.project,
        text=sessions.first_words(tx, session),
        seconds=time.time() - session.opened_at,
        open=session.closed_at is None,
    )
