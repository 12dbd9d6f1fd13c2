"""This module tells a chat command, or an answer to an approval, from a task."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from storage.states import Choice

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
    """The argument is in lower case here. `typed` has it as it was sent."""
    typed: str = field(default="", compare=False)

    @property
    def text(self) -> str:
        """Return the typed argument without the punctuation that may separate it from the name."""
        return self.typed.lstrip(":：,， \n")


class Parser:
    """A name ends at a space, so that a path such as /etc/hosts is ordinary text.

    One of the known `names` may also follow a stray space or end in punctuation. Those that are `space_optional`
    count even if punctuation or Chinese follows without a space.
    """

    def __init__(self, names: Iterable[str], space_optional: Iterable[str]) -> None:
        self._pattern = re.compile(
            rf"""[/／](?:
                \s*((?:{"|".join(space_optional)})(?=[!?,;:]|[^\x00-\x7f]) | (?:{"|".join(names)})(?=\s|[.!?。！？]*$))
              | ([a-z]+)(?=\s|$)
            )(?:[.!?。！？]*$)?\s*(.*)""",
            re.DOTALL | re.IGNORECASE | re.VERBOSE,
        )

    def parse(self, text: str) -> Command | None:
        found = self._pattern.fullmatch(text.strip())
        return Command((found[1] or found[2]).lower(), found[3].lower(), found[3]) if found else None


def number(word: str) -> int | None:
    """Read a word such as "2" or "#2". Return None for any other."""
    return int(word.removeprefix("#")) if re.fullmatch(r"#?\d{1,9}", word) else None


def choice(text: str) -> Choice | None:
    """Only a bare word counts. "Yes, but not that file" approves nothing."""
    return _CHOICES.get(text.lower().strip(" .!。！"))
