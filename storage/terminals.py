"""Commands that go on in the background: kept from when they are first seen until their end is told."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlmodel import col, select

from core.replies import notify
from storage import witness, work
from storage.audit import journal
from storage.db.database import Topic, Tx
from storage.db.statements import given, prepared
from storage.states import Halt, NoticeKind, TurnStatus
from storage.tables import Request, Runtime, Session, Terminal, Turn
from storage.values import Origin

TERMINATED = (-1, 137)
"""What Codex records as the exit code of a command that it has ended, depending on who notices first."""
LIVE = col(Terminal.ended_at).is_(None)

_ALL = prepared(select(Terminal).where(LIVE))
_OF_CALL = prepared(_ALL.where(Terminal.call_id == given("call")))


@dataclass(frozen=True)
class Live:
    terminal: Terminal
    turn: Turn
    owner: str
    command: str
    runtime: Runtime


def note(tx: Tx, turn: Turn, call_ids: Iterable[str]) -> None:
    """Of these running calls, keep those that began in this turn."""
    for call_id in call_ids:
        seen = witness.beginning(tx, turn.thread_id, call_id)
        known = select(Terminal.id).where(Terminal.turn_id == turn.id, Terminal.call_id == call_id)
        if seen and seen.content_id and seen.native_turn_id == turn.native_id and not tx.exists(known):
            tx.insert(Terminal(turn_id=turn.id, call_id=call_id, content_id=seen.content_id, started_at=seen.at))
            journal.record(tx, "terminal_seen", turn.request_id, turn=turn.id, call=call_id)
            tx.wake(Topic.TERMINALS)


def nudge(tx: Tx, call_id: str | None = None) -> None:
    """This terminal, or any, may have exited."""
    for terminal in tx.all(_OF_CALL, call=call_id) if call_id else tx.all(_ALL):
        terminal.revision += 1
        tx.wake(Topic.TERMINALS)


def agenda(tx: Tx) -> dict[int, float]:
    here = select(Terminal.id).join(Turn).join(Session).where(Session.host == tx.host)
    return dict.fromkeys(tx.all(here.where(LIVE, Terminal.looked_at_revision < Terminal.revision)), 0.0)


def get(tx: Tx, terminal_id: int) -> Live | None:
    terminal = tx.get_one(Terminal, terminal_id)
    if terminal.ended_at is not None:
        return None
    turn = tx.get_one(Turn, terminal.turn_id)
    owner, runtime = tx.get_one(Request, turn.request_id).owner, tx.get_one(Runtime, turn.runtime_id)
    return Live(terminal, turn, owner, journal.content(tx, terminal.content_id), runtime)


def at(tx: Tx, place: Origin | Session) -> list[Live]:
    """The live ones of a chat or topic, also those of sessions that /new has closed."""
    here = select(Terminal.id).join(Turn).join(Session).where(LIVE, Session.chat_id == place.chat_id)
    ids = tx.all(here.where(Session.topic == place.topic).order_by(col(Terminal.id)))
    return [live for terminal_id in ids if (live := get(tx, terminal_id))]


def still_running(tx: Tx, seen: Terminal) -> None:
    tx.lock(Terminal, seen.id).looked_at_revision = seen.revision


def ended(tx: Tx, seen: Terminal, exit_code: int | None, output: str, lost: bool) -> None:
    """Tell the chat, unless the agent saw it end, or a stop or pause speaks for it."""
    terminal = tx.lock(Terminal, seen.id)
    if terminal.ended_at is not None:
        return
    terminal.ended_at, terminal.exit_code = time.time(), exit_code
    turn = tx.get_one(Turn, terminal.turn_id)
    request = tx.get_one(Request, turn.request_id)
    journal.record(tx, "terminal_ended", request.id, call=terminal.call_id, exit_code=exit_code, lost=lost)
    heirs = select(Request.id).where(Request.source_id == request.source_id, Request.halt == Halt.STOP)
    halted = turn.status is TurnStatus.INTERRUPTED or tx.exists(heirs)
    if terminal.killed_by or (turn.ended_at is not None and not halted):
        notify.tell(
            tx,
            request,
            NoticeKind.TERMINAL_ENDED,
            turn_id=turn.id,
            reply_to=terminal.kill_message,
            how=_how_it_ended(terminal, lost),
            command=journal.content(tx, terminal.content_id),
            exit_code=exit_code,
            output=output,
        )
    work.nudge_session(tx, turn.session_id)


def _how_it_ended(terminal: Terminal, lost: bool) -> str:
    if lost:
        return "lost"
    if terminal.exit_code not in (None, *TERMINATED):
        return "exited"
    return "killed" if terminal.killed_by else "unknown"


def killed_by_owner(tx: Tx, turns: Sequence[Turn]) -> tuple[str, ...]:
    killed = select(Terminal.call_id).join(Turn).join(Request).where(Terminal.killed_by == Request.owner)
    return tuple(sorted(tx.all(killed.where(col(Turn.id).in_([turn.id for turn in turns])))))
