"""The files that an agent's runtime has in the data folder."""

import secrets
from dataclasses import dataclass
from pathlib import Path

from core.agents import registry


@dataclass(frozen=True)
class RuntimeFiles:
    data_dir: Path
    agent: str

    @property
    def spool(self) -> Path:
        return self.data_dir / registry.spool(self.agent)

    @property
    def log(self) -> Path:
        """It stays after the runtime has ended, and so shows that the agent has been used here."""
        return self.data_dir / f"{self.agent}.log"

    def new_socket(self) -> Path:
        return self.data_dir / f"{self.agent}-{secrets.token_hex(4)}.sock"

    def sockets(self) -> set[Path]:
        return set(self.data_dir.glob(f"{self.agent}-*.sock"))
