"""These queries read the records of the runtimes that were started.

A record stays open until its processes are proven gone, or an admin overrides. The one exception is a runtime from
another container that had nothing in flight and shows no sign of life. It ends as lost, with `gone` still false.
"""

from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.db.database import Tx
from storage.db.tx import HERE
from storage.queries import forks, goals, remaining_work, requests, terminals
from storage.tables import Fork, Request, Runtime, Session, Terminal, Turn, Work

_OF_AGENT = select(Runtime).where(Runtime.host == bindparam("host"), Runtime.agent == bindparam("agent"))
_CURRENT = _OF_AGENT.where(col(Runtime.ended_at).is_(None))
_OPEN_HERE = select(Runtime).where(Runtime.host == HERE, col(Runtime.ended_at).is_(None)).order_by(col(Runtime.id))
_ITS_AGENT = select(Runtime.agent).where(Runtime.id == bindparam("runtime")).scalar_subquery()
_STOPPING = select(Request.id).join(Session).where(requests.STOPPING, Session.host == HERE)
_TURNS = select(Turn.id).where(Turn.runtime_id == bindparam("runtime"))
_PENDING, _CHECK = "pending work", "a goal that is being checked"
_NEEDS = {
    "a running turn": _TURNS.where(requests.LIVE),
    _PENDING: _TURNS.join(Work, col(Work.turn_id) == Turn.id).where(remaining_work.PENDING),
    _CHECK: _TURNS.where(col(Turn.id).in_(goals.CHECKED_TURNS)),
    "a background terminal": _TURNS.join(Terminal).where(terminals.LIVE),
    "an unconfirmed interrupt": _STOPPING.where(Session.agent == _ITS_AGENT),
    "a fork that is not cleaned up": select(Fork.id).where(forks.OPEN, Fork.runtime_id == bindparam("runtime")),
}


def get(tx: Tx, runtime_id: int) -> Runtime:
    return tx.get_one(Runtime, runtime_id)


def current(tx: Tx, agent: str, host: str | None = None) -> Runtime | None:
    """Return the agent's open record on a host. The default is this host."""
    return tx.first(_CURRENT, agent=agent, host=tx.host if host is None else host)


def open_here(tx: Tx) -> list[Runtime]:
    """Return this host's open records, of which each agent has at most one."""
    return tx.all(_OPEN_HERE)


def not_ended(tx: Tx) -> list[Runtime]:
    """Return the open runtime records of every host."""
    return tx.all(select(Runtime).where(col(Runtime.ended_at).is_(None)))


def latest(tx: Tx, agent: str) -> Runtime | None:
    return tx.first(_OF_AGENT.order_by(col(Runtime.id).desc()), agent=agent, host=tx.host)


def unproven(tx: Tx, agent: str, host: str) -> str | None:
    """Return the diagnostic code if a lost runtime may have left processes. Its agent takes no turn until then."""
    runtime = current(tx, agent, host)
    return runtime.diagnostic["code"] if runtime and runtime.diagnostic else None


def unproven_here(tx: Tx) -> list[str]:
    """Return the agents of this host that `unproven` holds up."""
    return [runtime.agent for runtime in open_here(tx) if runtime.diagnostic]


def needed_for(tx: Tx, runtime_id: int) -> str | None:
    """Name what would be lost with this runtime, as far as the records know."""
    return next((what for what, query in _NEEDS.items() if tx.exists(query, runtime=runtime_id)), None)


def has_work_in_flight(tx: Tx, runtime_id: int) -> bool:
    """Pending work and a goal's check run nothing in the runtime. Their work is held once that is lost."""
    return any(tx.exists(query, runtime=runtime_id) for what, query in _NEEDS.items() if what not in (_PENDING, _CHECK))
