"""Every state that is stored, and the two tables that govern them: a request's moves, and why work holds.

The values are written to the database and printed by `carryon audit`, so they never change.
"""

from enum import StrEnum, auto


class State(StrEnum):
    """Where a request stands."""

    QUEUED = auto()
    RUNNING = auto()
    WAITING_INPUT = auto()
    INTERRUPTION_UNCONFIRMED = auto()
    PAUSED = auto()
    HELD = auto()
    FAILED = auto()
    STOPPED = auto()
    DONE = auto()
    UNVERIFIED = auto()


# A request is `running` from its turn's start until its answer is read back or its remaining work is
# planned. One whose work is closed or handed over stays `held`: its own work was never finished.
# `waiting_input` and `paused` are public names that no move leads to.
MOVES: dict[State, frozenset[State]] = {
    State.QUEUED: frozenset({State.RUNNING, State.FAILED, State.STOPPED}),
    State.RUNNING: frozenset(
        {
            State.HELD,
            State.INTERRUPTION_UNCONFIRMED,
            State.FAILED,
            State.STOPPED,
            State.DONE,
            State.UNVERIFIED,
        }
    ),
    State.HELD: frozenset({State.RUNNING, State.INTERRUPTION_UNCONFIRMED, State.STOPPED}),
    State.INTERRUPTION_UNCONFIRMED: frozenset({State.STOPPED}),
}


class Release(StrEnum):
    """What ends a hold."""

    CLOSED = auto()
    PERSON = auto()
    ITSELF = auto()


class Reason(StrEnum):
    """Why remaining work is held. When several apply, the first in this order is given."""

    STOPPED = auto()
    GRANT_REVOKED = auto()
    SOURCE_RECALLED = auto()
    SOURCE_CHANGED = auto()
    SESSION_CHANGED = auto()
    SUPERSEDED = auto()
    WITHDRAWN = auto()
    BUDGET_SPENT = auto()
    EXPIRED = auto()
    BLOCKED = auto()
    EFFECTS_UNSETTLED = auto()
    OWNER_LOST = auto()
    SESSION_BUSY = auto()
    EVIDENCE_UNAVAILABLE = auto()
    FOREIGN_INPUT = auto()
    TURN_FAILED = auto()
    EFFECT_FAILED = auto()
    EFFECT_UNKNOWN = auto()
    WORKSPACE_CHANGED = auto()
    EFFECT_RUNNING = auto()
    REPLY_UNVERIFIED = auto()
    INVENTORY_CHANGED = auto()


RELEASED_BY: dict[Reason, Release] = {
    Reason.STOPPED: Release.CLOSED,
    Reason.GRANT_REVOKED: Release.CLOSED,
    Reason.SOURCE_RECALLED: Release.CLOSED,
    Reason.SOURCE_CHANGED: Release.CLOSED,
    Reason.SESSION_CHANGED: Release.CLOSED,
    Reason.SUPERSEDED: Release.CLOSED,
    Reason.WITHDRAWN: Release.PERSON,
    Reason.BUDGET_SPENT: Release.PERSON,
    Reason.EXPIRED: Release.PERSON,
    Reason.BLOCKED: Release.PERSON,
    Reason.EFFECTS_UNSETTLED: Release.PERSON,
    Reason.OWNER_LOST: Release.PERSON,
    Reason.SESSION_BUSY: Release.ITSELF,
    Reason.EVIDENCE_UNAVAILABLE: Release.ITSELF,
    Reason.FOREIGN_INPUT: Release.PERSON,
    Reason.TURN_FAILED: Release.PERSON,
    Reason.EFFECT_FAILED: Release.PERSON,
    Reason.EFFECT_UNKNOWN: Release.PERSON,
    Reason.WORKSPACE_CHANGED: Release.PERSON,
    Reason.EFFECT_RUNNING: Release.ITSELF,
    Reason.REPLY_UNVERIFIED: Release.ITSELF,
    Reason.INVENTORY_CHANGED: Release.PERSON,
}


class Action(StrEnum):
    """What a stored decision says."""

    DISPATCH = auto()
    HOLD = auto()


class TurnKind(StrEnum):
    FIRST = auto()
    WORK = auto()


class TurnStatus(StrEnum):
    STARTING = auto()
    """The intent is committed. Whether Codex has the turn is unknown."""
    RUNNING = auto()
    COMPLETED = auto()
    FAILED = auto()
    INTERRUPTED = auto()


class WorkStatus(StrEnum):
    WAITING = auto()
    """For the delay to pass, or for a hold that clears itself."""
    READY = auto()
    """Planned, and waiting for its session to make the last check."""
    HELD = auto()
    """For a person."""
    CLOSED = auto()


class Failure(StrEnum):
    """Why a request ended without its answer. Each has its own advice in the chat."""

    LOGIN = auto()
    RATE_LIMIT = auto()
    USAGE_LIMIT = auto()
    CONTEXT_FULL = auto()
    UNREACHABLE = auto()
    PROVIDER = auto()
    INTERRUPTED = auto()
    RUNTIME_LOST = auto()
    RUNTIME_UNAVAILABLE = auto()
    THREAD_UNAVAILABLE = auto()
    GRANT_REVOKED = auto()
    OTHER = auto()


class EntryKind(StrEnum):
    MESSAGE = auto()
    RECALL = auto()


class NoticeKind(StrEnum):
    ANSWER = auto()
    FAILURE = auto()
    WORK = auto()
    """Where a request's remaining work stands. The newest replaces the others in the chat."""
    UNVERIFIED = auto()
    STATUS = auto()
    HELP = auto()
    UNKNOWN_COMMAND = auto()
    STOPPING = auto()
    STOPPED = auto()
    STOP_UNCONFIRMED = auto()
    NOTHING_TO_STOP = auto()
    NOTHING_TO_CONTINUE = auto()
    WHICH_TO_CONTINUE = auto()
    STILL_STOPPING = auto()
    NEW_SESSION = auto()
    NEEDS_ADMIN = auto()
    REFUSED = auto()
    OTHER_PROJECT = auto()
    QUEUE_FULL = auto()
    UNREADABLE = auto()
    LEFT_OUT = auto()


class ReplyStatus(StrEnum):
    UNSENT = auto()
    IN_DOUBT = auto()
    """A send has begun, and its outcome is unknown."""
    SENT = auto()
    CLOSED = auto()
    """It has its verdict."""


class Verdict(StrEnum):
    """How a reply read back from the chat compares with what was sent, best first."""

    EXACT = auto()
    EQUIVALENT = auto()
    DIFFERENT = auto()
    MISSING = auto()
    UNREADABLE = auto()

    @property
    def verified(self) -> bool:
        return self in (Verdict.EXACT, Verdict.EQUIVALENT)
