"""The runtimes that were started.

A record stays open until its processes are proven gone, or an admin overrides. The one exception is a runtime from
another container that had nothing in flight and shows no sign of life. It ends as lost, with `gone` still false.
"""

import time
from typing import Any

from sqlmodel import col, select

from core.replies import notify
from storage import forks, requests, terminals, work
from storage.audit import journal
from storage.db.database import Topic, Tx
from storage.db.statements import given, prepared
from storage.db.tx import HERE
from storage.states import Ending, NoticeKind
from storage.tables import Fork, Request, Runtime, Session, Terminal, Turn, Work

_CURRENT = prepared(select(Runtime).where(Runtime.host == given("host"), col(Runtime.ended_at).is_(None)))
_TURNS = select(Turn.id).where(Turn.runtime_id == given("runtime"))
_PENDING = "pending work"
_NEEDS = {
    "a running turn": prepared(_TURNS.where(requests.LIVE)),
    _PENDING: prepared(_TURNS.join(Work, col(Work.turn_id) == Turn.id).where(work.PENDING)),
    "a background terminal": prepared(_TURNS.join(Terminal).where(terminals.LIVE)),
    "an unconfirmed interrupt": prepared(
        select(Request.id).join(Session).where(requests.STOPPING, Session.host == HERE)
    ),
    "a fork that is not cleaned up": prepared(select(Fork.id).where(forks.OPEN, Fork.runtime_id == given("runtime"))),
}


def get(tx: Tx, runtime_id: int) -> Runtime:
    return tx.get_one(Runtime, runtime_id)


def current(tx: Tx, host: str | None = None) -> Runtime | None:
    """By default this host's."""
    return tx.first(_CURRENT, host=tx.host if host is None else host)


def latest(tx: Tx) -> Runtime | None:
    return tx.first(select(Runtime).where(Runtime.host == tx.host).order_by(col(Runtime.id).desc()))


def unproven(tx: Tx, host: str | None = None) -> str | None:
    """If a runtime is lost and may have left processes, the code that says why. No turn starts until it is gone."""
    runtime = current(tx, host)
    return runtime.diagnostic["code"] if runtime and runtime.diagnostic else None


def needed_for(tx: Tx, runtime_id: int) -> str | None:
    """What would be lost with this runtime, as far as the records know."""
    return next((what for what, query in _NEEDS.items() if tx.exists(query, runtime=runtime_id)), None)


def _in_flight(tx: Tx, runtime_id: int) -> bool:
    """Pending work runs nothing, and is held once its runtime is lost."""
    return any(tx.exists(query, runtime=runtime_id) for what, query in _NEEDS.items() if what != _PENDING)


def started(tx: Tx, runtime: Runtime) -> Runtime:
    runtime.host = tx.host
    tx.insert(runtime)
    journal.record(tx, "runtime_started", None, runtime=runtime.id, pid=runtime.pid)
    return runtime


def checked(tx: Tx, runtime_id: int) -> None:
    tx.lock(Runtime, runtime_id).checked = True


def captured(tx: Tx, runtime_id: int, descendants: dict[str, str], exited: dict[str, str]) -> None:
    """Add to the captured processes. One is dropped only once seen to have exited, and never replaced before."""
    runtime = tx.lock(Runtime, runtime_id)
    if runtime.ended_at is None:
        kept = {pid: birth for pid, birth in runtime.descendants.items() if exited.get(pid) != birth}
        runtime.descendants = descendants | kept


def retire(tx: Tx, runtime_id: int, by: str, if_idle: bool) -> bool:
    """Commit the intent to stop it, so that no turn slips in. False if it is needed, and that was to be spared."""
    runtime = tx.lock(Runtime, runtime_id)
    if if_idle and needed_for(tx, runtime_id):
        return False
    if runtime.ended_at is None and not runtime.stopped_by:
        runtime.stopped_by = by
        journal.record(tx, "runtime_retired", None, runtime=runtime_id, by=by)
    return True


def attempted(tx: Tx, runtime_id: int, diagnostic: dict[str, Any], lifeless: bool = False) -> bool:
    """Store how a clean-up went, and return whether that closed the record.

    The first attempt that fails is told to each chat that waits on it.
    """
    runtime = tx.lock(Runtime, runtime_id)
    if runtime.ended_at is not None:
        return False
    # Only the first attempt can tell, since a lost runtime's turns are then ended on the record.
    earlier = runtime.diagnostic
    in_flight = earlier.get("in_flight", True) if earlier else _in_flight(tx, runtime_id)
    runtime.diagnostic = diagnostic | {"in_flight": in_flight}
    if diagnostic["gone"]:
        _end(tx, runtime, Ending.STOPPED if runtime.stopped_by else Ending.LOST, code=diagnostic["code"])
    elif lifeless and not in_flight:
        _end(tx, runtime, Ending.LOST, code=diagnostic["code"], proven=False, sign=diagnostic["sign"])
    elif not earlier:
        journal.record(tx, "runtime_unproven", None, runtime=runtime_id, code=diagnostic["code"])
        live = select(Turn.request_id).where(requests.LIVE)
        waiting = select(Request).where(requests.QUEUED | requests.STOPPING | col(Request.id).in_(live))
        waiting = waiting.join(Session).where(Session.host == runtime.host)
        for request in {request.session_id: request for request in tx.all(waiting)}.values():
            notify.tell(tx, request, NoticeKind.RUNTIME_UNPROVEN, code=diagnostic["code"])
        look_again(tx)
    return runtime.ended_at is not None


def override(tx: Tx, runtime_id: int, by: str) -> None:
    """Close the record on an admin's word. Only a failed clean-up can be overridden."""
    runtime = tx.lock(Runtime, runtime_id)
    if runtime.ended_at is None and runtime.diagnostic:
        _end(tx, runtime, Ending.OVERRIDDEN, code=runtime.diagnostic["code"], by=by)


def look_again(tx: Tx) -> None:
    """The runtime, or the connection to it, has changed, and what Codex said meanwhile is not said again."""
    work.nudge_all(tx)
    terminals.nudge(tx)
    tx.wake(Topic.TURNS, Topic.STOPS)


def _end(tx: Tx, runtime: Runtime, how: Ending, **facts: object) -> None:
    runtime.ended_at, runtime.ending = time.time(), how
    journal.record(tx, "runtime_ended", None, runtime=runtime.id, how=how, **facts)
    forks.runtime_ended(tx, runtime)
    look_again(tx)
