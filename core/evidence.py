"""Evidence is all that the planner may know.

It is stored with each decision, so it holds ids and codes, and never text.
`None` means that something was not or could not be established, which never counts as a yes.
"""

from enum import StrEnum, auto
from typing import Protocol

from pydantic import BaseModel, ConfigDict

from storage.states import Reason, Verdict, WorkCause
from storage.values import Discussion, Materials, RequestContent, Unseen

RULES_VERSION = 2


class Source(StrEnum):
    """This says what has become of the message that made a request."""

    SAME = auto()
    CHANGED = auto()
    RECALLED = auto()


class Gap(StrEnum):
    """A gap says why a piece of evidence is missing."""

    CONFIG_BROKEN = auto()
    SOURCE_UNREACHABLE = auto()
    SOURCE_FORBIDDEN = auto()
    CODEX_UNREADABLE = auto()
    """This stands for any agent. Its name is in the stored evidence, so it stays."""
    READS_DIFFER = auto()
    HISTORY_TOO_LONG = auto()
    REPOSITORY_UNREADABLE = auto()
    AGENT_CANNOT_PROVE = auto()

    @property
    def permanent(self) -> bool:
        """Say whether waiting cannot help, so that the hold goes to a person at once."""
        return self in (Gap.SOURCE_FORBIDDEN, Gap.HISTORY_TOO_LONG, Gap.REPOSITORY_UNREADABLE, Gap.AGENT_CANNOT_PROVE)


class Sources(Protocol):
    """This is all that the core asks of the chat platform."""

    async def check(self, message_id: str, sender: str, chat_id: str, canonical: str) -> Source | Gap:
        """Fetch the message afresh, and compare it with what was received."""

    async def fetch(self, message_id: str, ask: RequestContent) -> Materials:
        """Fetch what came with the message. Whatever cannot be fetched is named, and is not an error."""

    async def fetch_discussion(self, unseen: Unseen) -> Discussion:
        """Fetch what was said in a group before a request. If that fails, the result says why."""


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Finding(_Value):
    reason: Reason
    what: str
    ref: str
    """This is the id of the turn, item, call or script."""


class Excuse(_Value):
    ref: str
    why: str


class Readback(_Value):
    sha256: str
    findings: tuple[Finding, ...] = ()
    excuses: tuple[Excuse, ...] = ()


class Leave(_Value):
    """This is what the owner of a goal has allowed, and how much of it is used."""

    allowed_by: str
    rounds: int
    rounds_used: int
    tokens: int | None
    tokens_used: int


class Evidence(_Value):
    rules: int = RULES_VERSION

    # These facts come from our own records.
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
    """This is the present hold, if only a person can release it."""
    retrying: Reason | None
    """This is the present hold, if it may clear itself. `retrying_seconds` says how long it has lasted."""
    retrying_seconds: float
    patience_seconds: float
    """A hold that is retried for this long goes to a person."""
    planned_sha256: str | None
    """In the last check, this is the digest on which the work was planned."""

    # Version 2 added these. Their defaults give the decisions of version 1.
    cause: WorkCause = WorkCause.REPORT
    reply_due: bool = True
    """It is false if the turn was cut off before it had written an answer."""
    withdrawn_by_owner: bool = False
    no_progress: bool = False
    goal: Leave | None = None

    # These facts come from the config, the chat, the agent and the workspace.
    granted: bool | None = None
    source: Source | None = None
    same_runtime: bool | None = None
    readback: Readback | None = None
    workspace_changed: bool | None = None
    gaps: tuple[Gap, ...] = ()
