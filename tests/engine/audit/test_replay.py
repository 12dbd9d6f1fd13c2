"""`carryon audit replay` makes each decision again."""

import json

import pytest

from core import planner
from storage.states import Reason

DISPATCH = "action = 'dispatch'"


async def test_every_decision_comes_out_the_same(history):
    ran = await history.world.cli("audit", "replay", "--json")
    result = json.loads(ran.stdout)
    assert ran.returncode == 0 and result["agreed"] == result["decisions"] >= 2


@pytest.mark.parametrize(
    ("evidence", "replayed"),
    [
        ("json_set(evidence, '$.withdrawn', json('true'))", "comes out as hold (reason withdrawn, release person"),
        ("json_set(evidence, '$.readback.sha256', 'other', '$.planned_sha256', 'other')", "inventory_sha256 other"),
        ("json_remove(evidence, '$.stopped')", "its evidence cannot be read"),
        ("'{'", "its evidence cannot be read"),
    ],
)
async def test_a_decision_that_its_evidence_does_not_give_is_named(history, copy, evidence, replayed):
    copy.tamper(f"UPDATE decisions SET evidence = {evidence} WHERE {DISPATCH}")
    ran = await copy.run("replay")
    assert ran.exit_code == 1 and replayed in ran.stdout
    assert f"on {history.continued.id} is stored as dispatch" in ran.stdout


async def test_a_planner_that_has_changed_under_the_same_version_is_found_out(history, copy, monkeypatch):
    monkeypatch.setitem(planner.RULES, Reason.EFFECTS_UNSETTLED, lambda _: False)
    (difference,) = (await copy.json("replay"))["differences"]
    assert (difference["request"], difference["stored"]["reason"]) == (history.held.id, "effects_unsettled")


async def test_unknown_rules_are_not_counted_as_agreeing(copy):
    copy.tamper(f"UPDATE decisions SET evidence = json_set(evidence, '$.rules', 99) WHERE {DISPATCH}")
    result = await copy.json("replay")
    assert (result["ok"], result["unknown_rules"], result["differences"]) == (False, {"99": 1}, [])
    assert result["agreed"] == result["decisions"] - 1
