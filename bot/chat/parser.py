"""This module tells a chat command from a task."""

import difflib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Command:
    name: str
    """A known command has its English name here, in whichever language it was typed."""
    argument: str
    """The argument is in lower case here, with its keyword in English. `typed` has it as it was sent."""
    typed: str = field(default="", compare=False)

    @property
    def text(self) -> str:
        """Return the typed argument without the punctuation that may separate it from the name."""
        return self.typed.lstrip(":：,， \n")


class Parser:
    """A name ends at a space, so that a path such as /etc/hosts is ordinary text.

    A known name may also follow a stray space or end in punctuation. Those of the commands that are `space_optional`
    count even if punctuation, a mention or Chinese follows without a space.
    """

    def __init__(self, names: Mapping[str, str], space_optional: Collection[str], keywords: Mapping[str, str]) -> None:
        """`names` maps each way to write a command to its English name, and `keywords` does that for arguments."""
        self._names, self._keywords = names, keywords
        known = sorted(names, key=len, reverse=True)
        unspaced = [name for name in known if names[name] in space_optional]
        self._pattern = re.compile(
            rf"""[/／](?:
                \s*((?:{"|".join(known)})(?=\s|[.!?。！？]*$) | (?:{"|".join(unspaced)})(?=[!?,;:@]|[^\x00-\x7f]))
              | ([a-z]+ | [\u4e00-\u9fff]{{2,4}})(?=\s|$)
            )(?:[.!?。！？]*$)?\s*(.*)""",
            re.DOTALL | re.IGNORECASE | re.VERBOSE,
        )

    def parse(self, text: str) -> Command | None:
        if not (found := self._pattern.fullmatch(text.strip())):
            return None
        name, (first, space, rest) = (found[1] or found[2]).lower(), found[3].lower().partition(" ")
        return Command(self._names.get(name, name), self._keywords.get(first, first) + space + rest, found[3])

    def closest(self, name: str) -> str | None:
        """Return the name that was most likely meant. In Chinese, one of two characters may be wrong."""
        cutoff = 0.6 if name.isascii() else 0.5
        return next(iter(difflib.get_close_matches(name, self._names, n=1, cutoff=cutoff)), None)


def number(word: str) -> int | None:
    """Read a word such as "2" or "#2". Return None for any other."""
    return int(word.removeprefix("#")) if re.fullmatch(r"#?\d{1,9}", word) else None
