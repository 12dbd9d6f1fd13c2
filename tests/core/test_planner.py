import itertools
import random

import pytest

from core.evidence import RULES_VERSION, Evidence, Finding, Gap, Readback, Source
from core.planner import RULES, VERSIONS, Decision, RulesVersion, plan
from storage.states import RELEASED_BY, Action, Reason, Release, Verdict, WorkCause
from tests.core import freeze_rules

CLEAN = Evidence(
    stopped=False,
    session_changed=False,
    superseded=False,
    withdrawn=False,
    budget_spent=False,
    reported=True,
    blocked=False,
    effects_settled=True,
    session_busy=False,
    reply=Verdict.EXACT,
    age_seconds=30,
    max_age_seconds=3600,
    standing=None,
    retrying=None,
    retrying_seconds=0,
    patience_seconds=900,
    planned_sha256=None,
    granted=True,
    source=Source.SAME,
    same_runtime=True,
    readback=Readback(sha256="a"),
    workspace_changed=False,
)


def found(reason):
    return {"readback": Readback(sha256="a", findings=(Finding(reason=reason, what="x", ref="x"),))}


# Written from the rules in docs/holds.md, not from the planner: each way in which evidence can block.
BLOCKERS = [
    ("stopped", {"stopped": True}),
    ("grant_revoked", {"granted": False}),
    ("source_recalled", {"source": Source.RECALLED}),
    ("source_changed", {"source": Source.CHANGED}),
    ("session_changed", {"session_changed": True}),
    ("superseded", {"superseded": True}),
    ("withdrawn", {"withdrawn": True}),
    ("plan_open", {"cause": WorkCause.OPEN_PLAN}),
    ("budget_spent", {"budget_spent": True}),
    ("no_progress", {"no_progress": True}),
    ("expired", {"age_seconds": 3600}),
    ("blocked", {"blocked": True}),
    ("effects_unsettled", {"effects_settled": False}),
    ("owner_lost", {"same_runtime": False}),
    ("session_busy", {"session_busy": True}),
    *(("evidence_unavailable", {fact: None}) for fact in ("granted", "source", "same_runtime", "readback")),
    ("evidence_unavailable", {"workspace_changed": None}),
    *(("evidence_unavailable", {"gaps": (gap,)}) for gap in Gap),
    *((reason, found(reason)) for reason in ("foreign_input", "turn_failed", "effect_failed", "effect_unknown")),
    ("workspace_changed", {"workspace_changed": True}),
    ("effect_running", found("effect_running")),
    *(("reply_unverified", {"reply": v}) for v in (None, Verdict.DIFFERENT, Verdict.MISSING, Verdict.UNREADABLE)),
    ("inventory_changed", {"planned_sha256": "b"}),
]


def having(*changes):
    return CLEAN.model_copy(update={key: value for change in changes for key, value in change.items()})


def harmless(chance):
    """Evidence that varies in every way that must not matter."""
    return {
        "reply": chance.choice([Verdict.EXACT, Verdict.EQUIVALENT]),
        "age_seconds": chance.uniform(0, 3599),
        "retrying": chance.choice([None, *Reason]),
        "retrying_seconds": chance.uniform(0, 2000),
        "planned_sha256": chance.choice([None, "a"]),
    }


def test_every_reason_has_a_rule_a_release_and_a_blocker():
    assert list(RULES) == list(RELEASED_BY) == list(Reason) == list(dict.fromkeys(name for name, _ in BLOCKERS))


def test_no_evidence_with_a_blocker_dispatches_and_the_first_reason_is_given():
    """Each blocker alone and each pair, which settles their order, and a sample of larger sets."""
    chance, indexes = random.Random(0), range(len(BLOCKERS))
    larger = [sorted(chance.sample(indexes, chance.randint(3, 4))) for _ in range(2000)]
    for drawn in (*itertools.combinations(indexes, 1), *itertools.combinations(indexes, 2), *larger):
        base = harmless(chance)
        assert plan(having(base)) == Decision(Action.DISPATCH)
        # Applied last to first, so that where two set the same fact, the one that ranks first stays.
        evidence = having(base, *(BLOCKERS[index][1] for index in reversed(drawn)))
        decision = plan(evidence)
        assert (decision.action, decision.reason) == (Action.HOLD, BLOCKERS[drawn[0]][0])
        assert plan(Evidence.model_validate_json(evidence.model_dump_json())) == decision
        assert plan(evidence.model_copy(update={"standing": chance.choice(list(Reason))})).action is Action.HOLD


def test_work_without_a_report_is_never_dispatched():
    assert plan(having({"reported": False})) == Decision(Action.HOLD, Reason.OWNER_LOST, Release.PERSON)


@pytest.mark.parametrize(
    ("change", "reason", "release"),
    [
        ({}, "effect_failed", "person"),
        ({"session_busy": True}, "effect_failed", "person"),
        ({"withdrawn": True}, "withdrawn", "person"),
        ({"source": Source.RECALLED}, "source_recalled", "closed"),
    ],
)
def test_a_hold_for_a_person_is_never_lifted_but_can_be_closed(change, reason, release):
    assert plan(having({"standing": Reason.EFFECT_FAILED}, change)) == Decision(Action.HOLD, reason, release)


@pytest.mark.parametrize(
    ("change", "release"),
    [
        ({"gaps": (Gap.SOURCE_UNREACHABLE,)}, "itself"),
        ({"gaps": (Gap.SOURCE_FORBIDDEN,)}, "person"),
        ({"source": None, "retrying": Reason.EVIDENCE_UNAVAILABLE, "retrying_seconds": 899}, "itself"),
        ({"source": None, "retrying": Reason.EVIDENCE_UNAVAILABLE, "retrying_seconds": 900}, "person"),
        ({"source": None, "retrying": Reason.SESSION_BUSY, "retrying_seconds": 900}, "itself"),
        ({"session_busy": True, "retrying": Reason.SESSION_BUSY, "retrying_seconds": 900}, "itself"),
        ({"reply": None}, "itself"),
        ({"reply": None, "retrying": Reason.REPLY_UNVERIFIED, "retrying_seconds": 900}, "person"),
        ({"reply": Verdict.DIFFERENT}, "person"),
    ],
)
def test_a_hold_that_cannot_clear_itself_goes_to_a_person(change, release):
    assert plan(having(change)).release == release


# A new gap changes no earlier decision, so it needs no new version. List it under the version that first stores it.
GAPS_ADDED_AFTER_FREEZING = {1: {"repository_unreadable": "person", "agent_cannot_prove": "person"}}
HOW = 'see "Changing the rules" in docs/architecture.md'


def test_every_version_is_kept_and_the_last_is_the_planner():
    assert list(VERSIONS) == list(range(1, RULES_VERSION + 1)), HOW
    assert VERSIONS[RULES_VERSION] == RulesVersion(Evidence, plan), HOW


@pytest.mark.parametrize("number", range(1, RULES_VERSION + 1))
def test_a_version_decides_what_it_decided_when_it_was_frozen(number):
    version, cases = VERSIONS[number], freeze_rules.load(number)
    clean, _ = cases[0]
    for gap, release in GAPS_ADDED_AFTER_FREEZING.get(number, {}).items():
        cases.append([clean | {"gaps": [gap]}, ["hold", "evidence_unavailable", release]])
    for stored, decided in cases:
        assert version.plan(version.evidence.model_validate(stored)) == Decision(*decided), (HOW, stored)


def test_the_frozen_cases_of_this_version_cover_every_fact_reason_and_gap():
    """A new fact or reason would leave the frozen decisions as they are, and so could pass without a new version."""
    cases = freeze_rules.load(RULES_VERSION)
    assert set(cases[0][0]) == set(Evidence.model_fields), HOW
    assert {reason for stored, (_, reason, _) in cases if not stored["standing"]} == {None, *Reason}, HOW
    gaps = {gap for stored, _ in cases for gap in stored["gaps"]}
    assert gaps | set(GAPS_ADDED_AFTER_FREEZING.get(RULES_VERSION, ())) == set(Gap), HOW
