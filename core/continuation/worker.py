"""Gathering the evidence for remaining work, and acting on what the planner makes of it."""

import time
from dataclasses import dataclass
from typing import Any

import structlog

from config.live import LiveConfig
from config.settings import Continuation, Project, Settings
from core.access import rule
from core.agents.errors import AgentError
from core.continuation import actions as work_actions
from core.continuation import culprit, workspace_check
from core.continuation.facts import WorkFacts, read_facts
from core.evidence import Evidence, Gap, Leave, Source, Sources
from core.goals.budget import Budget
from core.planner import Decision, plan
from core.readback.judge import Inventory
from core.readback.reader import Reader, Unreadable
from core.requests import source_messages
from core.runtime.manager import RuntimeManager, Unproven
from core.workspace import worktrees
from storage.db.database import Database
from storage.queries import remaining_work
from storage.states import Action, Purpose, Reason, Release, WorkCause, WorkStatus
from storage.tables import Work
from storage.values import Ruling

log = structlog.get_logger()

BUSY_RETRY_SECONDS = 60
"""A session that comes free wakes its work. This is for a wake-up that was missed, and each retry costs a call."""
MAX_RETRY_SECONDS = {
    Reason.SESSION_BUSY: 600,
    Reason.EVIDENCE_UNAVAILABLE: 60,
    Reason.REPLY_UNVERIFIED: 60,
    Reason.EFFECT_RUNNING: 1800,
}


@dataclass
class _Gathered:
    """The evidence so far, and the inventory behind it."""

    evidence: Evidence
    inventory: Inventory | None = None

    def add(self, *gaps: Gap, **facts: Any) -> None:
        self.evidence = self.evidence.model_copy(update={**facts, "gaps": self.evidence.gaps + gaps})

    def settled_before(self, reason: Reason) -> bool:
        """Say whether a reason that ranks above this one applies already, so that looking further is no use."""
        found = plan(self.evidence).reason
        return found is not None and list(Reason).index(found) < list(Reason).index(reason)


class ContinuationWorker:
    def __init__(
        self, db: Database, config: LiveConfig, runtime: RuntimeManager, reader: Reader, sources: Sources
    ) -> None:
        self._db, self._config, self._runtime, self._reader, self._sources = db, config, runtime, reader, sources

    async def step(self, session_id: int) -> None:
        """Plan the session's oldest due work."""
        if (work := await self._db.read(remaining_work.due, session_id)) and (ruling := await self._rule(work)):
            await self._db.write(work_actions.mark_ready, work, ruling.inventory_sha256)

    async def last_check(self, work: Work, thread_ready: bool) -> Ruling | None:
        """Gather and plan again, for a caller that holds the session. Return the ruling if it is to dispatch."""
        return await self._rule(work, () if thread_ready else (Gap.CODEX_UNREADABLE,))

    async def _rule(self, work: Work, gaps: tuple[Gap, ...] = ()) -> Ruling | None:
        structlog.contextvars.bind_contextvars(request=work.request_id)
        settings = await self._config.current()
        facts = await self._db.read(read_facts, work)
        gathered = _Gathered(_from_records(facts, settings.continuation))
        gathered.add(*gaps)
        await self._gather(gathered, facts, settings)
        decision = plan(gathered.evidence)
        log.info(
            "planned",
            request=work.request_id,
            action=str(decision.action),
            reason=decision.reason and str(decision.reason),
        )
        ruling = _ruling(decision, gathered, settings.continuation, facts.content.purpose)
        if decision.action is Action.DISPATCH:
            return ruling
        await self._db.write(work_actions.hold, work, ruling)
        return None

    async def _gather(self, gathered: _Gathered, facts: WorkFacts, settings: Settings) -> None:
        """Gather the cheapest evidence first, and no more than can change the decision."""
        granted = await self._db.read(rule.project_of, settings, facts.request.owner, facts.session)
        project = _unchanged(granted, facts, settings)
        if self._config.broken:
            gathered.add(Gap.CONFIG_BROKEN)
        else:
            gathered.add(granted=project is not None)
        if gathered.evidence.stopped or gathered.evidence.granted is False:
            return
        source = Source.RECALLED if facts.recalled else await self._check_source(facts)
        if isinstance(source, Gap):
            gathered.add(source)
        else:
            gathered.add(source=source)
        if gathered.evidence.standing or gathered.settled_before(Reason.OWNER_LOST):
            return
        try:
            connection = await self._runtime.attach()
            gathered.add(same_runtime=all(turn.runtime_id == connection.runtime_id for turn in facts.turns))
            if not project or gathered.evidence.gaps or gathered.settled_before(Reason.EVIDENCE_UNAVAILABLE):
                return
            policy = project.failed_commands or settings.continuation.failed_commands
            readback, gathered.inventory = await self._reader.read_back(connection, facts, policy)
            last_check = facts.work.status is WorkStatus.READY
            changed = await workspace_check.changed(self._db, settings, facts.turns, last_check)
            gathered.add(readback=readback, workspace_changed=changed)
        except Unreadable as error:
            gathered.add(error.gap)
        except Unproven:
            gathered.add(same_runtime=False)
        except AgentError as error:
            log.warning("runtime_unreachable", error=str(error))
            gathered.add(Gap.CODEX_UNREADABLE)

    async def _check_source(self, facts: WorkFacts) -> Source | Gap:
        return await source_messages.check(
            self._sources, facts.request.source_id, facts.author, facts.session.chat_id, facts.content
        )


def _from_records(facts: WorkFacts, limits: Continuation) -> Evidence:
    work, report, now = facts.work, facts.report, time.time()
    held = work.status is WorkStatus.HELD
    return Evidence(
        stopped=facts.request.stopping_since is not None,
        session_changed=facts.session.closed_at is not None or (facts.session.handed_off_at or 0) >= work.reported_at,
        superseded=any(content.asks_the_same_as(facts.content) for content in facts.later_contents),
        withdrawn=work.withdrawn,
        withdrawn_by_owner=work.withdrawn_by_owner,
        budget_spent=facts.budget.spent,
        no_progress=facts.budget.no_progress,
        goal=_leave(facts.budget),
        cause=work.cause,
        reported=report is not None and work.cause in (WorkCause.REPORT, WorkCause.CUT_OFF),
        blocked=bool(report and report.blocked_on),
        effects_settled=bool(report and report.effects_settled),
        session_busy=facts.busy,
        reply=facts.reply,
        reply_due=facts.answered or work.cause is not WorkCause.CUT_OFF,
        age_seconds=now - work.reported_at,
        max_age_seconds=limits.max_age_hours * 3600,
        standing=work.reason if held else None,
        retrying=None if held else work.reason,
        retrying_seconds=now - (work.reason_since or now),
        patience_seconds=limits.patience_seconds,
        planned_sha256=work.planned_sha256 if work.status is WorkStatus.READY else None,
    )


def _leave(budget: Budget) -> Leave | None:
    if not (goal := budget.goal):
        return None
    used = {"rounds_used": budget.rounds_used, "tokens_used": budget.tokens_used}
    return Leave(allowed_by=goal.allowed_by, rounds=goal.rounds, tokens=goal.tokens, **used)


def _unchanged(project: Project | None, facts: WorkFacts, settings: Settings) -> Project | None:
    """Return the project, if it is still on this host, with the folder and sandbox that the turn had."""
    if not project or facts.session.project not in settings.local_projects:
        return None
    turn, folder = facts.turns[0], worktrees.folder_of(settings, facts.session, project)
    writable = project.writable and not facts.content.purpose.read_only
    return project if (str(folder), writable) == (turn.folder, turn.writable) else None


def _ruling(decision: Decision, gathered: _Gathered, limits: Continuation, purpose: Purpose) -> Ruling:
    evidence = gathered.evidence
    clears_itself = decision.release is Release.ITSELF
    readback, inventory = evidence.readback, gathered.inventory
    command, failure = culprit.of(decision.reason, readback, inventory) if readback and inventory else (None, None)
    return Ruling(
        decision.action,
        decision.reason,
        decision.release,
        inventory_sha256=evidence.readback.sha256 if evidence.readback else None,
        evidence=evidence.model_dump(mode="json"),
        retry_at=time.time() + _wait(decision.reason, evidence) if decision.reason and clears_itself else None,
        quiet_seconds=limits.quiet_seconds if clears_itself else 0,
        gap=max(evidence.gaps, key=lambda gap: gap.permanent, default=None),
        culprit=command,
        failure=failure,
        goal_rounds=0 if purpose.read_only else limits.goal_rounds,
    )


def _wait(reason: Reason, evidence: Evidence) -> float:
    """Wait as long again as this hold has lasted, so that the intervals grow. Events usually wake the work sooner."""
    until_expiry = evidence.max_age_seconds - evidence.age_seconds
    if reason not in MAX_RETRY_SECONDS:
        return until_expiry
    lasted = evidence.retrying_seconds if evidence.retrying is reason else 0
    least = min(BUSY_RETRY_SECONDS, evidence.patience_seconds) if reason is Reason.SESSION_BUSY else 0
    return min(max(lasted, least, 1), MAX_RETRY_SECONDS[reason], until_expiry)
