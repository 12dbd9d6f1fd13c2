"""This module has every stored state, the table of a request's moves, and the table of what releases a hold.

The values are written to the database and printed by `carryon audit`, so they never change.
"""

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


class DiscussionGap(StrEnum):
    """This says why the earlier messages of a group could not be read."""

    SCOPE = auto()
    REFUSED = auto()
    UNREACHABLE = auto()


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


class EntryKind(StrEnum):
    MESSAGE = auto()
    RECALL = auto()
    CLICK = auto()
    RUN = auto()
    """Carryon has posted the source of a run."""


class NoticeKind(StrEnum):
    ANSWER = auto()
    FAILURE = auto()
    WORK = auto()
    """This card shows where a request's remaining work stands."""
    QUESTION = auto()
    SECRET = auto()
    TOO_LONG_TO_ASK = auto()
    NO_ADMIN_HERE = auto()
    CANNOT_ALLOW = auto()
    QUESTION_UNSENT = auto()
    KILL_UNCONFIRMED = auto()
    RESPONSE = auto()
    UNVERIFIED = auto()
    STATUS = auto()
    HELP = auto()
    UNKNOWN_COMMAND = auto()
    STOPPING = auto()
    STOPPED = auto()
    STOP_UNCONFIRMED = auto()
    NOTHING_TO_STOP = auto()
    PAUSING = auto()
    PAUSED = auto()
    PAUSE_UNCONFIRMED = auto()
    PAUSE_LAPSED = auto()
    PAUSE_TOO_LATE = auto()
    NOTHING_TO_PAUSE = auto()
    QUEUED_BEHIND_DOUBT = auto()
    RESUMING = auto()
    NOTHING_TO_RESUME = auto()
    WHICH_TO_RESUME = auto()
    TERMINALS = auto()
    TERMINAL_ENDED = auto()
    WHICH_TO_KILL = auto()
    NO_ANSWER = auto()
    THREAD_BUSY = auto()
    SETTING_UP = auto()
    RUNTIME_UNPROVEN = auto()
    RESTARTED = auto()
    NOTHING_TO_CONTINUE = auto()
    WHICH_TO_CONTINUE = auto()
    STILL_STOPPING = auto()
    NEW_SESSION = auto()
    NEEDS_ADMIN = auto()
    DIRECT_CHAT_ONLY = auto()
    ACCESS_CARD = auto()
    ACCESS_ANSWER = auto()
    ACCESS_CHANGED = auto()
    GRANT_UNCLEAR = auto()
    WHO_AM_I = auto()
    HOLDS = auto()
    TAKEN_OVER = auto()
    TAKING_OVER = auto()
    TAKEOVER_NEEDS_GRANT = auto()
    REFUSED = auto()
    OTHER_PROJECT = auto()
    QUEUE_FULL = auto()
    UNREADABLE = auto()
    LEFT_OUT = auto()
    DISCUSSION_UNREAD = auto()
    RECEIPT = auto()
    PROGRESS = auto()
    FILE = auto()
    FILE_UNSENT = auto()
    NOT_CARRIED = auto()
    SOURCE_GONE = auto()
    OFFER = auto()
    RUN = auto()
    RUN_TOPIC = auto()
    SCHEDULES = auto()
    SCHEDULE_CARD = auto()
    SCHEDULE_CHANGED = auto()
    SCHEDULE_REFUSED = auto()
    SCHEDULE_SKIPPED = auto()
    SCHEDULE_PAUSED = auto()
    OVERTAKEN = auto()
    MISUSED_COMMAND = auto()
    AGENT_CANNOT = auto()
    QUEUE = auto()
    PROJECTS = auto()
    NEW_PROJECT = auto()
    SESSIONS = auto()
    BACK_IN_SESSION = auto()
    MODEL = auto()
    DIFF = auto()
    STEERED = auto()
    STEER_MISSED = auto()
    PASSING_ON = auto()
    PASSED_ON_IN_DOUBT = auto()
    JOINED_RECALLED = auto()
    ANSWER_MISSED = auto()
    NOTHING_TO_STEER = auto()
    NOTHING_TO_COMPACT = auto()
    PROPOSAL = auto()
    NOT_CONVERTED = auto()
    NEW_TOPIC = auto()
    NO_TOPIC = auto()
    FORKED_ELSEWHERE = auto()
    NOT_FORKED = auto()
    CLEAN_UP_OWED = auto()
    CLEANING_UP = auto()
    CLEANED_UP = auto()
    QUEUED_BEHIND_CLEAN_UP = auto()
    HANDED_OFF = auto()
    NOT_HANDED_OFF = auto()
    TAKEN_BACK = auto()
    HOST_AWAY = auto()
    HOST_MISSED_COMMAND = auto()
    GIT_DISARMED = auto()
    GIT_UNCHECKED = auto()
    DIFF_UNREADABLE = auto()
    FAULT = auto()
    """A job was given up, or has raised an alarm."""
    PROVIDER_SLOW = auto()
    TOO_MANY_MISSED = auto()
    PROVIDER_WAIT = auto()
    GOAL_ENDED = auto()
    NOT_STARTED = auto()
    HELD_WORK_LEFT = auto()
    KEPT = auto()
    WHICH_TO_KEEP = auto()

    @property
    def aside(self) -> bool:
        """Return whether this kind is sent apart from the chat's other replies, so that its failure blocks none."""
        return self in (NoticeKind.RECEIPT, NoticeKind.PASSING_ON, NoticeKind.PROGRESS)

    @property
    def opens_topic(self) -> bool:
        return self in (NoticeKind.NEW_TOPIC, NoticeKind.RUN_TOPIC)


class ReplyStatus(StrEnum):
    UNSENT = auto()
    IN_DOUBT = auto()
    """A send has begun, and its outcome is unknown."""
    SENT = auto()
    CLOSED = auto()
    """It has its verdict."""


class Verdict(StrEnum):
    """This says how a reply that was read back compares with what was sent. The best verdict comes first."""

    EXACT = auto()
    EQUIVALENT = auto()
    DIFFERENT = auto()
    MISSING = auto()
    UNREADABLE = auto()

    @property
    def verified(self) -> bool:
        return self in (Verdict.EXACT, Verdict.EQUIVALENT)
