"""This module puts the results of `carryon audit verify` and `replay` into words."""

from collections.abc import Iterator
from typing import Any

from bot.audit.live import LiveCheck
from bot.audit.replay import Replay
from storage.integrity.verification import Verification


def of_verification(result: Verification) -> Iterator[str]:
    for finding in result.findings:
        where = "No record" if finding.record is None else f"Record {finding.record}"
        yield f"{where}: {finding.problem.replace('_', ' ')}: {finding.detail}."
    if unlisted := result.count - len(result.findings):
        yield f"And {unlisted:,} more."
    verdict = "NOT intact" if result.count else "Intact"
    yield f"{verdict}. Records: {result.records:,}. With erased content: {result.erased:,}."
    yield f"Head: {result.head}"


def of_live_check(result: LiveCheck) -> Iterator[str]:
    for found in result.findings:
        request = f" to {found.request}" if found.request else ""
        code = f" (Lark's code {found.code})" if found.code else ""
        yield f"Reply {found.message_id}{request}: {found.change}{code}."
    yield f"Replies fetched from Lark: {result.fetched:,}. Edited, recalled or unreadable: {len(result.findings):,}."
    if result.erased:
        yield f"Checked only for a recall, since their content is erased: {result.erased:,}."
    if result.stopped:
        yield f"The rest were not fetched. Lark's answer was {result.stopped}. `carryon doctor` checks the app."


def of_replay(result: Replay) -> Iterator[str]:
    for each in result.differences:
        again = f"comes out as {_outcome(each.replayed)}" if each.replayed else "its evidence cannot be read"
        yield f"Decision {each.decision} on {each.request} is stored as {_outcome(each.stored)}, but {again}."
    for version, count in result.unknown_rules.items():
        yield f"Not replayed, since this release does not have version {version} of the rules: {count:,}."
    yield f"Decisions: {result.decisions:,}. Agree: {result.agreed:,}. Differ: {len(result.differences):,}."


def _outcome(decision: dict[str, Any]) -> str:
    details = ", ".join(f"{name} {value}" for name, value in decision.items() if value and name != "action")
    return f"{decision['action']} ({details})" if details else str(decision["action"])
