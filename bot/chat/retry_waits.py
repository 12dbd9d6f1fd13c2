"""These tables say how many seconds a reply waits after each failed try. After the last wait, it is given up."""

from bot.lark.errors import LarkError

Waits = tuple[float, ...]

MINUTE, HOUR = 60, 3600

OUTAGE: Waits = (*(0.25 * 2**n for n in range(10)), *[5 * MINUTE] * 36, *[30 * MINUTE] * 42)
"""Lark does not answer, or asks us to wait. This makes 89 tries in a day."""
SETUP: Waits = (0.5, 2, 10, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 7 * HOUR, 13 * HOUR)
"""Somebody must correct the app, and each try spends its quota. This makes 11 tries in a day."""
FILE: Waits = (0.5, 2, 8)
"""An upload may fail while Lark takes messages, so it must not hold up the chat's other replies for long."""
ANSWER_FILE: Waits = (*FILE, 20, 30, MINUTE, MINUTE, 2 * MINUTE)
"""This file is the only whole copy of an answer, so it outlasts a rate limit."""
ASIDE: Waits = (0.25, 1, 4, 15, MINUTE, 2 * MINUTE)
"""A receipt or a progress report is soon out of date."""
NEVER: Waits = ()

MAX_ASKED_SECONDS = 5 * MINUTE
LEAST_FAILURES = 3
"""A reply that is old, since Carryon was down, still gets a few tries."""


def next_wait(waits: Waits, failures: int, age: float, error: LarkError) -> float | None:
    """Return None if there is no try left. `failures` does not count this one.

    The reply's age decides when it is given up, because its earlier failures may have had another cause.
    """
    if not waits or (age >= sum(waits) and failures >= LEAST_FAILURES):
        return None
    wait = min(waits[min(failures, len(waits) - 1)], max(5 * age, waits[0]))
    return max(wait, min(error.retry_after, MAX_ASKED_SECONDS))
