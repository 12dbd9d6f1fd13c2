"""Start on a backup. Whatever it shows as unfinished may have been done since, so all of that waits for a person."""

import time

from core.commands import deferred
from core.continuation import actions as work_actions
from core.forks import branches, proposals
from core.inbox import actions as inbox_actions
from core.inbox import catch_up
from core.runs import announcement
from core.runtime import actions as runtime_actions
from core.stops import actions as stop_actions
from core.stops import phases
from core.stops.phases import Event
from core.turns import actions as turn_actions
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import (
    deferred_commands,
    forks,
    goals,
    inbox,
    notices,
    remaining_work,
    requests,
    restores,
    runs,
    runtimes,
    turns,
)
from storage.states import Failure, ForkOutcome, Purpose, RunFailure, TurnStatus
from storage.tables import Restore
from storage.values import Outcome


def mark(tx: Tx, backed_up_at: float) -> None:
    tx.insert(Restore(backed_up_at=backed_up_at))


def pending(tx: Tx) -> Restore | None:
    return restores.pending(tx)


def settle(tx: Tx) -> float:
    """Apply a pending restore, and return when the store was last restored, or 0 if it never was.

    A message from before that time may have been run, even though the store does not have it.
    """
    if restore := pending(tx):
        restores.mark_restored(tx, time.time())
        journal.record(tx, RecordKind.RESTORED, None, backed_up_at=restore.backed_up_at)
        _doubt_pending_notices(tx)
        _drop_commands(tx)
        _pause_requests(tx)
        for run in runs.starting(tx):
            announcement.fail(tx, run, RunFailure.RESTORED)
        for runtime in runtimes.not_ended(tx):
            runtime_actions.retire(tx, runtime.id, "restore", if_idle=False)  # Pending work then holds as `owner_lost`.
        for work in remaining_work.pending_on_any_host(tx):
            work_actions.reconsider(tx, work)
        catch_up.open_all(tx, restore.backed_up_at)
    return restores.last_restored_at(tx) or 0


def _doubt_pending_notices(tx: Tx) -> None:
    for notice in notices.pending(tx):
        notice.doubtful = True


def _drop_commands(tx: Tx) -> None:
    for entry_id in inbox.unread_clicks(tx):
        inbox_actions.consume(tx, entry_id, None)
    for command in deferred_commands.pending(tx):
        deferred.close(tx, command)
    for fork in forks.all_undecided(tx):
        give_up = branches.not_forked if fork.purpose is Purpose.FORK else proposals.not_converted
        give_up(tx, fork.id, ForkOutcome.LOST)


def _pause_requests(tx: Tx) -> None:
    pausing = [request for request in requests.active(tx) if phases.allows(request, Event.RESTORED)]
    for request in pausing:
        phases.apply(tx, request, Event.RESTORED)
        if goal := goals.open_of(tx, request.id):
            goal.checking = None
    for turn in turns.live(tx):
        turn_actions.finish(tx, turn, Outcome(TurnStatus.INTERRUPTED, failure=Failure.INTERRUPTED))
    for request in pausing:
        phases.apply(tx, request, Event.CONFIRMED)
        stop_actions.notify_paused(tx, request)
