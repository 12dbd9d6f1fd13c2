"""The runtimes that were started, and whether anything still needs the current one."""

import time

from sqlmodel import col, select

from storage import journal, requests, work
from storage.database import Tx
from storage.tables import Runtime, Turn, Work


def current(tx: Tx) -> Runtime | None:
    return tx.exec(select(Runtime).where(col(Runtime.ended_at).is_(None))).first()


def started(tx: Tx, runtime: Runtime) -> Runtime:
    tx.insert(runtime)
    journal.record(tx, "runtime_started", None, runtime=runtime.id, pid=runtime.pid)
    return runtime


def ended(tx: Tx, runtime_id: int, how: str) -> None:
    tx.lock(Runtime, runtime_id).ended_at = time.time()
    journal.record(tx, "runtime_ended", None, runtime=runtime_id, how=how)


def needed_for(tx: Tx, runtime_id: int) -> str | None:
    """What would be lost with this runtime, as far as the records know."""
    here = select(Turn.id).where(Turn.runtime_id == runtime_id)
    if tx.exists(here.where(requests.LIVE)):
        return "a running turn"
    if tx.exists(here.join(Work, col(Work.turn_id) == Turn.id).where(work.PENDING)):
        return "pending work"
    return None
