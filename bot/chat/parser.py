"""Telling a chat command, or an answer to an approval, from a task."""

import re
from dataclasses import dataclass, field

from storage.states import Choice

NAMES = (
    *("approve", "compact", "continue", "deny", "diff", "fork", "handoff", "help", "kill", "model", "new"),
    *("pause", "plan", "project", "ps", "queue", "restart", "resume", "review", "sessions", "status", "steer", "stop"),
)
# A name ends at a space, so that a path such as /etc/hosts is ordinary text. One that we know may also follow a stray
# space or end in punctuation, and one that forbids writing counts even if Chinese follows without a space.
_COMMAND = re.compile(
    rf"""[/／](?:
        \s*((?:stop|pause|plan|review)(?=[!?,;:]|[^\x00-\x7f]) | (?:{"|".join(NAMES)})(?=\s|[.!?。！？]*$))
      | ([a-z]+)(?=\s|$)
    )(?:[.!?。！？]*$)?\s*(.*)""",
    re.DOTALL | re.IGNORECASE | re.VERBOSE,
)
_WORDS = {
    Choice.ALLOW: "allow|approve|ok|y|yes|允许|可以|同意|好|是",
    Choice.ALLOW_FOR_SESSION: "allow for this session|for this session|session|本会话允许",
    Choice.DECLINE: "decline|deny|n|no|不|不行|否|拒绝",
}
_CHOICES = {word: choice for choice, words in _WORDS.items() for word in words.split("|")}


@dataclass(frozen=True)
class Command:
    name: str
    argument: str
    """In lower case."""
    typed: str = field(default="", compare=False)

    @property
    def numbered(self) -> bool:
        """Whether it has no argument, or one that `number` can read."""
        return bool(re.fullmatch(r"#?\d{1,9}|", self.argument))

    @property
    def number(self) -> int | None:
        return int(self.argument.removeprefix("#")) if self.argument else None


def parse(text: str) -> Command | None:
    found = _COMMAND.fullmatch(text.strip())
    return Command((found[1] or found[2]).lower(), found[3].lower(), found[3]) if found else None


def choice(text: str) -> Choice | None:
    """Only a bare word counts. "Yes, but not that file" approves nothing."""
    return _CHOICES.get(text.lower().strip(" .!。！"))
