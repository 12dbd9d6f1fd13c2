"""These transactions open a session, and give it a thread and a worktree."""

from typing import NamedTuple

from config.settings import DEFAULT_AGENT, Project, Settings
from core.access import rule
from core.sessions import availability
from core.terminals import actions as terminal_actions
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import sessions
from storage.tables import Runtime, Session
from storage.values import Granted, Origin


class Target(NamedTuple):
    """A command is carried out by this agent on this host."""

    host: str
    agent: str


def project_for(tx: Tx, origin: Origin, granted: Granted) -> str:
    """Choose the project of a new session: the one last used in this chat, or else the sender's first."""
    return sessions.last_project(tx, origin.chat_id, list(granted)) or next(iter(granted), "-")


def may_see(tx: Tx, session: Session, origin: Origin, settings: Settings) -> bool:
    return origin.sender in settings.admins or session.project in rule.granted(
        tx, settings, origin.sender, origin.group
    )


def create(tx: Tx, origin: Origin, project: str, host: str = "", agent: str = DEFAULT_AGENT) -> Session:
    session = Session(
        chat_id=origin.chat_id, topic=origin.topic, in_group=origin.in_group, project=project, host=host, agent=agent
    )
    tx.insert(session)
    facts = {"session": session.id, "chat": origin.chat_id, "project": project, "agent": agent}
    journal.record(tx, RecordKind.SESSION_OPENED, None, **facts)
    return session


def open_or_create(tx: Tx, origin: Origin, granted: Granted) -> Session:
    if session := sessions.open_at(tx, origin):
        return session
    project = project_for(tx, origin, granted)
    return create(tx, origin, project, *target_of(granted[project]))


def target_of(owner: Project | Session | Runtime) -> Target:
    return Target(owner.host or "", owner.agent)


def target_at(tx: Tx, origin: Origin, granted: Granted, settings: Settings | None = None) -> Target:
    """Return what a command in this chat or topic is meant for. An admin may have neither a session nor a grant."""
    if found := sessions.open_at(tx, origin) or granted.get(project_for(tx, origin, granted)):
        return target_of(found)
    return Target(tx.host, next(iter(settings.agents_in_use if settings else ()), DEFAULT_AGENT))


def bind_thread(tx: Tx, session_id: int, thread_id: str, rollout: str, rollout_start: int) -> Session:
    """Note that the session's thread has just been created or loaded."""
    session = tx.get_one(Session, session_id)
    session.thread_id, session.rollout, session.rollout_start = thread_id, rollout, rollout_start
    journal.record(tx, RecordKind.THREAD_LOADED, None, session=session_id, thread=thread_id)
    terminal_actions.recheck(tx)  # A reload ends the thread's terminals, and the agent may not say so.
    return session


def set_worktree(tx: Tx, session_id: int, path: str | None) -> None:
    tx.get_one(Session, session_id).worktree = path
    journal.record(tx, RecordKind.WORKTREE_MADE if path else RecordKind.WORKTREE_REMOVED, None, session=session_id)


def forget_set_up(tx: Tx, session_id: int) -> None:
    """This is committed before a worktree is made, so that no crash can leave a new one counted as set up."""
    tx.get_one(Session, session_id).set_up = False


def give_up_worktree(tx: Tx, session_id: int) -> bool:
    """Return False if the session is in use again, and so keeps its worktree."""
    if finished := availability.is_finished(tx, tx.get_one(Session, session_id)):
        set_worktree(tx, session_id, None)
    return finished
