"""Some chat commands need the agent, such as /ps, /steer and /diff. Each is committed, run, and then answered once."""

import time
from dataclasses import asdict

from config.settings import Settings
from core.continuation import actions as work_actions
from core.replies import notify
from core.sessions import actions as session_actions
from core.sessions.actions import Target
from core.terminals import listing
from core.turns import steering
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.notice_types import NoticeBody
from storage.queries import deferred_commands, requests, runtimes, sessions, terminals
from storage.states import ClickResult, DeferredKind, Ending, NoticeKind
from storage.tables import DeferredCommand, Request, Session, Turn
from storage.values import Granted, ModelChoice, Origin


def list_terminals(tx: Tx, origin: Origin, granted: Granted) -> None:
    _add(tx, DeferredKind.LIST_TERMINALS, origin, session_actions.target_at(tx, origin, granted))


def kill(tx: Tx, origin: Origin, number: int | None, granted: Granted) -> None:
    meant = [live.runtime for live in terminals.at(tx, origin) if number in (None, live.terminal.id)]
    _add(
        tx,
        DeferredKind.KILL_TERMINAL,
        origin,
        session_actions.target_of(meant[0]) if meant else session_actions.target_at(tx, origin, granted),
        number,
    )


def aim(tx: Tx, seen: DeferredCommand, settings: Settings) -> int | None:
    """Mark the terminal that a /kill means, and return its id. If the sender may end none, close the command."""
    command, origin = tx.get_one(DeferredCommand, seen.id), deferred_commands.origin_of(seen)
    if aimed := terminals.killed_by_message(tx, origin.message_id):
        return aimed
    here = listing.visible(tx, origin, settings)
    meant = [live for live in here if command.target in (None, live.terminal.id)]
    if len(meant) != 1:
        close(tx, command, notice_types.WhichToKill(listing.lines(here)))
    elif meant[0].owner != origin.sender and origin.sender not in settings.admins:
        close(tx, command, NoticeKind.NEEDS_ADMIN)
    else:
        terminal = meant[0].terminal
        terminal.killed_by, terminal.kill_message = origin.sender, origin.message_id
        journal.record(tx, RecordKind.KILL_ASKED, meant[0].turn.request_id, call=terminal.call_id, by=origin.sender)
        return terminal.id
    return None


def restart(tx: Tx, origin: Origin, force: bool, granted: Granted, settings: Settings) -> None:
    """Restart the agent of this chat or topic. The other agents' work goes on."""
    at = session_actions.target_at(tx, origin, granted, settings)
    runtime, kind = (
        runtimes.current(tx, at.agent, at.host),
        DeferredKind.FORCE_RESTART if force else DeferredKind.RESTART,
    )
    _add(tx, kind, origin, at, runtime.id if runtime else None)


def add_fix(tx: Tx, click: Origin, review: Request, session: Session) -> None:
    content_id = journal.keep(tx, RecordKind.ERRAND, review.id, review.id, errand=DeferredKind.FIX, by=click.sender)
    _add(tx, DeferredKind.FIX, click, session_actions.target_of(session), session.id, content_id)


def add_passing_on(tx: Tx, click: Origin, session: Session) -> None:
    """The message id in `click` is that of the queued request."""
    _add(tx, DeferredKind.PASS_ON, click, session_actions.target_of(session), session.id)


def steer(tx: Tx, origin: Origin, text: str, granted: Granted, admin: bool) -> None:
    session = sessions.open_at(tx, origin)
    if not session or not (turn := steering.running_turn(tx, session)):
        notify.answer(tx, origin, NoticeKind.NOTHING_TO_STEER)
    elif (tx.get_one(Request, turn.request_id).owner != origin.sender and not admin) or session.project not in granted:
        notify.answer(tx, origin, notice_types.Response(ClickResult.NOT_YOURS))
    else:
        steering.add(tx, origin.message_id, origin.sender, turn, text)
        _add(tx, DeferredKind.STEER, origin, session_actions.target_at(tx, origin, granted))


def in_project(tx: Tx, origin: Origin, kind: DeferredKind, argument: str, granted: Granted) -> None:
    """Defer /model, /diff or /handoff. These need a grant for the session's project."""
    session = session_actions.open_or_create(tx, origin, granted)
    if session.project in granted:
        content_id = journal.keep(tx, RecordKind.ERRAND, None, argument, errand=kind, by=origin.sender)
        _add(tx, kind, origin, session_actions.target_of(session), session.id, content_id)
    else:
        notify.answer(tx, origin, notice_types.OtherProject(session.project, yours=next(iter(granted))))


def choose_model(tx: Tx, command: DeferredCommand, choice: ModelChoice, reply: notice_types.Model) -> None:
    """An empty choice goes back to the default."""
    if deferred_commands.due(tx, command.id):
        session = tx.get_one(Session, command.target)
        session.model, session.effort = choice.model, choice.effort
        journal.record(
            tx, RecordKind.MODEL_CHOSEN, None, session=session.id, by=deferred_commands.origin_of(command).sender
        )
        close(tx, command, reply)


def running_turn(tx: Tx, command: DeferredCommand) -> Turn | None:
    session = sessions.open_at(tx, deferred_commands.origin_of(command))
    return requests.live_turn(tx, session.id) if session else None


def reply_with_terminals(tx: Tx, command: DeferredCommand, settings: Settings) -> None:
    here = listing.visible(tx, deferred_commands.origin_of(command), settings)
    close(tx, command, notice_types.Terminals(listing.lines(here)))


def finish_restart(tx: Tx, command: DeferredCommand) -> None:
    if code := runtimes.unproven(tx, command.agent, command.host):
        close(tx, command, notice_types.RuntimeUnproven(code))
        return
    old = runtimes.get(tx, command.target) if command.target else None
    proven = old and old.diagnostic and old.diagnostic["gone"]
    overridden = old and old.ending is Ending.OVERRIDDEN
    close(tx, command, notice_types.Restarted("overridden" if overridden else "proven" if proven else "started"))


def close(tx: Tx, seen: DeferredCommand, reply: NoticeBody | None = None) -> None:
    """Mark a command as done and send its reply, unless it is done already."""
    command = tx.get_one(DeferredCommand, seen.id)
    if command.done_at is None:
        command.done_at = time.time()
        tx.wake(Topic.TURNS)
        work_actions.replan_chat(tx, deferred_commands.origin_of(command).chat_id)
        if reply:
            notify.answer(tx, deferred_commands.origin_of(command), reply, command.agent)


def _add(
    tx: Tx, kind: DeferredKind, origin: Origin, at: Target, target: int | None = None, content_id: int | None = None
) -> None:
    tx.insert(DeferredCommand(kind=kind, **at._asdict(), origin=asdict(origin), target=target, content_id=content_id))
    tx.wake(Topic.ERRANDS)
