"""These states describe a turn, its questions and its commands."""

from enum import StrEnum, auto


class Reach(StrEnum):
    """This says what a call could affect."""

    SANDBOX = auto()
    """It could write only what was watched, and reach only the project's `download_hosts`."""
    NETWORK = auto()
    ANYTHING = auto()
    """A person has allowed it more than its sandbox does."""


class TurnKind(StrEnum):
    FIRST = auto()
    WORK = auto()
    RESUME = auto()
    COMPACT = auto()
    ROUND = auto()
    """This is a continuation after the first, which only a goal has."""

    @property
    def automatic(self) -> bool:
        """Say whether the planner starts such a turn, without anyone being asked."""
        return self in (TurnKind.WORK, TurnKind.ROUND)


class TurnStatus(StrEnum):
    STARTING = auto()
    """The intent is committed. It is unknown whether the agent has the turn."""
    RUNNING = auto()
    COMPLETED = auto()
    FAILED = auto()
    INTERRUPTED = auto()


class Failure(StrEnum):
    """This says why a request ended without its answer. Each cause has its own advice in the chat."""

    LOGIN = auto()
    RATE_LIMIT = auto()
    USAGE_LIMIT = auto()
    CONTEXT_FULL = auto()
    IMAGE_REFUSED = auto()
    UNKNOWN_MODEL = auto()
    UNREACHABLE = auto()
    PROVIDER = auto()
    INTERRUPTED = auto()
    RUNTIME_LOST = auto()
    RUNTIME_UNAVAILABLE = auto()
    THREAD_UNAVAILABLE = auto()
    GRANT_REVOKED = auto()
    THREAD_HELD = auto()
    PROJECT_MOVED = auto()
    WORKTREE = auto()
    BASE_BRANCH = auto()
    SET_UP = auto()
    PERSON_TOKENS = auto()
    TRIGGER_TOKENS = auto()
    PROJECT_DISABLED = auto()
    SANDBOX = auto()
    NO_REPOSITORY = auto()
    REPOSITORY_UNREADABLE = auto()
    UNKNOWN_BASE = auto()
    NOTHING_TO_REVIEW = auto()
    HISTORY_LOST = auto()
    SOURCE_UNREACHABLE = auto()
    INTERNAL = auto()
    OTHER = auto()

    @property
    def passes(self) -> bool:
        """Say whether the fault is the provider's, and can be waited out."""
        return self in (Failure.RATE_LIMIT, Failure.USAGE_LIMIT, Failure.UNREACHABLE, Failure.PROVIDER)


class QuestionKind(StrEnum):
    """A running turn can ask a person for one of these."""

    COMMAND = auto()
    PATCH = auto()
    PERMISSIONS = auto()
    TOOL = auto()
    """This approves something that an MCP server does, outside the sandbox."""
    INPUT = auto()
    ASIDE = auto()
    """The turn goes on without waiting for this answer."""
    SECRET = auto()
    """This input must not be typed into a chat."""

    @property
    def approval(self) -> bool:
        return self not in (QuestionKind.INPUT, QuestionKind.ASIDE, QuestionKind.SECRET)


class QuestionStatus(StrEnum):
    OPEN = auto()
    ANSWERED = auto()
    SUBMITTED = auto()
    """The answer has been sent to the agent, or is about to be."""
    VOID = auto()
    """The agent no longer waits for it."""


class Choice(StrEnum):
    ALLOW = auto()
    ALLOW_FOR_SESSION = auto()
    DECLINE = auto()


class SteerStatus(StrEnum):
    ASKED = auto()
    SENT = auto()
    TAKEN = auto()
    MISSED = auto()


class Ending(StrEnum):
    """This says how a runtime's record was closed."""

    STOPPED = auto()
    LOST = auto()
    """Its processes are proven gone, unless its diagnostic says otherwise: an idle runtime from another container."""
    OVERRIDDEN = auto()
    """An admin has overridden a failed clean-up. This is no proof that the processes have exited."""
