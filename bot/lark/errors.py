"""This module groups Lark's error codes by what to do about them."""

from enum import Enum, auto

import tenacity

from storage.db.retries import backoff

MAX_WAIT_SECONDS = 60


class Trouble(Enum):
    PASSING = auto()
    """The error is temporary, so wait and retry the same call. The call may have had its effect."""
    TOKEN = auto()
    GONE = auto()
    """The message was recalled or deleted."""
    UNKNOWN_MESSAGE = auto()
    """Lark may also give this error, for a moment, about a message that it has just accepted."""
    SETUP = auto()
    """Someone must fix the app's secret, scopes, audience or quota."""
    REFUSED = auto()
    """This covers all other errors. The same call would be refused again."""


_CODES = {
    Trouble.PASSING: (1500, 2200, 5000, 11232, 11233, 230020, 230049, 99991400),
    Trouble.TOKEN: (99991661, 99991663, 99991665, 99991671),
    Trouble.GONE: (230011, 230110),
    Trouble.UNKNOWN_MESSAGE: (99992354,),
    Trouble.SETUP: (10003, 10014, 10015, 230006, 230013, 230027, 99991401, 99991403, 99991543, 99991672),
}
_TROUBLES = {code: trouble for trouble, codes in _CODES.items() for code in codes}
TOO_LARGE = 413
MISSING_SCOPE = ("230027", "99991672")


class LarkError(Exception):
    def __init__(self, code: int | None, message: str, status: int = 0, retry_after: float = 0) -> None:
        """`code` is None if no answer came, or if the answer was not from Lark."""
        super().__init__(f"{code or status or 'no answer'}: {message}")
        self.retry_after = retry_after
        self.problem = str(code) if code else "no_answer"
        if code in _TROUBLES:
            self.trouble = _TROUBLES[code]
        else:
            self.trouble = Trouble.PASSING if code is None or status == 429 or status >= 500 else Trouble.REFUSED

    @property
    def passing(self) -> bool:
        return self.trouble in (Trouble.PASSING, Trouble.TOKEN)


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
