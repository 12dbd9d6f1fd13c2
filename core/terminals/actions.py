"""These transactions keep a background terminal on record, from when it is first seen until it ends."""

import time
from collections.abc import Iterable

from core.continuation import actions as work_actions
from core.replies import notify
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.queries import requests, terminals, witness
from storage.states import Halt, TurnStatus
from storage.tables import Request, Terminal, Turn


def note(tx: Tx, turn: Turn, call_ids: Iterable[str]) -> None:
    """Store a terminal for each of these running calls that began in this turn."""
    for call_id in call_ids:
        seen = witness.beginning(tx, turn.thread_id, call_id)
        if not seen or not seen.content_id or seen.native_turn_id != turn.native_id:
            continue
        if not terminals.is_known(tx, turn.id, call_id):
            tx.insert(Terminal(turn_id=turn.id, call_id=call_id, content_id=seen.content_id, started_at=seen.at))
            journal.record(tx, RecordKind.TERMINAL_SEEN, turn.request_id, turn=turn.id, call=call_id)
            tx.wake(Topic.TERMINALS)


def recheck(tx: Tx, call_id: str | None = None) -> None:
    """Have this terminal checked, or all of them if no call is given, because it may have exited."""
    for terminal in terminals.live_of_call(tx, call_id) if call_id else terminals.all_live(tx):
        terminal.revision += 1
        tx.wake(Topic.TERMINALS)


def mark_running(tx: Tx, seen: Terminal) -> None:
    tx.get_one(Terminal, seen.id).looked_at_revision = seen.revision


def mark_ended(tx: Tx, seen: Terminal, exit_code: int | None, output: str, *, lost: bool, exited: bool = False) -> None:
    """Store that a terminal has ended. `exited` means that it ended by itself.

    The chat is notified, unless the agent saw it end, or the reply to a stop or pause covers it.
    """
    terminal = tx.get_one(Terminal, seen.id)
    if terminal.ended_at is not None:
        return
    terminal.ended_at, terminal.exit_code = time.time(), exit_code
    turn = tx.get_one(Turn, terminal.turn_id)
    request = tx.get_one(Request, turn.request_id)
    journal.record(tx, RecordKind.TERMINAL_ENDED, request.id, call=terminal.call_id, exit_code=exit_code, lost=lost)
    stopped = any(it.halt is Halt.STOP for it in requests.of_source(tx, request.source_id))
    halted = turn.status is TurnStatus.INTERRUPTED or stopped
    if terminal.killed_by or (turn.ended_at is not None and not halted):
        command = journal.content(tx, terminal.content_id)
        ended = notice_types.TerminalEnded(_how_it_ended(terminal, lost, exited), command, exit_code, output)
        notify.tell(tx, request, ended, turn_id=turn.id, reply_to=terminal.kill_message)
    work_actions.replan_session(tx, turn.session_id)


def _how_it_ended(terminal: Terminal, lost: bool, exited: bool) -> notice_types.TerminalEnding:
    if lost:
        return "lost"
    if exited:
        return "exited"
    return "killed" if terminal.killed_by else "unknown"
