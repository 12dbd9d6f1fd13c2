from dataclasses import replace

import pytest

from core.agents.codex.history import Item, NativeTurn
from core.agents.codex.rollout import Refusal, Rollout
from core.readback.judge import Inventory, judge
from storage.values import WitnessedCall
from tests.core.growth import assert_linear

ASKED = Item("u", "userMessage", client_id="om_1")


def inventory(*items, calls=(), **more):
    turn = NativeTurn("U", "completed", (ASKED, *items))
    return replace(Inventory(ours=(("U", "om_1"),), turns=(turn,), calls=tuple(calls)), **more)


def ran(name, exit_code=0):
    return Item(name, "commandExecution", "failed" if exit_code else "completed", exit_code)


def seen(name, command="make", tool="Bash", returned=True, turn="U"):
    return WitnessedCall(name, turn, tool, command, returned)


def refused(*refusals):
    return Rollout(refusals=tuple(Refusal("U", call_id, patch) for call_id, patch in refusals))


def agent(kind):
    return Item(kind, "subAgentActivity", kind, agent="T2")


CUT_OFF = [seen("c1", tool="apply_patch", returned=False), seen("c2", tool="apply_patch", returned=False)]
CASES = {
    "nothing done": (inventory(), []),
    "a command": (inventory(ran("c"), calls=[seen("c")]), []),
    "a declined patch": (inventory(Item("c", "fileChange", "declined"), calls=[seen("c", returned=False)]), []),
    "a no-effect tool": (inventory(calls=[seen("c", tool="update_plan")]), []),
    "our own tool, unanswered": (inventory(Item("c", "dynamicToolCall", "failed", tool="unfinished_work")), []),
    "an MCP call": (inventory(Item("c", "mcpToolCall", "completed", tool="x"), calls=[seen("c", tool="mcp__x")]), []),
    "a failed MCP call": (inventory(Item("c", "mcpToolCall", "failed", tool="x")), ["item_failed"]),
    "another dynamic tool": (inventory(Item("c", "dynamicToolCall", "completed", tool="x")), ["item_unfamiliar"]),
    "an unfamiliar item": (inventory(Item("c", "teleport", "completed")), ["item_unfamiliar"]),
    "an unfamiliar status": (inventory(Item("c", "fileChange", "staged"), calls=[seen("c")]), ["item_unfinished"]),
    "no exit code": (inventory(Item("c", "commandExecution", "completed"), calls=[seen("c")]), ["item_unfinished"]),
    "an item with no witness": (inventory(ran("c")), ["item_unwitnessed"]),
    "an unfamiliar tool with no item": (inventory(calls=[seen("c", tool="teleport")]), ["call_unaccounted"]),
    "a call cut off": (inventory(calls=[seen("c", returned=False)]), ["call_unaccounted"]),
    "a call from an earlier turn's script": (inventory(calls=[seen("c", "ls", turn="U0")]), ["call_unaccounted"]),
    "refused by name": (inventory(calls=CUT_OFF[:1], rollout=refused(("c1", True))), []),
    "refused in scripts": (inventory(calls=CUT_OFF, rollout=refused((None, True), (None, True))), []),
    "one of two refused": (inventory(calls=CUT_OFF, rollout=refused((None, True))), ["call_unaccounted"] * 2),
    "another kind refused": (inventory(calls=CUT_OFF[:1], rollout=refused((None, False))), ["call_unaccounted"]),
    "a torn witness record": (inventory(torn_records=1), ["witness_torn"]),
    "a terminal": (inventory(calls=[seen("c", returned=False)], terminals=("c",)), ["terminal"]),
    "a parked script": (inventory(rollout=Rollout(parked=(("1", "U"),))), ["script_parked"]),
    "a sub-agent": (inventory(agent("started")), ["sub_agent"]),
    "a queue entry": (inventory(queue=("q",)), ["queue_entry"]),
    "a steered turn": (inventory(Item("u2", "userMessage")), ["turn"]),
    "our turn gone": (inventory(ours=(("U", "om_1"), ("U2", "om_2"))), ["turn_missing"]),
    "a summary": (inventory(turns=(NativeTurn("U", "completed", (ASKED,), whole=False),)), ["turn_partial"]),
}


@pytest.mark.parametrize("case", CASES)
def test_what_is_found(case):
    given, expected = CASES[case]
    assert [finding.what for finding in judge(given, "lenient").findings] == expected


@pytest.mark.parametrize(
    ("items", "reason"),
    [([agent("started")], "effect_running"), ([agent("started"), agent("completed")], "effect_unknown")],
)
def test_a_sub_agents_effects_are_never_taken_as_known(items, reason):
    assert {finding.reason for finding in judge(inventory(*items), "lenient").findings} == {reason}


def test_a_foreign_turn_that_borrows_our_id_is_foreign():
    ours = inventory()
    both = replace(ours, turns=(*ours.turns, NativeTurn("U2", "completed", (ASKED,))))
    assert [(finding.reason, finding.ref) for finding in judge(both, "careful").findings] == [("foreign_input", "U2")]


@pytest.mark.parametrize(
    ("commands", "strict", "careful", "lenient"),
    [
        ([("rg x", 1)], None, "only_read", "only_read"),
        ([("rg x", None)], None, "only_read", "only_read"),
        ([("rg x", 137)], None, None, None),
        ([("make test", 2)], None, None, "lenient"),
        ([("make test", None)], None, None, "lenient"),
        ([("make test", 123), ("make test V=1", 0)], None, "later_succeeded", "later_succeeded"),
        ([("make test", 124), ("make test", 0)], None, None, None),
        ([("make test", -1), ("make test", 0)], None, None, None),
        ([("make test", 0), ("make test", 2)], None, None, "lenient"),
        ([("make test", 2), ("make lint", 0)], None, None, "lenient"),
    ],
)
def test_which_failures_each_policy_excuses(commands, strict, careful, lenient):
    """An exit code of None is a command that Codex left out of its history."""
    items = [ran(f"c{number}", code) for number, (_, code) in enumerate(commands) if code is not None]
    given = inventory(*items, calls=[seen(f"c{number}", text) for number, (text, _) in enumerate(commands)])
    for policy, why in {"strict": strict, "careful": careful, "lenient": lenient}.items():
        readback = judge(given, policy)
        assert [excuse.why for excuse in readback.excuses] == ([why] if why else [])
        assert [finding.reason for finding in readback.findings] == ([] if why else ["effect_failed"])


def test_the_digest_covers_every_part_of_the_inventory():
    assert len({judge(given, "careful").sha256 for given, _ in CASES.values()}) == len(CASES)


def failures_and_successes(ids):
    items = [ran(name, exit_code=number % 2) for number, name in enumerate(ids)]
    return inventory(*items, calls=[seen(name, f"make {name}") for name in ids])


def refused_in_scripts(ids):
    return inventory(calls=[seen(name, returned=False) for name in ids], rollout=refused(*[(None, False)] * len(ids)))


@pytest.mark.parametrize("shape", [failures_and_successes, refused_in_scripts])
def test_time_is_linear_in_the_number_of_calls(shape):
    assert_linear(lambda given: judge(given, "careful"), lambda size: shape([f"c{n}" for n in range(size)]), 100)
