"""Gathering an inventory from Codex, the rollout file and the witness: twice, and only equal reads count."""

import asyncio
from pathlib import Path

import structlog

from config.settings import FailedCommands
from core.agents.codex import rollout
from core.agents.codex.threads import Threads
from core.agents.errors import AgentError, HistoryTooLong
from core.continuation.facts import WorkFacts
from core.evidence import Gap, Readback
from core.readback.judge import Inventory, judge
from core.runtime.witness import Spool
from storage.db.database import Database
from storage.queries import witness
from storage.states import Reason

log = structlog.get_logger()

PAUSE_SECONDS = 0.02
# A command that has just exited is briefly neither a terminal nor an item. That must not become a lasting hold.
PAUSE_IF_UNKNOWN_SECONDS = 1.0


class Unreadable(Exception):
    def __init__(self, gap: Gap) -> None:
        self.gap = gap


async def read_back(
    db: Database, threads: Threads, spool: Spool, case: WorkFacts, policy: FailedCommands
) -> tuple[Readback, Inventory]:
    inventory = await _read(db, threads, spool, case)
    readback = await asyncio.to_thread(judge, inventory, policy)
    unknown = any(finding.reason is Reason.EFFECT_UNKNOWN for finding in readback.findings)
    await asyncio.sleep(PAUSE_IF_UNKNOWN_SECONDS if unknown else PAUSE_SECONDS)
    if await _read(db, threads, spool, case) != inventory:
        raise Unreadable(Gap.READS_DIFFER)
    return readback, inventory


async def _read(db: Database, threads: Threads, spool: Spool, case: WorkFacts) -> Inventory:
    reporting = case.turns[0]
    thread_id = reporting.thread_id
    try:
        terminals = await threads.terminals(thread_id)
        queue = await threads.queue(thread_id)
        ends = (reporting.native_id, reporting.after_native_id)
        newest_first = await threads.turns_back_to(thread_id, lambda turn: turn.id in ends)
        scripts = await asyncio.to_thread(rollout.read, Path(case.session.rollout or ""), reporting.rollout_start)
        writing = await spool.collect()
    except HistoryTooLong:
        raise Unreadable(Gap.HISTORY_TOO_LONG) from None
    except (AgentError, OSError, ValueError, LookupError, TypeError) as error:
        log.warning("readback_failed", request=case.request.id, error=repr(error))
        raise Unreadable(Gap.CODEX_UNREADABLE) from error
    if any(turn.started_at <= at <= (turn.ended_at or at) for at in writing for turn in case.turns):
        raise Unreadable(Gap.READS_DIFFER)
    turns = tuple(turn for turn in reversed(newest_first) if turn.id != reporting.after_native_id)
    return Inventory(
        ours=tuple((turn.native_id, turn.id) for turn in case.turns if turn.native_id),
        turns=turns,
        calls=await db.read(witness.calls, reporting, [turn.id for turn in turns]),
        torn_records=await db.read(witness.torn, case.turns),
        terminals=tuple(sorted(terminal.item_id for terminal in terminals)),
        queue=tuple(queue),
        rollout=scripts,
        steers=case.steers,
        declined=case.declined,
        killed=case.killed,
    )
