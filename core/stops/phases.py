"""This module has the phases of stopping and pausing a request, and the one table of transitions between them.

Asking the agent to interrupt a turn does not end that turn. So a stop or a pause is asked for in one transaction, and
is confirmed in a later one, once nothing of the request runs. Each attempt to confirm it has a time limit.

A stop is final. It replaces a pause in any phase, and is tried until it is confirmed. A pause is weaker, and is dropped
if the turn finishes first. If its attempt times out, there are two cases:

- The turn is waiting at a question. Nothing runs, so the pause lapses and the question can still be answered. The
  interrupt may yet take effect, and the pause then goes on.
- The turn may be running. The pause is unconfirmed, and no other turn starts in that chat or topic. It is tried again
  on /resume, or once the turn has ended.

The phase is not stored. It follows from the request's `state`, `halt` and `stopping_since`, while `stopped_by` and
`resumed_by` name the messages that wait for a reply. Only `apply` changes the last four, and only it moves `state` into
or out of `interruption_unconfirmed`, `paused` and `stopped`.
"""

import time
from enum import Enum, auto

from storage.db.database import Tx
from storage.queries import requests
from storage.states import Halt, State
from storage.tables import Request


class InterruptPhase(Enum):
    NONE = auto()
    PAUSING = auto()
    PAUSE_UNCONFIRMED = auto()
    PAUSE_LAPSED = auto()
    PAUSED = auto()
    STOPPING = auto()
    STOP_UNCONFIRMED = auto()
    STOPPED = auto()


class Event(Enum):
    STOP_ASKED = auto()
    STOP_ASKED_WHILE_IDLE = auto()
    """Nothing of the request can be running, so there is nothing to confirm."""
    PAUSE_ASKED = auto()
    """A person has sent /pause, or a deadline has passed."""
    PAUSE_ASKED_AGAIN = auto()
    """The latest command counts, so this cancels a /resume that is waiting."""
    RESUME_ASKED = auto()
    """If the pause is not confirmed yet, the /resume waits until it is."""
    TIMED_OUT = auto()
    TIMED_OUT_AT_QUESTION = auto()
    TURN_INTERRUPTED = auto()
    """The turn has ended as interrupted, but its commands may still run."""
    TURN_FINISHED = auto()
    """The turn has completed or failed before the interrupt took effect."""
    CONFIRMED = auto()
    RUNTIME_LOST = auto()
    """Nothing runs, because the runtime is gone. The request is then held for a person instead."""
    RESUME_FAILED = auto()
    """The turn that was to resume the request could not start."""
    RESTORED = auto()
    """The service is starting on a backup."""


Phase = InterruptPhase

TRANSITIONS: dict[InterruptPhase, dict[Event, InterruptPhase]] = {
    Phase.NONE: {
        Event.STOP_ASKED: Phase.STOPPING,
        Event.STOP_ASKED_WHILE_IDLE: Phase.STOPPED,
        Event.PAUSE_ASKED: Phase.PAUSING,
        Event.RESUME_FAILED: Phase.PAUSED,
        Event.RESTORED: Phase.PAUSING,
    },
    Phase.PAUSING: {
        Event.STOP_ASKED: Phase.STOPPING,
        Event.PAUSE_ASKED_AGAIN: Phase.PAUSING,
        Event.RESUME_ASKED: Phase.PAUSING,
        Event.TIMED_OUT: Phase.PAUSE_UNCONFIRMED,
        Event.TIMED_OUT_AT_QUESTION: Phase.PAUSE_LAPSED,
        Event.TURN_INTERRUPTED: Phase.PAUSING,
        Event.TURN_FINISHED: Phase.NONE,
        Event.CONFIRMED: Phase.PAUSED,
        Event.RUNTIME_LOST: Phase.NONE,
        Event.RESTORED: Phase.PAUSING,
    },
    Phase.PAUSE_UNCONFIRMED: {
        Event.STOP_ASKED: Phase.STOPPING,
        Event.PAUSE_ASKED_AGAIN: Phase.PAUSE_UNCONFIRMED,
        Event.RESUME_ASKED: Phase.PAUSE_UNCONFIRMED,
        Event.TIMED_OUT: Phase.PAUSE_UNCONFIRMED,
        Event.TURN_INTERRUPTED: Phase.PAUSE_UNCONFIRMED,
        Event.TURN_FINISHED: Phase.NONE,
        Event.CONFIRMED: Phase.PAUSED,
        Event.RUNTIME_LOST: Phase.NONE,
        Event.RESTORED: Phase.PAUSE_UNCONFIRMED,
    },
    Phase.PAUSE_LAPSED: {
        Event.STOP_ASKED: Phase.STOPPING,
        Event.PAUSE_ASKED: Phase.PAUSING,
        Event.TURN_INTERRUPTED: Phase.PAUSING,
        Event.TURN_FINISHED: Phase.NONE,
        Event.RESTORED: Phase.PAUSING,
    },
    Phase.PAUSED: {
        Event.STOP_ASKED_WHILE_IDLE: Phase.STOPPED,
        Event.RESUME_ASKED: Phase.NONE,
    },
    Phase.STOPPING: {
        Event.TIMED_OUT: Phase.STOP_UNCONFIRMED,
        Event.CONFIRMED: Phase.STOPPED,
    },
    Phase.STOP_UNCONFIRMED: {
        Event.TIMED_OUT: Phase.STOP_UNCONFIRMED,
        Event.CONFIRMED: Phase.STOPPED,
    },
    Phase.STOPPED: {},
}

STOP_PHASES = frozenset({Phase.STOPPING, Phase.STOP_UNCONFIRMED, Phase.STOPPED})
AWAITING_CONFIRMATION = frozenset({Phase.PAUSING, Phase.PAUSE_UNCONFIRMED, Phase.STOPPING, Phase.STOP_UNCONFIRMED})

_STATE_IN = {
    Phase.PAUSE_UNCONFIRMED: State.INTERRUPTION_UNCONFIRMED,
    Phase.STOP_UNCONFIRMED: State.INTERRUPTION_UNCONFIRMED,
    Phase.PAUSED: State.PAUSED,
    Phase.STOPPED: State.STOPPED,
}


class IllegalTransition(Exception):
    """The table does not list this event for the request's phase."""


def phase_of(request: Request) -> InterruptPhase:
    if request.halt is None:
        return Phase.NONE
    stop = request.halt is Halt.STOP
    if request.stopping_since is None:
        return Phase.STOPPED if stop else Phase.PAUSED if request.state is State.PAUSED else Phase.PAUSE_LAPSED
    if request.state is State.INTERRUPTION_UNCONFIRMED:
        return Phase.STOP_UNCONFIRMED if stop else Phase.PAUSE_UNCONFIRMED
    return Phase.STOPPING if stop else Phase.PAUSING


def allows(request: Request, event: Event) -> bool:
    return event in TRANSITIONS[phase_of(request)]


def apply(tx: Tx, request: Request, event: Event, *, by: str | None = None, why: Halt = Halt.PAUSE) -> None:
    """Move the request to the phase that the table gives, or raise `IllegalTransition` and change nothing.

    `by` is the message that asks for the stop, the pause or the resume. `why` is the reason for a pause.
    """
    before = phase_of(request)
    if (after := TRANSITIONS[before].get(event)) is None:
        raise IllegalTransition(f"{request.id} cannot take {event.name} in the phase {before.name}")
    requests.move(tx, request, _state_after(request, before, after))
    _store_cause(request, event, by, why)
    if after is Phase.NONE:
        request.halt = request.stopped_by = request.resumed_by = None
    if after not in AWAITING_CONFIRMATION:
        request.stopping_since = None
    elif request.stopping_since is None or event is Event.STOP_ASKED:
        request.stopping_since = time.time()


def _state_after(request: Request, before: InterruptPhase, after: InterruptPhase) -> State:
    if after in _STATE_IN:
        return _STATE_IN[after]
    if before is Phase.PAUSED:
        return State.QUEUED
    # A stop that replaces an unconfirmed pause gets an attempt of its own before it counts as unconfirmed.
    return State.RUNNING if after is Phase.NONE or before is Phase.PAUSE_UNCONFIRMED else request.state


def _store_cause(request: Request, event: Event, by: str | None, why: Halt) -> None:
    """Store why the request is interrupted, and which messages wait to hear the result."""
    match event:
        case Event.STOP_ASKED | Event.STOP_ASKED_WHILE_IDLE:
            request.halt, request.stopped_by, request.resumed_by = Halt.STOP, by, None
        case Event.PAUSE_ASKED | Event.RESUME_FAILED:
            request.halt, request.stopped_by = why, by
        case Event.PAUSE_ASKED_AGAIN:
            request.stopped_by, request.resumed_by = by, None
        case Event.RESUME_ASKED:
            request.resumed_by = by
        case Event.TIMED_OUT | Event.TIMED_OUT_AT_QUESTION:
            request.resumed_by = None
        case Event.RESTORED:
            request.halt, request.stopped_by, request.resumed_by = Halt.RESTORED, None, None
