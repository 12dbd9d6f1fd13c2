from dataclasses import replace

import pytest

from core.agents.types import Call, CallKind, CallStatus, History, TurnView
from core.readback.judge import Inventory, judge
from storage.states import Reach, TurnStatus
from storage.values import Trace, WitnessedCall
from tests.core.growth import assert_linear

KINDS = {"shell": CallKind.COMMAND, "edit": CallKind.FILE_CHANGE, "plan": CallKind.NO_EFFECT}
OURS = TurnView("U", TurnStatus.COMPLETED, input_ids=("om_1",))


def inventory(*calls, witnessed=(), turn=OURS, **more):
    """`more` holds fields of the history and of the inventory."""
    shown = {name: more.pop(name) for name in [*more] if name in History.__dataclass_fields__}
    turns = (replace(turn, calls=calls),)
    history = History(turns, digest=repr(turns), **shown)
    return replace(Inventory((("U", "om_1"),), history, tuple(witnessed), KINDS), **more)


def call(kind, status="succeeded"):
    return Call("c", CallKind(kind), CallStatus(status))


def ran(name, exit_code=0):
    status = {0: CallStatus.SUCCEEDED, -1: CallStatus.TERMINATED}.get(exit_code, CallStatus.FAILED)
    return Call(name, CallKind.COMMAND, status, exit_code)


def seen(name, command="make", tool="shell", returned=True):
    return WitnessedCall(name, "U", tool, command, returned)


CUT_OFF = [seen("c", returned=False)]
CASES = {
    "nothing done": (inventory(), []),
    "a command": (inventory(ran("c"), witnessed=[seen("c")]), []),
    "a declined patch": (inventory(call("file_change", "not_run"), witnessed=CUT_OFF), []),
    "a witnessed tool with no effect": (inventory(witnessed=[seen("c", tool="plan")]), []),
    "a failed call with no effect": (inventory(call("no_effect", "failed")), []),
    "an effect that needs no witness": (inventory(call("other_effect")), []),
    "such an effect that failed": (inventory(call("other_effect", "failed")), ["item_failed"]),
    "an unknown kind": (inventory(call("unknown")), ["item_unfamiliar"]),
    "an unknown status": (inventory(call("file_change", "unknown"), witnessed=[seen("c")]), ["item_unfinished"]),
    "a call with no witness": (inventory(ran("c")), ["item_unwitnessed"]),
    "an unfamiliar tool with no call": (inventory(witnessed=[seen("c", tool="teleport")]), ["call_unaccounted"]),
    "a command that the history lacks": (inventory(witnessed=[seen("c", "ls")]), ["call_unaccounted"]),
    "a call cut off": (inventory(witnessed=CUT_OFF), ["call_unaccounted"]),
    "a call that was refused": (inventory(witnessed=CUT_OFF, not_run=("c",)), []),
    "a call that we declined": (inventory(witnessed=CUT_OFF, declined=("c",)), []),
    "a declined call that returned": (inventory(witnessed=[seen("c")], declined=("c",)), ["call_unaccounted"]),
    "a command that was ended": (inventory(ran("c", -1), witnessed=CUT_OFF), ["item_failed"]),
    "a command that its owner ended": (inventory(ran("c", -1), witnessed=CUT_OFF, killed=("c",)), []),
    "a torn witness record": (inventory(torn_records=1), ["witness_torn"]),
    "a terminal": (inventory(witnessed=CUT_OFF, running=("c",)), ["terminal"]),
    "something unexplained": (inventory(unexplained=(("script_parked", "1"),)), ["script_parked"]),
    "a sub-agent": (inventory(call("sub_agent", "running")), ["sub_agent"]),
    "a queue entry": (inventory(queued=("q",)), ["queue_entry"]),
    "another client's input": (inventory(turn=replace(OURS, input_ids=("om_1", None))), ["turn"]),
    "our own correction": (inventory(turn=replace(OURS, input_ids=("om_1", "om_2")), steers=("om_2",)), []),
    "a failed turn": (inventory(turn=replace(OURS, status=TurnStatus.FAILED)), ["turn"]),
    "our turn gone": (inventory(ours=(("U", "om_1"), ("U2", "om_2"))), ["turn_missing"]),
    "a summary": (inventory(turn=replace(OURS, complete=False)), ["turn_partial"]),
}


@pytest.mark.parametrize("case", CASES)
def test_what_is_found(case):
    given, expected = CASES[case]
    assert [finding.what for finding in judge(given, "lenient").findings] == expected


@pytest.mark.parametrize(("status", "reason"), [("running", "effect_running"), ("succeeded", "effect_unknown")])
def test_a_sub_agents_effects_are_never_taken_as_known(status, reason):
    assert [finding.reason for finding in judge(inventory(call("sub_agent", status)), "lenient").findings] == [reason]


def test_a_foreign_turn_that_borrows_our_id_is_foreign():
    both = inventory(history=History((OURS, replace(OURS, native_id="U2"))))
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
    """An exit code of None is a command that the agent left out of its history."""
    items = [ran(f"c{number}", code) for number, (_, code) in enumerate(commands) if code is not None]
    witnessed = [seen(f"c{number}", text) for number, (text, _) in enumerate(commands)]
    given = inventory(*items, witnessed=witnessed, failed_unlisted=() if items else ("c0",))
    for policy, why in {"strict": strict, "careful": careful, "lenient": lenient}.items():
        readback = judge(given, policy)
        assert [excuse.why for excuse in readback.excuses] == ([why] if why else [])
        assert [finding.reason for finding in readback.findings] == ([] if why else ["effect_failed"])


def test_a_failure_is_not_excused_with_a_later_one_that_has_its_id():
    """Some providers number the calls of each turn from the start."""
    turns = (replace(OURS, calls=(ran("c", 1),)), TurnView("U2", TurnStatus.COMPLETED, ("om_2",), (ran("c", 1),)))
    witnessed = (seen("c", "./migrate.sh"), replace(seen("c", "rg x"), turn_id="U2"))
    readback = judge(Inventory((("U", "om_1"), ("U2", "om_2")), History(turns), witnessed, KINDS), "careful")
    assert ({finding.reason for finding in readback.findings}, readback.excuses) == ({"effect_failed"}, ())


def test_the_digest_covers_every_part_of_the_inventory():
    assert len({judge(given, "careful").sha256 for given, _ in CASES.values()}) == len(CASES)


def failures_and_successes(ids):
    items = [ran(name, exit_code=number % 2) for number, name in enumerate(ids)]
    return inventory(*items, witnessed=[seen(name, f"make {name}") for name in ids])


def refused(ids):
    return inventory(witnessed=[seen(name, returned=False) for name in ids], not_run=tuple(ids))


@pytest.mark.parametrize("shape", [failures_and_successes, refused])
def test_time_is_linear_in_the_number_of_calls(shape):
    assert_linear(lambda given: judge(given, "careful"), lambda size: shape([f"c{n}" for n in range(size)]), 100)


@pytest.mark.parametrize(
    ("failed", "later", "its_files", "excused"),
    [
        ("sqlite3 dev.db 'alter table a'", "sqlite3 dev.db 'select 1'", (), False),
        ("mv a.txt gone.txt out/", "mv x.txt y.txt", ("x.txt", "y.txt"), False),
        ("./migrate.sh", "./migrate.sh", (), True),
        ("./migrate.sh", "./migrate.sh --force", ("dev.db",), True),
        ("pytest -x", "pytest -q", (), True),
        ("npm install", "npm install --force", (), True),
    ],
)
def test_what_makes_up_for_a_failure_that_changed_files(failed, later, its_files, excused):
    traces = {"a": Trace(1, Reach.SANDBOX, ("dev.db",)), "b": Trace(len(its_files), Reach.SANDBOX, its_files)}
    both = inventory(ran("a", 1), ran("b"), witnessed=[seen("a", failed), seen("b", later)], traces=traces)
    assert (not judge(both, "careful").findings) == excused
