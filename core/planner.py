"""The planner decides whether remaining work is continued. It is pure, so that any stored decision can be replayed.

A change to what it decides needs a new `RULES_VERSION`, and the old rules must stay in `VERSIONS`.
docs/architecture.md has the steps.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from core.evidence import Evidence, Source
from storage.states import RELEASED_BY, Action, Reason, Release, WorkCause

Rule = Callable[[Evidence], bool]


@dataclass(frozen=True)
class Decision:
    action: Action
    reason: Reason | None = None
    release: Release | None = None


def _found(reason: Reason) -> Rule:
    return lambda e: e.readback is not None and any(finding.reason is reason for finding in e.readback.findings)


def _incomplete(e: Evidence) -> bool:
    return bool(e.gaps) or None in (e.granted, e.source, e.same_runtime, e.readback, e.workspace_changed)


def _inventory_changed(e: Evidence) -> bool:
    return e.planned_sha256 is not None and e.readback is not None and e.readback.sha256 != e.planned_sha256


# The first rule that applies gives the reason.
RULES: dict[Reason, Rule] = {
    Reason.STOPPED: lambda e: e.stopped,
    Reason.GRANT_REVOKED: lambda e: e.granted is False,
    Reason.SOURCE_RECALLED: lambda e: e.source is Source.RECALLED,
    Reason.SOURCE_CHANGED: lambda e: e.source is Source.CHANGED,
    Reason.SESSION_CHANGED: lambda e: e.session_changed,
    Reason.SUPERSEDED: lambda e: e.superseded,
    Reason.WITHDRAWN: lambda e: e.withdrawn,
    Reason.PLAN_OPEN: lambda e: e.cause is WorkCause.OPEN_PLAN,
    Reason.BUDGET_SPENT: lambda e: e.budget_spent,
    Reason.NO_PROGRESS: lambda e: e.no_progress,
    Reason.EXPIRED: lambda e: e.age_seconds >= e.max_age_seconds,
    Reason.BLOCKED: lambda e: e.blocked,
    Reason.EFFECTS_UNSETTLED: lambda e: e.reported and not e.effects_settled,
    # Work that has neither a report nor another cause is that of a turn whose runtime was lost under it.
    Reason.OWNER_LOST: lambda e: e.same_runtime is False or (e.cause is WorkCause.REPORT and not e.reported),
    Reason.SESSION_BUSY: lambda e: e.session_busy,
    Reason.EVIDENCE_UNAVAILABLE: _incomplete,
    Reason.FOREIGN_INPUT: _found(Reason.FOREIGN_INPUT),
    Reason.TURN_FAILED: lambda e: e.cause is WorkCause.FAILED or _found(Reason.TURN_FAILED)(e),
    Reason.EFFECT_FAILED: _found(Reason.EFFECT_FAILED),
    Reason.EFFECT_UNKNOWN: _found(Reason.EFFECT_UNKNOWN),
    Reason.WORKSPACE_CHANGED: lambda e: e.workspace_changed is True,
    Reason.EFFECT_RUNNING: _found(Reason.EFFECT_RUNNING),
    Reason.REPLY_UNVERIFIED: lambda e: e.reply_due and (e.reply is None or not e.reply.verified),
    Reason.INVENTORY_CHANGED: _inventory_changed,
}

# These holds usually clear themselves. Each rule says when one never can.
_PERMANENT: dict[Reason, Rule] = {
    Reason.EVIDENCE_UNAVAILABLE: lambda e: any(gap.permanent for gap in e.gaps),
    Reason.REPLY_UNVERIFIED: lambda e: e.reply is not None,
}


def plan(evidence: Evidence) -> Decision:
    return plan_under(RULES, RELEASED_BY, evidence)


def plan_under(rules: Mapping[Reason, Rule], released_by: Mapping[Reason, Release], evidence: Evidence) -> Decision:
    """Plan with the given tables, so that an old version of the rules need only state how it differs."""
    reason = next((reason for reason, applies in rules.items() if applies(evidence)), None)
    if evidence.standing and not (reason and released_by[reason] is Release.CLOSED) and reason is not Reason.WITHDRAWN:
        return Decision(Action.HOLD, evidence.standing, Release.PERSON)
    if reason is None:
        return Decision(Action.DISPATCH)
    if reason is Reason.WITHDRAWN and evidence.withdrawn_by_owner:
        return Decision(Action.HOLD, reason, Release.CLOSED)
    return Decision(Action.HOLD, reason, Release.PERSON if _needs_person(reason, evidence) else released_by[reason])


def _needs_person(reason: Reason, e: Evidence) -> bool:
    if reason not in _PERMANENT:
        return False
    return _PERMANENT[reason](e) or (e.retrying is reason and e.retrying_seconds >= e.patience_seconds)


@dataclass(frozen=True)
class RulesVersion:
    """A version has the model that reads its stored evidence, and the function that decided on it."""

    evidence: type[Evidence]
    plan: Callable[[Any], Decision]


VERSIONS: dict[int, RulesVersion] = {1: RulesVersion(Evidence, plan), 2: RulesVersion(Evidence, plan)}
"""This has every version that a store may hold. Never remove one, and never change what it decides."""
