"""Lark's error codes, grouped by what to do about them."""

from enum import Enum, auto


class Trouble(Enum):
    PASSING = auto()
    """Wait, and send the same again. The call may have had its effect."""
    TOKEN = auto()
    GONE = auto()
    """The message was recalled or deleted."""
    UNKNOWN_MESSAGE = auto()
    """Also what Lark may say, for a moment, of a message that it has just accepted."""
    SETUP = auto()
    """Someone must mend the app: its secret, scopes, audience or quota."""
    REFUSED = auto()
    """Anything else. The same call would be refused again."""


_CODES = {
    Trouble.PASSING: (1500, 2200, 5000, 11232, 11233, 230020, 230049, 99991400),
    Trouble.TOKEN: (99991661, 99991663, 99991665, 99991671),
    Trouble.GONE: (230011, 230110),
    Trouble.UNKNOWN_MESSAGE: (99992354,),
    Trouble.SETUP: (10003, 10014, 10015, 230006, 230013, 230027, 99991401, 99991403, 99991543, 99991672),
}
_TROUBLES = {code: trouble for trouble, codes in _CODES.items() for code in codes}
MISSING_SCOPE = ("230027", "99991672")


class LarkError(Exception):
    def __init__(self, code: int | None, message: str, status: int = 0, retry_after: float = 0) -> None:
        """`code` is None if no answer came, or none that Lark wrote."""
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
