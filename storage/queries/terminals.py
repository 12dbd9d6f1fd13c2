"""These queries read terminals, which are commands that go on in the background."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.audit import journal
from storage.db.database import Tx
from storage.tables import Request, Runtime, Session, Terminal, Turn
from storage.values import Origin

LIVE = col(Terminal.ended_at).is_(None)

_LIVE = select(Terminal).where(LIVE)
_LIVE_OF_CALL = _LIVE.where(Terminal.call_id == bindparam("call"))


@dataclass(frozen=True)
class Live:
    terminal: Terminal
    turn: Turn
    owner: str
    command: str
    runtime: Runtime


def due_keys(tx: Tx) -> dict[int, float]:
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
    """Return the live terminals of a chat or topic, including those of sessions that /new has closed."""
    here = select(Terminal.id).join(Turn).join(Session).where(LIVE, Session.chat_id == place.chat_id)
    ids = tx.all(here.where(Session.topic == place.topic).order_by(col(Terminal.id)))
    return [live for terminal_id in ids if (live := get(tx, terminal_id))]


def of_session(tx: Tx, session: Session) -> list[Live]:
    return [live for live in at(tx, session) if live.turn.session_id == session.id]


def holding(tx: Tx, session: Session) -> list[Live]:
    """Return the session's live terminals that hold its work, since nobody has marked them as meant to stay."""
    return [live for live in of_session(tx, session) if not live.terminal.kept_by]


def all_live(tx: Tx) -> list[Terminal]:
    return tx.all(_LIVE)


def live_of_call(tx: Tx, call_id: str) -> list[Terminal]:
    return tx.all(_LIVE_OF_CALL, call=call_id)


def is_known(tx: Tx, turn_id: str, call_id: str) -> bool:
    return tx.exists(select(Terminal.id).where(Terminal.turn_id == turn_id, Terminal.call_id == call_id))


def killed_by_message(tx: Tx, message_id: str) -> int | None:
    """Return the id of the terminal that this /kill has been aimed at."""
    return tx.first(select(Terminal.id).where(Terminal.kill_message == message_id))


def killed_by_owner(tx: Tx, turns: Sequence[Turn]) -> tuple[str, ...]:
    killed = select(Terminal.call_id).join(Turn).join(Request).where(Terminal.killed_by == Request.owner)
    return tuple(sorted(tx.all(killed.where(col(Turn.id).in_([turn.id for turn in turns])))))


def kept(tx: Tx, session_id: int) -> tuple[str, ...]:
    """Return the session's calls that were marked as meant to stay, whether or not they still run."""
    marked = (
        select(Terminal.call_id).join(Turn).where(col(Terminal.kept_by).is_not(None), Turn.session_id == session_id)
    )
    return tuple(sorted(tx.all(marked)))
