"""These are the states of a request, and the table of its moves."""

from enum import StrEnum, auto


class State(StrEnum):
    """A request is in exactly one of these states. `MOVES` lists how that can change."""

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
    PASSED_ON = auto()


# A request is `running` from its turn's start until its answer is read back or its remaining work is
# planned. One whose work is closed or handed over stays `held`: its own work was never finished.
MOVES: dict[State, frozenset[State]] = {
    State.QUEUED: frozenset(
        {State.RUNNING, State.INTERRUPTION_UNCONFIRMED, State.PAUSED, State.FAILED, State.STOPPED, State.PASSED_ON}
    ),
    State.RUNNING: frozenset(
        {
            State.QUEUED,
            State.WAITING_INPUT,
            State.INTERRUPTION_UNCONFIRMED,
            State.PAUSED,
            State.HELD,
            State.FAILED,
            State.STOPPED,
            State.DONE,
            State.UNVERIFIED,
        }
    ),
    State.WAITING_INPUT: frozenset({State.RUNNING}),
    State.INTERRUPTION_UNCONFIRMED: frozenset({State.RUNNING, State.PAUSED, State.STOPPED}),
    State.PAUSED: frozenset({State.QUEUED, State.STOPPED}),
    State.HELD: frozenset({State.RUNNING, State.INTERRUPTION_UNCONFIRMED, State.STOPPED}),
}


class Halt(StrEnum):
    """This says why a request is being interrupted. Every reason but a stop keeps the request for /resume."""

    STOP = auto()
    PAUSE = auto()
    SILENT = auto()
    OVERLONG = auto()
    UNANSWERED = auto()
    RESTORED = auto()


class Purpose(StrEnum):
    TASK = auto()
    PLAN = auto()
    REVIEW = auto()
    FORK = auto()
    ASK = auto()

    @property
    def read_only(self) -> bool:
        return self in (Purpose.PLAN, Purpose.REVIEW, Purpose.ASK)

    @property
    def proposes(self) -> bool:
        """Say whether its answer becomes a card, with a button that acts on it."""
        return self in (Purpose.PLAN, Purpose.REVIEW)


class ForkOutcome(StrEnum):
    CONVERTED = auto()
    BRANCHED = auto()
    CANCELLED = auto()
    INVALID = auto()
    FAILED = auto()
    UNANSWERED = auto()
    LOST = auto()
    """The connection that made the fork has ended."""
    CHANGED = auto()
    """The grant or the sandbox changed while the fork was awaited."""
    NO_TURN = auto()
    INTERNAL = auto()
    """Carryon gave up on it, after a fault of its own."""


class DiscussionGap(StrEnum):
    """This says why the earlier messages of a group could not be read."""

    SCOPE = auto()
    REFUSED = auto()
    UNREACHABLE = auto()
