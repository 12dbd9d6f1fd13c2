"""The catalogues hold all that the bot says, in one file for each language."""

import copy
import functools
import re
import tomllib
from pathlib import Path
from typing import Any, Self

_AGENT_STARTS_SENTENCE = re.compile(r"(?:^|(?<=[.!?] ))\{agent\}")


class Words:
    def __init__(self, language: str) -> None:
        self._catalogue = tomllib.loads(Path(__file__).with_name(f"{language}.toml").read_text("utf-8"))
        self._agent: str | None = None

    def about(self, agent: str) -> Self:
        """Return the same words, with this label wherever they name the agent."""
        words = copy.copy(self)
        words._agent = agent
        return words

    @staticmethod
    @functools.cache
    def of(language: str) -> "Words":
        return Words(language)

    def __call__(self, key: str, **values: object) -> str:
        """Return the text under a dotted key, filled in. The values are never read as a template themselves."""
        entry: Any = self._catalogue
        for step in key.split("."):
            entry = entry[step]
        if agent := values.get("agent", self._agent):
            return str(entry).format(**{**values, "agent": agent})
        return self._without_label(entry).format(**values)

    def _without_label(self, template: str) -> str:
        """Put the common noun where the agent's label would be. In Chinese, only a Latin label has spaces around it."""
        noun: str = self._catalogue["the_agent"]
        if not noun.isascii():
            return re.sub(r" ?\{agent\} ?", noun, template)
        return _AGENT_STARTS_SENTENCE.sub(noun.capitalize(), template).replace("{agent}", noun)

    def names(self, table: str) -> dict[str, str]:
        """Return this language's own name for each English "command" or "keyword". English has no such tables."""
        return dict(self._catalogue.get("names", {}).get(table, {}))
