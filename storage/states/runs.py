"""These are the states of runs that nobody typed, and of their schedules."""

from enum import StrEnum, auto


class RunKind(StrEnum):
    """This says what ordered a run."""

    TRIGGER = auto()
    SCHEDULE = auto()
    SCRIPT = auto()


class RunFailure(StrEnum):
    """This says why a run never became a request."""

    NO_GRANT = auto()
    WRONG_CHAT = auto()
    """Its chat is neither its owner's direct chat nor a group that has a grant."""
    NOT_POSTED = auto()
    RECALLED = auto()
    QUEUE_FULL = auto()
    TOPIC_TAKEN = auto()
    RESTORED = auto()
    INTERNAL = auto()


class RunStatus(StrEnum):
    """This sums up a run and its requests. It is worked out, and never stored."""

    STARTING = auto()
    RUNNING = auto()
    """It is queued or running, waits for an approval, or has work that will continue by itself."""
    HELD = auto()
    """It is held or paused, and goes on only if a person says so."""
    DONE = auto()
    UNVERIFIED = auto()
    STOPPED = auto()
    FAILED = auto()

    @property
    def under_way(self) -> bool:
        return self in (RunStatus.STARTING, RunStatus.RUNNING)


class ScheduleState(StrEnum):
    PROPOSED = auto()
    """Its card waits for the owner's click."""
    ACTIVE = auto()
    PAUSED = auto()
    REMOVED = auto()
    CANCELLED = auto()
    EXPIRED = auto()
