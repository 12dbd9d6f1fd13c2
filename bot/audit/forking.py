"""A request's fork in its story. These keys are public."""

import json
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from storage import usage
from storage.tables import Fork


def of(fork: Fork, result: object) -> dict[str, Any]:
    return {
        "purpose": fork.purpose,
        "native_thread_id": fork.thread_id,
        "source_thread_id": fork.source_thread,
        "through_native_turn_id": fork.through,
        "input_sha256": fork.input_sha256,
        "outcome": fork.outcome,
        "result": result,
        "usage": asdict(usage.of([fork])),
        "clean_up": "done" if fork.released_at else "owed" if fork.failures else "pending",
        "failures": fork.failures,
        "released_by": fork.released_by,
        "at": datetime.fromtimestamp(fork.at, UTC).isoformat(timespec="milliseconds"),
    }


def in_words(fork: dict[str, Any]) -> tuple[str, list[str]]:
    lines = [json.dumps(fork["result"], ensure_ascii=False)] if fork["result"] else []
    detail = fork["released_by"] or f"failed attempts: {fork['failures']}"
    lines.append(f"Clean-up {fork['clean_up']} ({detail})")
    return f"Fork for /{fork['purpose']}: {fork['outcome'] or 'under way'}", lines
