"""This module gives the plain meaning of each code that the audit shows."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

TABLES: dict[str, dict[str, str]] = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
UNKNOWN = "This release does not know this code."


@dataclass(frozen=True)
class Term:
    code: str
    meaning: str


def of(table: str, code: str) -> str:
    if table == "problem" and code not in TABLES[table]:
        return "Lark answered with this error code." if code.isdigit() else "Carryon met this error of its own."
    return TABLES[table].get(code, UNKNOWN)


def terms(table: str, *codes: str | None) -> list[Term]:
    """Codes that are None are left out."""
    return [Term(code, of(table, code)) for code in codes if code]


def of_request(request: dict[str, str]) -> list[Term]:
    """Explain where a listed request stands."""
    has_reason = request["status"] in ("held", "will_continue", "continued", "closed")
    doubtful = request["verdict"] not in ("exact", "equivalent")
    return [
        *terms("status", request["status"]),
        *terms("reason", request["reason"] if has_reason else None),
        *terms("verdict", request["verdict"] if doubtful else None),
    ]
