"""Turn an announced run into a request in a session of its own, and lead the replies under it to that session."""

from dataclasses import replace

from config.settings import Settings
from core.requests import admission
from core.runs import announcement, orders
from core.sessions import actions as session_actions
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import replies, requests, runs, sessions, unfinished
from storage.states import RunFailure
from storage.tables import InboxEntry, Request, Run, Session
from storage.values import Origin


def admit(tx: Tx, entry: InboxEntry, settings: Settings) -> None:
    run = runs.with_source(tx, entry.key)
    if not run or not run.is_starting:
        return
    sent_at = replies.shown_at(tx, entry.key) or entry.received_at
    origin = Origin(entry.id, entry.key, run.owner, run.chat_id, run.topic or "", run.in_group, sent_at)
    session = sessions.open_at(tx, origin)  # Someone may have written in the topic already.
    if why := _obstacle(tx, run, session, settings):
        announcement.fail(tx, run, why)
        return
    session = session_actions.open_or_create(tx, origin, {run.project: settings.projects[run.project]})
    run.session_id = session.id
    journal.record(tx, RecordKind.RUN_ADMITTED, run.id, session=session.id)
    admission.admit(tx, origin, runs.content_of(tx, run), settings, as_goal=run.is_goal)
    tx.get_one(Request, entry.key).queued_behind = True  # Its card may have been recalled while Carryon was down.


def _obstacle(tx: Tx, run: Run, session: Session | None, settings: Settings) -> RunFailure | None:
    if requests.recalled(tx, run.message_id or ""):
        return RunFailure.RECALLED
    if not orders.is_granted(tx, settings, run):
        return RunFailure.NO_GRANT
    if session and session.project != run.project:
        return RunFailure.TOPIC_TAKEN
    if unfinished.count_waiting(tx, run.owner) >= settings.chat.max_queued:
        return RunFailure.QUEUE_FULL
    return None


def in_place(tx: Tx, origin: Origin, root_id: str) -> Origin:
    """A reply whose chain begins at a run's card belongs to that run's topic, whether or not Lark shows it there."""
    run = runs.with_source(tx, root_id)
    return replace(origin, topic=run.topic) if run and run.topic and run.chat_id == origin.chat_id else origin
