"""Every code that the audit shows has a plain meaning."""

import ast
import inspect

import pytest

from bot.audit import meanings
from bot.lark import fallback, verify
from core.evidence import Gap
from core.give_up import Task
from core.readback import excuses, judge
from core.turns import tools
from storage import states
from storage.reports import related
from storage.reports.attention import Need
from storage.reports.status import Status, state_of

ENUMS = {
    "status": Status,
    "reason": states.Reason,
    "release": states.Release,
    "gap": Gap,
    "verdict": states.Verdict,
    "failure": states.Failure,
    "halt": states.Halt,
    "reach": states.Reach,
    "steer": states.SteerStatus,
    "discussion": states.DiscussionGap,
    "fork": states.ForkOutcome,
    "task": Task,
    "need": Need,
    "remedy": Need,
}


def words_in(*sources):
    """Return the strings in some source code that have the form of a code."""
    nodes = (node for source in sources for node in ast.walk(ast.parse(inspect.getsource(source))))
    strings = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    return {it for it in strings if it.isidentifier()}


@pytest.mark.parametrize("table", ENUMS)
def test_each_member_of_an_enum_has_a_meaning(table):
    assert set(meanings.TABLES[table]) == set(ENUMS[table])


@pytest.mark.parametrize(
    ("tables", "sources", "no_codes"),
    [
        (["finding", "excuse"], [judge, excuses], {"strict"}),
        (["problem"], [verify.judge, verify._misplaced], {"app", "interactive", "post", "ou_"}),
        (["obstacle"], [related.obstacles], set()),
    ],
)
def test_each_code_that_is_written_in_place_has_a_meaning(tables, sources, no_codes):
    assert words_in(*sources) - {code for table in tables for code in meanings.TABLES[table]} == no_codes


def test_each_of_carryons_own_tools_has_a_meaning():
    assert set(meanings.TABLES["tool"]) == {tools.REPORT, tools.WITHDRAW, tools.SEND, tools.SCHEDULE}


def test_each_fallback_has_a_meaning():
    returned = (it.value for it in ast.walk(ast.parse(inspect.getsource(fallback))) if isinstance(it, ast.Return))
    assert {it.elts[0].value for it in returned if isinstance(it, ast.Tuple)} == set(meanings.TABLES["degraded"])


def test_each_state_has_a_status_and_each_decision_on_access_a_meaning():
    assert set(map(state_of, Status)) == set(states.State)
    assert set(meanings.TABLES["access"]) == {*states.AccessDecision, "open", "none"}
