"""Chat commands that need Codex: /ps, /kill and /restart. Each is committed, run, and then answered once."""

import time
from dataclasses import asdict

from sqlmodel import col, select

from storage import journal, notices, requests, runtimes, sessions, terminals
from storage.database import Topic, Tx
from storage.states import Ending, ErrandKind, NoticeKind
from storage.tables import Errand, Terminal, Turn
from storage.values import Origin


def list_terminals(tx: Tx, origin: Origin) -> None:
    _add(tx, ErrandKind.LIST_TERMINALS, origin, None)


def kill(tx: Tx, origin: Origin, number: int | None) -> None:
    _add(tx, ErrandKind.KILL_TERMINAL, origin, number)


def aim(tx: Tx, seen: Errand, admin: bool) -> int | None:
    """The terminal that a /kill means. If there is none that its sender may end, the errand is closed."""
    errand, origin = tx.lock(Errand, seen.id), origin_of(seen)
    if aimed := tx.exec(select(Terminal.id).where(Terminal.kill_message == origin.message_id)).first():
        return aimed
    here = terminals.at(tx, origin)
    meant = [live for live in here if errand.target in (None, live.terminal.id)]
    if len(meant) != 1:
        close(tx, errand, NoticeKind.WHICH_TO_KILL, terminals=_listing(here))
    elif meant[0].owner != origin.sender and not admin:
        close(tx, errand, NoticeKind.NEEDS_ADMIN)
    else:
        terminal = meant[0].terminal
        terminal.killed_by, terminal.kill_message = origin.sender, origin.message_id
        journal.record(tx, "kill_asked", meant[0].turn.request_id, call=terminal.call_id, by=origin.sender)
        return terminal.id
    return None


def restart(tx: Tx, origin: Origin, force: bool) -> None:
    runtime = runtimes.current(tx)
    _add(tx, ErrandKind.FORCE_RESTART if force else ErrandKind.RESTART, origin, runtime.id if runtime else None)


def agenda(tx: Tx) -> dict[int, float]:
    return dict.fromkeys(tx.exec(select(Errand.id).where(col(Errand.done_at).is_(None))), 0.0)


def due(tx: Tx, errand_id: int) -> Errand | None:
    errand = tx.get_one(Errand, errand_id)
    return errand if errand.done_at is None else None


def origin_of(errand: Errand) -> Origin:
    return Origin(**errand.origin)


def running_turn(tx: Tx, errand: Errand) -> Turn | None:
    session = sessions.open_at(tx, origin_of(errand))
    return requests.live_turn(tx, session.id) if session else None


def listed(tx: Tx, errand: Errand) -> None:
    close(tx, errand, NoticeKind.TERMINALS, terminals=_listing(terminals.at(tx, origin_of(errand))))


def restarted(tx: Tx, errand: Errand) -> None:
    if code := runtimes.unproven(tx):
        close(tx, errand, NoticeKind.RUNTIME_UNPROVEN, code=code)
    else:
        overridden = errand.target and runtimes.get(tx, errand.target).ending is Ending.OVERRIDDEN
        close(
            tx,
            errand,
            NoticeKind.RESTARTED,
            how="overridden" if overridden else "proven" if errand.target else "started",
        )


def close(tx: Tx, seen: Errand, kind: NoticeKind | None = None, /, **params: object) -> None:
    errand = tx.lock(Errand, seen.id)
    if errand.done_at is None:
        errand.done_at = time.time()
        if kind:
            notices.answer(tx, origin_of(errand), kind, **params)


def _add(tx: Tx, kind: ErrandKind, origin: Origin, target: int | None) -> None:
    tx.add(Errand(kind=kind, origin=asdict(origin), target=target))
    tx.wake(Topic.ERRANDS)


def _listing(here: list[terminals.Live]) -> list[dict[str, object]]:
    now = time.time()
    return [
        {"number": live.terminal.id, "command": live.command, "seconds": now - live.terminal.started_at}
        for live in here
    ]
