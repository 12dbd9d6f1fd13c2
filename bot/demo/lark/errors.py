"""This module lists Lark's error codes, and the HTTP status and headers that come with each."""

from enum import IntEnum


class Code(IntEnum):
    BAD_SECRET = 10014
    BAD_PARAMETER = 230001
    BOT_NOT_IN_CHAT = 230002
    NO_BOT = 230006
    MESSAGE_RECALLED = 230011
    NOT_AVAILABLE = 230013
    MUTED = 230018
    NO_SUCH_THREAD = 230019
    CHAT_RATE_LIMIT = 230020
    CONTENT_TOO_LONG = 230025
    SCREENED = 230028
    BAD_UPLOAD = 234001
    NO_SUCH_RESOURCE = 234003
    FORWARDED_RESOURCE = 234043
    NO_PERMISSION = 230027
    CARD_TOO_OLD = 230031
    BAD_CARD = 230099
    MESSAGE_DELETED = 230110
    APP_RATE_LIMIT = 99991400
    TOKEN_MISSING = 99991661
    APP_DISABLED = 99991662
    TOKEN_INVALID = 99991663
    TOKEN_MALFORMED = 99991671
    SCOPE_MISSING = 99991672
    UNKNOWN_MESSAGE = 99992354
    FOREIGN_OPEN_ID = 99992361


_STATUSES: dict[int, int] = {1500: 500, 2200: 500, 5000: 500, Code.APP_RATE_LIMIT: 429}
_HEADERS: dict[int, dict[str, str]] = {
    Code.APP_RATE_LIMIT: {"x-ogw-ratelimit-limit": "50", "x-ogw-ratelimit-reset": "1"}
}


class LarkError(Exception):
    def __init__(self, code: int, reason: str) -> None:
        super().__init__(reason)
        self.code = int(code)
        self.status = _STATUSES.get(code, 400)
        self.headers = _HEADERS.get(code, {})
