"""Each decision is replayed under the rules of its own version."""

from dataclasses import astuple
from functools import partial

import pytest

from bot.audit import replay, reports
from core.evidence import Evidence
from core.planner import RULES, VERSIONS, RulesVersion, plan_under
from storage.states import RELEASED_BY, Reason, Release
from storage.tables import StoredDecision
from tests.core import freeze_rules
from tests.core.test_planner import CLEAN
from tests.storage.conftest import turn  # noqa: F401

NEXT = max(VERSIONS) + 1


class NextEvidence(Evidence):
    rules: int = NEXT
    over_quota: bool


# These made-up rules have a new fact, drop one rule, and change one release.
NEXT_RULES = RULES | {Reason.BUDGET_SPENT: lambda e: e.over_quota, Reason.BLOCKED: lambda _: False}
plan_next = partial(plan_under, NEXT_RULES, RELEASED_BY | {Reason.EXPIRED: Release.CLOSED})
CHANGES = [{"over_quota": True}, {"blocked": True}, {"age_seconds": 3600}]


@pytest.fixture
def store(db, turn):  # noqa: F811
    def insert(tx, evidence, decided):
        digest = (evidence.get("readback") or {}).get("sha256")
        columns = dict(zip(("action", "reason", "release"), decided, strict=True))
        tx.insert(StoredDecision(request_id=turn.request_id, inventory_sha256=digest, evidence=evidence, **columns))

    return partial(db.write, insert)


@pytest.fixture
async def old_decisions(store):
    """Store each single change to clean evidence, as the first release decided it."""
    cases = freeze_rules.load(1)[:120]
    for case in cases:
        await store(*case)
    return len(cases)


async def test_a_store_with_decisions_of_two_versions_replays_whole(db, store, old_decisions, monkeypatch):
    monkeypatch.setitem(VERSIONS, NEXT, RulesVersion(NextEvidence, plan_next))
    for change in CHANGES:
        evidence = NextEvidence(**CLEAN.model_dump(exclude={"rules"}) | {"over_quota": False} | change)
        await store(evidence.model_dump(mode="json"), astuple(plan_next(evidence)))
    result = await db.read(replay.run)
    assert (result.ok, result.agreed) == (True, old_decisions + len(CHANGES))


async def test_a_decision_does_not_pass_under_another_versions_rules(db, store, monkeypatch):
    monkeypatch.setitem(VERSIONS, NEXT, RulesVersion(NextEvidence, plan_next))
    blocked = CLEAN.model_dump(mode="json") | {"blocked": True}
    await store(blocked, ("dispatch", None, None))
    await store(blocked | {"rules": NEXT, "over_quota": False}, ("hold", "blocked", "person"))
    await store(blocked | {"rules": NEXT}, ("dispatch", None, None))
    result = await db.read(replay.run)
    assert [each.replayed and each.replayed["action"] for each in result.differences] == ["hold", "dispatch", None]


@pytest.mark.parametrize("named", [NEXT, 0, "1", None, [1]])
async def test_an_unknown_version_is_reported_and_the_others_are_still_replayed(db, store, named):
    await store(CLEAN.model_dump(mode="json") | {"rules": named}, ("dispatch", None, None))
    await store(CLEAN.model_dump(mode="json"), ("dispatch", None, None))
    result = await db.read(replay.run)
    assert (result.ok, result.agreed, result.differences, result.unknown_rules) == (False, 1, [], {str(named): 1})
    assert f"does not have version {named} of the rules" in "".join(reports.of_replay(result))
