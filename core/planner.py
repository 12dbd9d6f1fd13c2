"""Whether remaining work is continued. One pure function, so that any stored decision can be made again.

A change to what it decides needs a new `RULES_VERSION`.
"""

from collections.abc import Callable
from dataclasses import dataclass

from core.evidence import Evidence, Source
from storage.states import RELEASED_BY, Action, Reason, Release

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


RULES: dict[Reason, Rule] = {
    Reason.STOPPED: lambda e: e.stopped,
    Reason.GRANT_REVOKED: lambda e: e.granted is False,
    Reason.SOURCE_RECALLED: lambda e: e.source is Source.RECALLED,
    Reason.SOURCE_CHANGED: lambda e: e.source is Source.CHANGED,
    Reason.SESSION_CHANGED: lambda e: e.session_changed,
    Reason.SUPERSEDED: lambda e: e.superseded,
    Reason.WITHDRAWN: lambda e: e.withdrawn,
    Reason.BUDGET_SPENT: lambda e: e.budget_spent,
    Reason.EXPIRED: lambda e: e.age_seconds >= e.max_age_seconds,
    Reason.BLOCKED: lambda e: e.blocked,
    Reason.EFFECTS_UNSETTLED: lambda e: e.reported and not e.effects_settled,
    # The only work without a report is that of a turn whose runtime was lost under it.
    Reason.OWNER_LOST: lambda e: e.same_runtime is False or not e.reported,
    Reason.SESSION_BUSY: lambda e: e.session_busy,
    Reason.EVIDENCE_UNAVAILABLE: _incomplete,
    Reason.FOREIGN_INPUT: _found(Reason.FOREIGN_INPUT),
    Reason.TURN_FAILED: _found(Reason.TURN_FAILED),
    Reason.EFFECT_FAILED: _found(Reason.EFFECT_FAILED),
    Reason.EFFECT_UNKNOWN: _found(Reason.EFFECT_UNKNOWN),
    Reason.WORKSPACE_CHANGED: lambda e: e.workspace_changed is True,
    Reason.EFFECT_RUNNING: _found(Reason.EFFECT_RUNNING),
    Reason.REPLY_UNVERIFIED: lambda e: e.reply is None or not e.reply.verified,
    Reason.INVENTORY_CHANGED: _inventory_changed,
}

# When a hold that would clear itself never can.
_HOPELESS: dict[Reason, Rule] = {
    Reason.EVIDENCE_UNAVAILABLE: lambda e: any(gap.permanent for gap in e.gaps),
    Reason.REPLY_UNVERIFIED: lambda e: e.reply is not None,
}


def plan(evidence: Evidence) -> Decision:
    reason = next((reason for reason in Reason if RULES[reason](evidence)), None)
    if evidence.standing and not (reason and RELEASED_BY[reason] is Release.CLOSED) and reason is not Reason.WITHDRAWN:
        return Decision(Action.HOLD, evidence.standing, Release.PERSON)
    if reason is None:
        return Decision(Action.DISPATCH)
    return Decision(Action.HOLD, reason, Release.PERSON if _given_up(reason, evidence) else RELEASED_BY[reason])


def _given_up(reason: Reason, e: Evidence) -> bool:
    if reason not in _HOPELESS:
        return False
    return _HOPELESS[reason](e) or (e.retrying is reason and e.retrying_seconds >= e.patience_seconds)
