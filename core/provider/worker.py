"""Keeping the waits in step with the queues: telling each session that must wait, and ending a wait in the end."""

import asyncio
import contextlib
import time

from config.live import LiveConfig
from config.settings import Continuation
from core.continuation import actions as work_actions
from core.provider import waits
from core.turns import actions as turn_actions
from storage.db.database import Database, Topic, Tx
from storage.queries import provider, remaining_work, requests
from storage.states import Failure, WorkStatus
from storage.tables import ProviderWait, Request


class ProviderWorker:
    def __init__(self, db: Database, config: LiveConfig, agent: str) -> None:
        self._db, self._config, self._agent = db, config, agent
        self._woken, self._awaited = asyncio.Event(), False
        db.listen(Topic.PROVIDER, self._woken.set)
        db.listen(Topic.TURNS, self._queue_changed)

    async def round(self) -> None:
        """Review the waits, and return when they are next due. While there are none, the queues do not wake it."""
        self._woken.clear()
        self._awaited, due_at = await self._db.read(provider.is_awaited, self._agent), None
        if self._awaited:
            due_at = await self._db.write(review, self._agent, self._config.settings.continuation)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(due_at and due_at - time.time()):
                await self._woken.wait()

    def _queue_changed(self) -> None:
        if self._awaited:
            self._woken.set()


def review(tx: Tx, agent: str, limits: Continuation) -> float | None:
    """Return the time at which the next request will have waited too long."""
    outage, known = provider.outage(tx, agent), provider.waits(tx, agent)
    needing = provider.needing_a_turn(tx, agent, tx.host)
    running = {session_id for session_id in (*needing, *known) if requests.live_turn(tx, session_id)}
    if outage and not (limits.wait_for_provider and (needing or running)):  # The next request finds out for itself.
        tx.delete(outage)
        tx.wake(Topic.TURNS)
        outage = None
    for session_id in known.keys() - needing.keys() - running:
        waits.end(tx, session_id, "over")
    deadlines = []
    for session_id, waiting in needing.items():
        must_begin = outage and session_id not in known and session_id not in running
        if wait := waits.begin(tx, waiting[0]) if must_begin else known.get(session_id):
            waits.show(tx, wait, outage)
            deadlines += [_expire(tx, it, wait, outage.cause, limits) for it in waiting] if outage else []
    return min(filter(None, deadlines), default=None)


def _expire(tx: Tx, request: Request, wait: ProviderWait, cause: Failure, limits: Continuation) -> float | None:
    """End the request's wait if it has lasted too long. Otherwise return when it will have."""
    work = remaining_work.of_request(tx, request.id)
    deadline = (work.reported_at if work else max(wait.since, request.created_at)) + limits.max_age_hours * 3600
    if deadline > time.time():
        return deadline
    if not work:
        turn_actions.fail_to_start(tx, request.id, cause, "", waited=True)
        tx.wake(Topic.PROVIDER)
    elif work.status is WorkStatus.READY:
        work_actions.reconsider(tx, work)  # The planner holds it as expired.
    return None
