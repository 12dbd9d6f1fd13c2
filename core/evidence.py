"""All that the planner may know. It is stored with each decision, so it holds ids and codes, and never text.

`None` means that something was not or could not be established, which never counts as a yes.
"""

from enum import StrEnum, auto
from typing import Protocol

from pydantic import BaseModel, ConfigDict

from storage.states import Reason, Verdict
from storage.values import Materials, RequestContent

RULES_VERSION = 1


class Source(StrEnum):
    """The message that made a request, as it is now."""

    SAME = auto()
    CHANGED = auto()
    RECALLED = auto()


class Gap(StrEnum):
    """Why a piece of evidence is missing."""

    CONFIG_BROKEN = auto()
    SOURCE_UNREACHABLE = auto()
    SOURCE_FORBIDDEN = auto()
    CODEX_UNREADABLE = auto()
    READS_DIFFER = auto()
    HISTORY_TOO_LONG = auto()
    REPOSITORY_UNREADABLE = auto()
    AGENT_CANNOT_PROVE = auto()

    @property
    def permanent(self) -> bool:
        return self in (Gap.SOURCE_FORBIDDEN, Gap.HISTORY_TOO_LONG, Gap.REPOSITORY_UNREADABLE, Gap.AGENT_CANNOT_PROVE)


class Sources(Protocol):
    """All that the core asks of the chat platform."""

    async def check(self, message_id: str, sender: str, chat_id: str, canonical: str) -> Source | Gap:
        """Fetch the message afresh, and compare it with what was received."""

    async def fetch(self, message_id: str, ask: RequestContent) -> Materials:
        """Fetch what came with the message. Whatever cannot be had is named, and is no error."""


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Finding(_Value):
    reason: Reason
    what: str
    ref: str
    """The id of the turn, item, call or script."""


class Excuse(_Value):
    ref: str
    why: str


class Readback(_Value):
    sha256: str
    findings: tuple[Finding, ...] = ()
    excuses: tuple[Excuse, ...] = ()


class Evidence(_Value):
    rules: int = RULES_VERSION

    # From our own records.
    stopped: bool
    session_changed: bool
    superseded: bool
    withdrawn: bool
    budget_spent: bool
    reported: bool
    blocked: bool
    effects_settled: bool
    session_busy: bool
    reply: Verdict | None
    age_seconds: float
    max_age_seconds: float
    standing: Reason | None
    """A hold that only a person releases."""
    retrying: Reason | None
    """A hold that may clear itself, and for how long it has not."""
    retrying_seconds: float
    patience_seconds: float
    planned_sha256: str | None
    """In the last check, the digest on which the work was planned."""

    # From the config, the chat, Codex and the workspace.
    granted: bool | None = None
    source: Source | None = None
    same_runtime: bool | None = None
    readback: Readback | None = None
    workspace_changed: bool | None = None
    gaps: tuple[Gap, ...] = ()
