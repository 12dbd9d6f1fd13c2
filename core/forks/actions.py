"""A fork is ordered, sent, adopted, concluded and released. Each step is committed before the next is taken."""

import secrets
import time
from dataclasses import asdict

from core.continuation import actions as work_actions
from core.replies import notify
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.queries import forks, sessions
from storage.states import ForkOutcome, NoticeKind, Purpose
from storage.tables import Fork, Request, Runtime, Session
from storage.values import Origin, Usage

MAX_RETRY_SECONDS = 600


def order(
    tx: Tx, request: Request, purpose: Purpose, through: str | None, model: str | None, effort: str | None
) -> None:
    source = sessions.get(tx, request.session_id).thread_id
    assert source
    fork = Fork(
        id=secrets.token_hex(16),
        request_id=request.id,
        session_id=request.session_id,
        purpose=purpose,
        source_thread=source,
        through=through,
        model=model,
        effort=effort,
    )
    _record(tx, tx.insert(fork), RecordKind.FORK_ORDERED, purpose=purpose, source=source)
    tx.wake(Topic.FORKS)


def intend(tx: Tx, fork_id: str, runtime_id: int, through: str, input_sha256: str, rpc_id: int) -> bool:
    """Commit the intent to fork. Return False if the call must not be sent, since it was cancelled or sent before."""
    fork = tx.get_one(Fork, fork_id)
    if fork.outcome or fork.runtime_id or not tx.get_one(Runtime, runtime_id).in_service:
        return False
    fork.runtime_id, fork.through, fork.input_sha256, fork.rpc_id = runtime_id, through, input_sha256, rpc_id
    _record(
        tx, fork, RecordKind.FORK_INTENDED, runtime=runtime_id, rpc=rpc_id, through=through, input_sha256=input_sha256
    )
    return True


def adopt(tx: Tx, fork_id: str, thread_id: str) -> bool:
    """Store the fork's thread. Return False if nobody wants the fork any more."""
    fork = tx.get_one(Fork, fork_id)
    if fork.outcome or fork.thread_id:
        return False
    fork.thread_id = thread_id
    _record(tx, fork, RecordKind.FORK_ADOPTED, thread=thread_id)
    return True


def conclude(tx: Tx, fork_id: str, outcome: ForkOutcome, used: Usage | None = None, detail: str = "") -> Fork | None:
    """Store the fork's outcome, after which only its clean-up is left. Return None if it already has an outcome."""
    fork = tx.get_one(Fork, fork_id)
    if fork.outcome:
        return None
    fork.outcome = outcome
    fork.sqlmodel_update(asdict(used or Usage()))
    journal.keep(
        tx, RecordKind.FORK_CONCLUDED, fork.request_id, detail, fork=fork.id, outcome=outcome, **asdict(used or Usage())
    )
    tx.wake(Topic.FORKS)
    return fork


def cancel(tx: Tx, request_id: str) -> None:
    if fork := forks.of_request(tx, request_id):
        conclude(tx, fork.id, ForkOutcome.CANCELLED)


def mark_released(tx: Tx, fork_id: str, how: str) -> None:
    fork = tx.get_one(Fork, fork_id)
    if fork.released_at is not None:
        return
    fork.released_at, fork.released_by = time.time(), how
    _record(tx, fork, RecordKind.FORK_RELEASED, how=how)
    if fork.failures:
        notify.tell(tx, tx.get_one(Request, fork.request_id), NoticeKind.CLEANED_UP, reply_to=fork.retried_by)
    work_actions.replan_session(tx, fork.session_id)
    tx.wake(Topic.TURNS)


def postpone_release(tx: Tx, fork_id: str, pause: float) -> None:
    """Store that a clean-up has failed. It is retried after `pause`, and then at growing intervals."""
    fork = tx.get_one(Fork, fork_id)
    if tx.get_one(Runtime, fork.runtime_id).ending:  # The end of the runtime releases the fork.
        return
    if fork.retried_by or not fork.failures:
        notify.tell(tx, tx.get_one(Request, fork.request_id), NoticeKind.CLEAN_UP_OWED, reply_to=fork.retried_by)
    fork.due_at = time.time() + min(pause * 2 ** min(fork.failures, 20), MAX_RETRY_SECONDS)
    fork.failures, fork.retried_by = fork.failures + 1, None
    _record(tx, fork, RecordKind.FORK_NOT_RELEASED, failures=fork.failures)


def retry(tx: Tx, place: Origin | Session, by: str | None = None) -> bool:
    """Retry the failed clean-ups of this chat or topic now. Return False if it has none."""
    for fork in (found := forks.unreleased_at(tx, place)):
        fork.due_at, fork.retried_by = 0, by or fork.retried_by
        tx.wake(Topic.FORKS)
    return bool(found)


def release_all(tx: Tx, runtime: Runtime) -> None:
    """Release the forks of a runtime that has ended. A fork that is still in use must get its outcome first."""
    for fork in forks.awaiting_release(tx, runtime.id):
        mark_released(tx, fork.id, f"runtime_{runtime.ending}")


def _record(tx: Tx, fork: Fork, kind: RecordKind, **facts: object) -> None:
    journal.record(tx, kind, fork.request_id, fork=fork.id, **facts)
