"""These are the states of remaining work, and the table of what releases each hold."""

from enum import StrEnum, auto


class Release(StrEnum):
    """This says what ends a hold."""

    CLOSED = auto()
    PERSON = auto()
    ITSELF = auto()


class Reason(StrEnum):
    """This says why remaining work is held. When several reasons apply, the first in this order is given."""

    STOPPED = auto()
    GRANT_REVOKED = auto()
    SOURCE_RECALLED = auto()
    SOURCE_CHANGED = auto()
    SESSION_CHANGED = auto()
    SUPERSEDED = auto()
    WITHDRAWN = auto()
    PLAN_OPEN = auto()
    BUDGET_SPENT = auto()
    NO_PROGRESS = auto()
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
    Reason.PLAN_OPEN: Release.PERSON,
    Reason.BUDGET_SPENT: Release.PERSON,
    Reason.NO_PROGRESS: Release.PERSON,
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
    DISPATCH = auto()
    HOLD = auto()


class WorkCause(StrEnum):
    """This says how it is known that work remains."""

    REPORT = auto()
    CUT_OFF = auto()
    """The provider failed in the middle of the turn."""
    CHECK = auto()
    """The goal's check failed."""
    FAILED = auto()
    """A continuation has failed without a report, or a check could not be started. Only a person can go on."""
    OPEN_PLAN = auto()
    """The turn's plan has open steps, and the agent made no report. Only a person can continue such work."""


class WorkStatus(StrEnum):
    WAITING = auto()
    """The work waits for the delay to pass, or for a hold that clears itself."""
    READY = auto()
    """The work is planned, and waits for its session to make the last check."""
    HELD = auto()
    """The work waits for a person."""
    CLOSED = auto()
