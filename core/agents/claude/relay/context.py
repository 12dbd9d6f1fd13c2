"""What all parts of one relay share."""

from collections.abc import Mapping
from dataclasses import dataclass

from core.agents.claude.relay.link import Link
from core.agents.claude.setup import Setup


@dataclass(frozen=True)
class Context:
    setup: Setup
    env: Mapping[str, str]
    carryon: Link
