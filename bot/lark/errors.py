"""This module defines the error that every failed call to Lark raises, and the ways to retry one."""

import tenacity

from bot.lark import codes
from bot.lark.codes import TOO_LARGE, Fix, Trouble
from storage.db.retries import backoff

__all__ = ["MISSING_SCOPE", "TOO_LARGE", "LarkError", "TimedOut", "Trouble", "UnknownForm", "retried", "retrying"]

MAX_WAIT_SECONDS = 60
MISSING_SCOPE = tuple(str(code) for code, fix in codes.FIXES.items() if fix in (Fix.SCOPE, Fix.PERMISSION))


class LarkError(Exception):
    def __init__(self, code: int | None, message: str, status: int = 0, retry_after: float = 0) -> None:
        """`code` is None if no answer came, or if the answer was not from Lark."""
        super().__init__(f"{code or status or 'no answer'}: {message}")
        self.retry_after = retry_after
        self.problem = str(code) if code else "no_answer"
        self.code, self.fix = code or 0, codes.FIXES.get(code or 0)
        outage = code is None or status == 429 or status >= 500
        self.trouble = codes.TROUBLES.get(self.code, Trouble.PASSING if outage else Trouble.REFUSED)

    @property
    def passing(self) -> bool:
        return self.trouble in (Trouble.PASSING, Trouble.TOKEN)

    @property
    def may_be_the_target(self) -> bool:
        """Say whether a reply that failed so could still be sent to another message, or as a new one."""
        unexplained = self.trouble is Trouble.REFUSED and self.code not in codes.TROUBLES
        return unexplained or self.trouble in (Trouble.GONE, Trouble.UNKNOWN_MESSAGE, Trouble.OUT_OF_REACH)


class TimedOut(LarkError):
    def __init__(self) -> None:
        super().__init__(None, "the call took too long")


class UnknownForm(LarkError):
    def __init__(self, status: int = 0) -> None:
        super().__init__(None, "the answer is not in the known form", status)


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.retry_after if isinstance(error, LarkError) else 0
    return min(max(asked, backoff(state.attempt_number)), MAX_WAIT_SECONDS)


_PASSING = tenacity.retry_if_exception(lambda error: isinstance(error, LarkError) and error.passing)
retried = tenacity.retry(retry=_PASSING, wait=_pause, stop=tenacity.stop_after_attempt(4), reraise=True)
"""This makes four attempts. Use it for a call that a worker will retry later if it still fails."""
retrying = tenacity.retry(retry=_PASSING, wait=_pause, stop=tenacity.stop_after_delay(60), reraise=True)
"""This retries for a minute. Use it for a call that is given up if it still fails."""
