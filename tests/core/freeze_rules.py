"""Run this module to freeze what the present version of the rules decides on a seeded set of evidence.

The cases of version 1 were made with the planner of commit 99e7c3c on the path.
"""

import itertools
import json
import lzma
import random
from dataclasses import astuple
from pathlib import Path

from core.evidence import RULES_VERSION, Evidence, Gap, Source
from core.planner import plan
from storage.states import Reason, Verdict, WorkCause

FOLDER = Path(__file__).with_name("frozen_rules")


def _readback(*reasons):
    return {"sha256": "a", "findings": [{"reason": reason, "what": "x", "ref": "x"} for reason in reasons]}


# The first value of each fact lets the work continue.
VALUES = {
    "stopped": [False, True],
    "session_changed": [False, True],
    "superseded": [False, True],
    "withdrawn": [False, True],
    "budget_spent": [False, True],
    "reported": [True, False],
    "blocked": [False, True],
    "effects_settled": [True, False],
    "session_busy": [False, True],
    "reply": [*Verdict, None],
    "age_seconds": [30, 3599.9, 3600, 7200],
    "max_age_seconds": [3600, 30],
    "standing": [None, *Reason],
    "retrying": [None, *Reason],
    "retrying_seconds": [0, 899.9, 900, 2000],
    "patience_seconds": [900, 0],
    "planned_sha256": [None, "a", "b"],
    "cause": [*WorkCause],
    "reply_due": [True, False],
    "withdrawn_by_owner": [False, True],
    "no_progress": [False, True],
    "goal": [None, {"allowed_by": "ou_1", "rounds": 10, "rounds_used": 2, "tokens": None, "tokens_used": 3150}],
    "granted": [True, False, None],
    "source": [*Source, None],
    "same_runtime": [True, False, None],
    "readback": [_readback(), None, _readback() | {"excuses": [{"ref": "x", "why": "x"}]}, *map(_readback, Reason)],
    "workspace_changed": [False, True, None],
    "gaps": [[], *([gap] for gap in Gap)],
}


def _changes():
    """Yield no change, each single one, each pair, the holds that are retried, and a sample of larger sets."""
    singles = [(fact, value) for fact, values in VALUES.items() for value in values[1:]]
    for size in range(3):
        yield from map(dict, itertools.combinations(singles, size))
    for single, reason, seconds in itertools.product(singles, Reason, (899.9, 900)):
        yield dict([single]) | {"retrying": reason, "retrying_seconds": seconds}
    yield from ({"readback": _readback(*pair)} for pair in itertools.combinations(Reason, 2))
    yield from ({"gaps": pair} for pair in itertools.permutations(Gap, 2))
    chance = random.Random(0)
    for _ in range(2000):
        yield {fact: chance.choice(VALUES[fact]) for fact in chance.sample(list(VALUES), chance.randint(3, 8))}


def freeze():
    assert set(VALUES) == set(Evidence.model_fields) - {"rules"}, "VALUES must list every fact"
    clean = {fact: values[0] for fact, values in VALUES.items()}
    cases = [Evidence(**clean | change) for change in _changes()]
    with lzma.open(FOLDER / f"{RULES_VERSION}.jsonl.xz", "xt") as file:
        file.writelines(json.dumps([case.model_dump(mode="json"), astuple(plan(case))]) + "\n" for case in cases)


def load(version):
    """Return pairs of stored evidence and the action, reason and release that it gave."""
    with lzma.open(FOLDER / f"{version}.jsonl.xz", "rt") as file:
        return [json.loads(line) for line in file]


if __name__ == "__main__":
    freeze()
