"""These transactions keep a runtime's record."""

import time
from typing import Any

from core.continuation import actions as work_actions
from core.forks import actions as fork_actions
from core.replies import notify
from core.terminals import actions as terminal_actions
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.queries import requests, runtimes
from storage.states import Ending
from storage.tables import Runtime


def mark_started(tx: Tx, runtime: Runtime) -> Runtime:
    runtime.host = tx.host
    tx.insert(runtime)
    journal.record(tx, RecordKind.RUNTIME_STARTED, None, runtime=runtime.id, pid=runtime.pid, agent=runtime.agent)
    return runtime


def mark_checked(tx: Tx, runtime_id: int) -> None:
    tx.get_one(Runtime, runtime_id).checked = True


def add_descendants(tx: Tx, runtime_id: int, descendants: dict[str, str], exited: dict[str, str]) -> None:
    """Add to the captured processes. An entry is dropped or replaced only after its process was seen to exit."""
    runtime = tx.get_one(Runtime, runtime_id)
    if runtime.ended_at is None:
        kept = {pid: birth for pid, birth in runtime.descendants.items() if exited.get(pid) != birth}
        runtime.descendants = descendants | kept


def retire(tx: Tx, runtime_id: int, by: str, if_idle: bool) -> bool:
    """Commit the intent to stop a runtime, so that it takes no new turn.

    With `if_idle`, return False if it is needed.
    """
    runtime = tx.get_one(Runtime, runtime_id)
    if if_idle and runtimes.needed_for(tx, runtime_id):
        return False
    if runtime.ended_at is None and not runtime.stopped_by:
        runtime.stopped_by = by
        journal.record(tx, RecordKind.RUNTIME_RETIRED, None, runtime=runtime_id, by=by)
    return True


def store_attempt(tx: Tx, runtime_id: int, diagnostic: dict[str, Any], lifeless: bool = False) -> bool:
    """Store how a clean-up went, and return whether that closed the record.

    After the first attempt that fails, each chat that waits on the runtime is notified.
    """
    runtime = tx.get_one(Runtime, runtime_id)
    if runtime.ended_at is not None:
        return False
    # Only the first attempt can tell, since a lost runtime's turns are then ended on the record.
    earlier = runtime.diagnostic
    in_flight = earlier.get("in_flight", True) if earlier else runtimes.has_work_in_flight(tx, runtime_id)
    runtime.diagnostic = diagnostic | {"in_flight": in_flight}
    if diagnostic["gone"]:
        _end(tx, runtime, Ending.STOPPED if runtime.stopped_by else Ending.LOST, code=diagnostic["code"])
    elif lifeless and not in_flight:
        _end(tx, runtime, Ending.LOST, code=diagnostic["code"], proven=False, sign=diagnostic["sign"])
    elif not earlier:
        journal.record(tx, RecordKind.RUNTIME_UNPROVEN, None, runtime=runtime_id, code=diagnostic["code"])
        waiting = requests.active_on(tx, runtime.host, runtime.agent)
        for request in {request.session_id: request for request in waiting}.values():
            notify.tell(tx, request, notice_types.RuntimeUnproven(diagnostic["code"]))
        look_again(tx)
    return runtime.ended_at is not None


def override(tx: Tx, runtime_id: int, by: str) -> None:
    """Close the record for an admin, without proof. Only a failed clean-up can be overridden."""
    runtime = tx.get_one(Runtime, runtime_id)
    if runtime.ended_at is None and runtime.diagnostic:
        _end(tx, runtime, Ending.OVERRIDDEN, code=runtime.diagnostic["code"], by=by)


def look_again(tx: Tx) -> None:
    """Check everything again after the runtime or its connection has changed, since missed events are not repeated."""
    work_actions.replan_all(tx)
    terminal_actions.recheck(tx)
    tx.wake(Topic.TURNS, Topic.STOPS, Topic.SCHEDULES)


def _end(tx: Tx, runtime: Runtime, how: Ending, **facts: object) -> None:
    runtime.ended_at, runtime.ending = time.time(), how
    journal.record(tx, RecordKind.RUNTIME_ENDED, None, runtime=runtime.id, how=how, **facts)
    fork_actions.release_all(tx, runtime)
    look_again(tx)
