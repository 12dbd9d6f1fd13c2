"""The catalogues hold all that the bot says, in one file for each language."""

import copy
import functools
import tomllib
from pathlib import Path
from typing import Any, Self


class Words:
    def __init__(self, language: str) -> None:
        self._catalogue = tomllib.loads(Path(__file__).with_name(f"{language}.toml").read_text("utf-8"))
        self._agent: str = self._catalogue["the_agent"]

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
        return str(entry).format(**{"agent": self._agent, **values})

    def names(self, table: str) -> dict[str, str]:
        """Return this language's own name for each English "command" or "keyword". English has no such tables."""
        return dict(self._catalogue.get("names", {}).get(table, {}))
