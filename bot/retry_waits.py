"""How many seconds a reply waits after each failed try. When its waits are used up, it is given up."""

from bot.lark.errors import LarkError

Waits = tuple[float, ...]

MINUTE, HOUR = 60, 3600

OUTAGE: Waits = (*(0.25 * 2**n for n in range(10)), *[5 * MINUTE] * 36, *[30 * MINUTE] * 42)
"""Lark does not answer, or asks us to wait. This makes 89 tries in a day."""
SETUP: Waits = (0.5, 2, 10, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 7 * HOUR, 13 * HOUR)
"""Somebody must correct the app, and each try spends its quota. This makes 11 tries in a day."""
FILE: Waits = (0.5, 2, 8)
"""An upload may fail while Lark takes messages, so it must not hold up the chat's other replies for long."""
ASIDE: Waits = (0.25, 1, 4, 15, MINUTE, 2 * MINUTE)
"""A receipt or a progress report is soon out of date."""
NEVER: Waits = ()

MAX_ASKED_SECONDS = 5 * MINUTE


def next_wait(waits: Waits, failures: int, error: LarkError) -> float | None:
    """Return None if there is no try left. `failures` does not count this one."""
    return max(waits[failures], min(error.retry_after, MAX_ASKED_SECONDS)) if failures < len(waits) else None
