"""Starting on a backup. Whatever it shows as unfinished may have been done since, so all of that waits for a person."""

import time

import sqlalchemy as sa
from sqlmodel import col, select

from core.commands import deferred
from core.continuation import actions as work_actions
from core.forks import branches, proposals
from core.inbox import actions as inbox_actions
from core.inbox import catch_up
from core.replies import notify
from core.runtime import actions as runtime_actions
from core.turns import actions as turn_actions
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import forks, inbox, remaining_work, requests
from storage.states import EntryKind, Failure, ForkOutcome, Halt, NoticeKind, Purpose, State, TurnStatus
from storage.tables import DeferredCommand, Fork, InboxEntry, Notice, Reply, Request, Restore, Runtime, Turn, Work
from storage.values import Outcome


def mark(tx: Tx, backed_up_at: float) -> None:
    tx.insert(Restore(backed_up_at=backed_up_at))


def pending(tx: Tx) -> Restore | None:
    return tx.first(select(Restore).where(col(Restore.restored_at).is_(None)))


def settle(tx: Tx) -> float:
    """Returns when the store was last restored, or 0. A message from before then that it lacks may have run."""
    if restore := pending(tx):
        tx.connection().execute(sa.update(Restore).values(restored_at=time.time()))
        journal.record(tx, RecordKind.RESTORED, None, backed_up_at=restore.backed_up_at)
        _doubt_what_was_owed(tx)
        _drop_commands(tx)
        _pause_requests(tx)
        for runtime in tx.all(select(Runtime).where(col(Runtime.ended_at).is_(None))):
            runtime_actions.retire(tx, runtime.id, "restore", if_idle=False)  # so pending work holds, as `owner_lost`
        for work in tx.all(select(Work).where(remaining_work.PENDING)):
            work_actions.reconsider(tx, work)
        catch_up.open_all(tx, restore.backed_up_at)
    return tx.all(select(sa.func.max(Restore.restored_at)))[0] or 0


def _doubt_what_was_owed(tx: Tx) -> None:
    unsent = col(Notice.id).in_(select(Reply.notice_id).where(col(Reply.due_at).is_not(None)))
    for notice in tx.all(select(Notice).where(col(Notice.due_at).is_not(None) | unsent)):
        notice.doubtful = True


def _drop_commands(tx: Tx) -> None:
    for entry_id in tx.all(select(InboxEntry.id).where(inbox.UNREAD, InboxEntry.kind == EntryKind.CLICK)):
        inbox_actions.consume(tx, entry_id, None)
    for command in tx.all(select(DeferredCommand).where(col(DeferredCommand.done_at).is_(None))):
        deferred.close(tx, command)
    for fork in tx.all(select(Fork).where(forks.UNDECIDED)):
        give_up = branches.not_forked if fork.purpose is Purpose.FORK else proposals.not_converted
        give_up(tx, fork.id, ForkOutcome.LOST)


def _pause_requests(tx: Tx) -> None:
    live = tx.all(select(Turn).where(requests.LIVE))
    unfinished = requests.QUEUED | requests.STOPPING | col(Request.id).in_([turn.request_id for turn in live])
    pausing = [
        it for it in tx.all(select(Request).where(unfinished).order_by(*requests.IN_ORDER)) if it.halt is not Halt.STOP
    ]
    for request in pausing:
        request.halt = Halt.RESTORED
    for turn in live:
        turn_actions.finish(tx, turn, Outcome(TurnStatus.INTERRUPTED, failure=Failure.INTERRUPTED), delay=0)
    for request in pausing:
        request.stopping_since = request.stopped_by = request.resumed_by = None
        requests.move(tx, request, State.PAUSED)
        excerpt = requests.content_of(tx, request).excerpt
        notify.tell(tx, request, NoticeKind.PAUSED, why=Halt.RESTORED, request_text=excerpt)
