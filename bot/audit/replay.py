"""Making each stored decision again, from its stored evidence."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import ValidationError

from core.evidence import RULES_VERSION, Evidence
from core.planner import plan
from storage.db.database import Tx
from storage.integrity import decisions

_OUTCOME = ("action", "reason", "release", "inventory_sha256")


@dataclass(frozen=True)
class Difference:
    decision: int
    request: str
    stored: dict[str, Any]
    replayed: dict[str, Any] | None
    """None if the evidence is not in the form of its rules."""


@dataclass
class Replay:
    decisions: int = 0
    agreed: int = 0
    differences: list[Difference] = field(default_factory=list)
    unknown_rules: Counter[str] = field(default_factory=Counter)
    """How many decisions name each version of the rules that this release does not have."""

    @property
    def ok(self) -> bool:
        return self.agreed == self.decisions


def run(tx: Tx) -> Replay:
    result = Replay()
    for row in decisions.oldest_first(tx):
        result.decisions += 1
        stored, evidence = {name: row[name] for name in _OUTCOME}, row["evidence"]
        if isinstance(evidence, dict) and evidence.get("rules") != RULES_VERSION:
            result.unknown_rules[str(evidence.get("rules"))] += 1
        elif (replayed := _decide(evidence)) == stored:
            result.agreed += 1
        else:
            result.differences.append(Difference(row["id"], row["request_id"], stored, replayed))
    return result


def _decide(stored: object) -> dict[str, Any] | None:
    try:
        evidence = Evidence.model_validate(stored)
    except ValidationError:
        return None
    return asdict(plan(evidence)) | {"inventory_sha256": evidence.readback.sha256 if evidence.readback else None}
