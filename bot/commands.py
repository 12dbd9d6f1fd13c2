"""Telling a chat command from a task."""

import re
from dataclasses import dataclass

# A name ends at a space, so that a path such as /etc/hosts is ordinary text.
_COMMAND = re.compile(r"[/／]([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)


@dataclass(frozen=True)
class Command:
    name: str
    argument: str


def parse(text: str) -> Command | None:
    found = _COMMAND.fullmatch(text.strip())
    return Command(found[1].lower(), (found[2] or "").lower()) if found else None
