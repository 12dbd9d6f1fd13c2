"""Gathering an inventory from the agent and the witness. It is read twice, and only equal reads count."""

import asyncio
from collections.abc import Sequence

import structlog

from config.settings import FailedCommands
from core.agents.base import Agent, Connection
from core.agents.errors import AgentError, HistoryTooLong
from core.agents.types import Bookmark
from core.continuation.facts import WorkFacts
from core.evidence import Gap, Readback
from core.readback.judge import Inventory, judge
from core.runtime.witness import Spool
from core.traces.tracer import Tracer
from core.turns.reference import reference_to
from storage.db.database import Database
from storage.queries import traces, witness
from storage.states import Reason
from storage.values import WitnessedCall

log = structlog.get_logger()

PAUSE_SECONDS = 0.02
PAUSE_IF_UNKNOWN_SECONDS = 1.0
"""A command that has just exited is briefly neither running nor in the history. That must not become a lasting hold."""


class Unreadable(Exception):
    def __init__(self, gap: Gap) -> None:
        self.gap = gap


class Reader:
    def __init__(self, db: Database, agent: Agent, spool: Spool, tracer: Tracer) -> None:
        self._db, self._agent, self._spool, self._tracer = db, agent, spool, tracer

    async def read_back(
        self, connection: Connection, facts: WorkFacts, policy: FailedCommands
    ) -> tuple[Readback, Inventory]:
        if not self._agent.guarantees.witnessed:
            raise Unreadable(Gap.AGENT_CANNOT_PROVE)
        inventory = await self._read(connection, facts)
        readback = await asyncio.to_thread(judge, inventory, policy)
        unknown = any(finding.reason is Reason.EFFECT_UNKNOWN for finding in readback.findings)
        await asyncio.sleep(PAUSE_IF_UNKNOWN_SECONDS if unknown else PAUSE_SECONDS)
        if await self._read(connection, facts) != inventory:
            raise Unreadable(Gap.READS_DIFFER)
        return readback, inventory

    async def _read(self, connection: Connection, facts: WorkFacts) -> Inventory:
        reporting = facts.turns[0]
        witnessed: list[WitnessedCall] = []

        async def read_witness(native_ids: Sequence[str]) -> Sequence[WitnessedCall]:
            writing = await self._spool.collect()
            if any(turn.started_at <= at <= (turn.ended_at or at) for at in writing for turn in facts.turns):
                raise Unreadable(Gap.READS_DIFFER)
            witnessed.extend(await self._db.read(witness.calls, reporting, native_ids))
            return witnessed

        since = Bookmark(facts.session.rollout or "", reporting.rollout_start)
        try:
            history = await connection.read_history(reference_to(reporting), since, read_witness)
        except HistoryTooLong:
            raise Unreadable(Gap.HISTORY_TOO_LONG) from None
        except (AgentError, OSError, ValueError, LookupError, TypeError) as error:
            log.warning("readback_failed", request=facts.request.id, error=repr(error))
            raise Unreadable(Gap.CODEX_UNREADABLE) from error
        await self._tracer.store(reporting.thread_id, [call for turn in history.turns for call in turn.calls])
        return Inventory(
            ours=tuple((turn.native_id, turn.id) for turn in facts.turns if turn.native_id),
            history=history,
            witnessed=tuple(witnessed),
            kinds={call.tool: self._agent.kind_of(call.tool) for call in witnessed},
            torn_records=await self._db.read(witness.torn, facts.turns),
            steers=facts.steers,
            declined=facts.declined,
            killed=facts.killed,
            asks=facts.asks,
            kept=facts.kept,
            outputs={call_id: self._spool.outputs.get(call_id, "") for call_id in history.failed_unlisted},
            waited_out=tuple(it.native_id for it in facts.turns if it.native_id and (it.refused or it.cut_off)),
            traces=await self._db.read(traces.of_turns, facts.turns),
        )
