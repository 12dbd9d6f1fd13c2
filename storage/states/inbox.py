"""These states describe what comes in from a chat: messages, commands and clicks."""

from enum import StrEnum, auto


class ClickResult(StrEnum):
    """This is the result of a click, or of a typed attempt to answer."""

    TAKEN = auto()
    DONE = auto()
    STOPPING = auto()
    NOT_YET = auto()
    OWNER_ONLY = auto()
    ALREADY_ANSWERED = auto()
    STALE = auto()
    NOT_YOURS = auto()
    ADMIN_ONLY = auto()
    ADMINS_ONLY = auto()
    """This is for admins in every project, whereas `ADMIN_ONLY` comes from one project's `approvals`."""
    DECIDED = auto()
    NO_SUCH_PROJECT = auto()
    NEEDS_GRANT = auto()
    SAVED = auto()
    NOT_SAVED = auto()
    TOO_MANY_SCHEDULES = auto()
    WHICH = auto()
    NOTHING_ASKED = auto()
    NEEDS_MENTION = auto()
    CHANGED_SINCE = auto()
    NO_TURN = auto()
    CHECKING = auto()


class AccessDecision(StrEnum):
    """This says what came of a stranger's request for access."""

    ALLOWED = auto()
    REFUSED = auto()
    EXPIRED = auto()


class ButtonAction(StrEnum):
    """This says what a button on a request's card does."""

    STOP = auto()
    NOW = auto()
    CONTINUE = auto()
    RUN = auto()
    """Run a plan, or fix the findings of a review."""
    RUN_ANYWAY = auto()
    GOAL = auto()
    """Continue, and allow the rounds of a goal."""
    TAKE_OVER = auto()
    KEEP = auto()
    RETRY = auto()
    STOP_WAITING = auto()
    """Stop the requests that wait for the provider."""
    PASS_ON = auto()
    """Pass a queued request to the running turn."""


class DeferredKind(StrEnum):
    LIST_TERMINALS = auto()
    KILL_TERMINAL = auto()
    RESTART = auto()
    FORCE_RESTART = auto()
    STEER = auto()
    PASS_ON = auto()
    MODEL = auto()
    DIFF = auto()
    HANDOFF = auto()
    FIX = auto()


class EntryKind(StrEnum):
    MESSAGE = auto()
    RECALL = auto()
    CLICK = auto()
    RUN = auto()
    """Carryon has posted the source of a run."""
