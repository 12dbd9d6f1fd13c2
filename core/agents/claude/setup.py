"""What the relay is told on its command line."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from core.agents.claude import wire


@dataclass(frozen=True)
class Setup:
    claude: str
    bubblewrap: str
    home: Path
    hook: str
    """This is the witness's shell command."""
    installed: tuple[Path, ...]
    """Carryon and the agents are in these folders, which not even an approved command may change."""

    @classmethod
    def parse(cls, argument: str) -> Self:
        return wire.parse(cls, json.loads(argument))

    def as_argument(self) -> str:
        return wire.encode(self).decode()
