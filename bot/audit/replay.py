"""Replay makes each stored decision again, from its stored evidence and under the rules of its own version."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import ValidationError

from core.planner import VERSIONS, RulesVersion
from storage.db.database import Tx
from storage.integrity import decisions

_OUTCOME = ("action", "reason", "release", "inventory_sha256")


@dataclass(frozen=True)
class Difference:
    decision: int
    request: str
    stored: dict[str, Any]
    replayed: dict[str, Any] | None
    """This is None if the evidence does not fit the model of its version."""


@dataclass
class Replay:
    decisions: int = 0
    agreed: int = 0
    differences: list[Difference] = field(default_factory=list)
    unknown_rules: Counter[str] = field(default_factory=Counter)
    """This counts the decisions under each version of the rules that this release does not have."""

    @property
    def ok(self) -> bool:
        return self.agreed == self.decisions


def run(tx: Tx) -> Replay:
    result = Replay()
    for row in decisions.oldest_first(tx):
        result.decisions += 1
        stored, evidence = {name: row[name] for name in _OUTCOME}, row["evidence"]
        if not isinstance(evidence, dict):
            replayed = None
        elif isinstance(number := evidence.get("rules"), int) and number in VERSIONS:
            replayed = _decide(VERSIONS[number], evidence)
        else:
            result.unknown_rules[str(number)] += 1
            continue
        if replayed == stored:
            result.agreed += 1
        else:
            result.differences.append(Difference(row["id"], row["request_id"], stored, replayed))
    return result


def _decide(version: RulesVersion, stored: dict[str, Any]) -> dict[str, Any] | None:
    """Return the columns of the decision that this evidence gives, or None if it cannot be read."""
    try:
        evidence = version.evidence.model_validate(stored)
    except ValidationError:
        return None
    digest = evidence.readback.sha256 if evidence.readback else None
    return asdict(version.plan(evidence)) | {"inventory_sha256": digest}
