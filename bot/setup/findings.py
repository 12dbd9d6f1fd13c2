"""This module defines the result of a check, and how `carryon doctor` prints it."""

import json
import shutil
import sys
import textwrap
from collections.abc import AsyncIterator
from dataclasses import asdict, dataclass
from enum import StrEnum, auto

import typer

from config.settings import DEFAULT_AGENT

_MARGIN = " " * 26


class Status(StrEnum):
    OK = auto()
    WARNING = auto()
    """Carryon works, but less well than it could."""
    FAULT = auto()
    UNCHECKED = auto()


_COLOURS = {Status.OK: "green", Status.WARNING: "yellow", Status.FAULT: "red", Status.UNCHECKED: None}


@dataclass(frozen=True)
class CheckResult:
    """A finding is the result of one check. Its field names are public JSON keys."""

    check: str
    status: Status
    found: str
    fix: str | None = None
    meaning: str | None = None
    """This explains what a fact about Lark or the model means for Carryon."""
    agent: str | None = None
    """This names the agent that was checked, if the check is of one."""

    @property
    def title(self) -> str:
        """The checks of the default agent go by their bare names."""
        return self.check if self.agent in (None, DEFAULT_AGENT, self.check) else f"{self.agent} {self.check}"


def skipped(reason: str, *checks: str) -> list[CheckResult]:
    return [CheckResult(check, Status.UNCHECKED, f"Not checked, since {reason}.") for check in checks]


async def report(findings: AsyncIterator[CheckResult], as_json: bool) -> bool:
    """Print each finding as it comes. Return True if there was no fault."""
    seen = []
    async for finding in findings:
        seen.append(finding)
        if not as_json:
            typer.echo(_in_words(finding))
    faults = list(dict.fromkeys(finding.title for finding in seen if finding.status is Status.FAULT))
    if as_json:
        print(json.dumps({"ok": not faults, "checks": list(map(asdict, seen))}, indent=2))
    else:
        print(f"\nTo be mended: {', '.join(faults)}." if faults else "\nNo fault was found.")
    return not faults


def _in_words(finding: CheckResult) -> str:
    parts = [finding.found, finding.meaning and f"So: {finding.meaning}", finding.fix and f"Fix: {finding.fix}"]
    lines = [line for part in parts if part for line in part.splitlines()]
    if sys.stdout.isatty():
        width = max(shutil.get_terminal_size().columns - len(_MARGIN), 40)
        wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
        lines = [piece for line in lines for piece in wrapper.wrap(line)]
    status = typer.style(f"{finding.status:10}", fg=_COLOURS[finding.status])
    return f"{status}{finding.title:16}" + f"\n{_MARGIN}".join(lines)
