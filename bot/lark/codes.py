"""These tables say what to do about each of Lark's error codes.

They cover the page of each call that Carryon makes, and those general codes that concern the gateway, tokens or
messages. A code that is not here counts as an outage if its HTTP status says so, and otherwise as a refusal.
"""

from enum import Enum, auto


class Trouble(Enum):
    PASSING = auto()
    """The error is temporary, so wait and retry the same call. The call may have had its effect."""
    TOKEN = auto()
    SETUP = auto()
    """Someone must fix the app or the tenant. Until then calls for other chats may fail too."""
    CHAT_SETUP = auto()
    """Someone must let the bot into this chat, or let it post there."""
    GONE = auto()
    """The message was recalled or deleted."""
    UNKNOWN_MESSAGE = auto()
    """Lark may also give this error, for a moment, about a message that it has just accepted."""
    OUT_OF_REACH = auto()
    """The bot may not see or answer this message or topic, although it may still post in the chat."""
    REFUSED = auto()
    """The same call would be refused again, but other content may be accepted."""


class Fix(Enum):
    """Each member is a fault of the set-up. `bot.lark.advice` says how to correct it."""

    SECRET = auto()
    APP = auto()
    BOT = auto()
    SCOPE = auto()
    PERMISSION = auto()
    """This is a further scope for groups, or the right to work in an external chat. One code stands for both."""
    AVAILABILITY = auto()
    ADDRESS = auto()
    QUOTA = auto()
    STORAGE = auto()
    MEMBERSHIP = auto()
    POSTING = auto()
    EXTERNAL = auto()


TOO_LARGE = 413
"""A gateway gives this HTTP status without a code."""
MALFORMED = (
    *(230001, 4000, 9499, 10001, 11246, 18053, 19002, 23001, 99992402),  # A parameter or the content is invalid.
    *(230025, 19036),  # The message is too long.
    *(230099, 11310),  # The card is invalid.
    *(230054, 11230),  # The chat does not take this type of message.
)
SCREENED = (230022, 230028, 11248, 11312, 18054)
FILE_TOO_LARGE = (TOO_LARGE, 234006, 234037)
FOREIGN_USER = (99992351, 99992352, 99992353, 99992361)

_FIXES = {
    Fix.SECRET: (10003, 10005, 10012, 10013, 10015, 11209, 11226, 20002, 50003, 99991543),
    Fix.APP: (10014, 11207, 11210, 20009, 99991662, 99991673),
    Fix.BOT: (230006, 234007, 11205, 11240, 11249, 1000007),
    Fix.SCOPE: (99991672, 99991676, 11223),
    Fix.PERMISSION: (230027,),
    Fix.AVAILABILITY: (230013, 231022, 11225),
    Fix.ADDRESS: (99991401,),
    Fix.QUOTA: (99991403,),
    Fix.STORAGE: (230036, 234041, 234042),
    Fix.MEMBERSHIP: (230002, 231002, 231008, 234004, 10002, 10030, 11201, 12011),
    Fix.POSTING: (230018, 230035, 230053, 231019, 231020, 18120),
    Fix.EXTERNAL: (231021, 234009),
}
_IN_ONE_CHAT = (Fix.MEMBERSHIP, Fix.POSTING, Fix.EXTERNAL)

_TROUBLES = {
    Trouble.PASSING: (
        *(1500, 1503, 1551, 1557, 1642, 1663, 1665, 1668, 2200, 4006, 5000),  # These are internal errors.
        *(10101, 10105, 10500, 45500, 55001, 65001, 1000003, 99991644),  # So are these.
        *(230020, 11232, 11233, 11247, 1000004, 1000005, 99991400),  # These are rate limits.
        *(230049, 231015, 18121),  # The same request is still being processed.
        *(231006, 232096, 234019),  # Lark asks for another try.
    ),
    Trouble.TOKEN: (4001, 20005, 20013, 20014, 99991661, 99991663, 99991664, 99991665, 99991671),
    Trouble.GONE: (230011, 230110, 231003, 231005, 18066),
    Trouble.UNKNOWN_MESSAGE: (99992354, 10020, 10037, 11224),
    Trouble.OUT_OF_REACH: (
        *(230019, 18113),  # The topic does not exist.
        *(230050, 230073, 231018, 234040),  # The message or topic is invisible to the bot.
        *(230054, 230111, 231017),  # The message is of a type that takes no reply, or deletes itself.
    ),
    Trouble.REFUSED: (
        *MALFORMED,
        *SCREENED,
        *FILE_TOO_LARGE,
        *FOREIGN_USER,
        *(230031, 230071, 230072),  # The card is too old to change, or no topic can be opened here.
        *(234010, 234011, 234039, 18033),  # The upload is empty, or is no image that Lark takes.
        *(230017, 230055, 234003, 10017, 11221, 11227, 11244, 11245),  # The file's key is wrong.
        *(231203, 234038, 234043),  # Lark does not let these messages or files be read.
        *(230029, 11236),  # The person has left the company.
        *(232009, 231004, 11237, 11242),  # The chat was dissolved or banned.
        *(230034, 10029, 11213, 11215, 11231, 99992355, 99992356),  # The chat does not exist.
        *(230038, 230075, 10010, 10034, 11239),  # No bot may post in this chat.
        *(230015, 231001, 231012, 231013, 231014, 231204, 234001, 234002),  # The request is wrong.
        *(1000001, 1000002, 99991201, 99991301),  # So is this one, as the gateway sees it.
    ),
}

FIXES = {code: fix for fix, codes in _FIXES.items() for code in codes}
# 230054 has two meanings. On a reply it is about the target, and on a new message it is about the content.
TROUBLES = {code: trouble for trouble, codes in reversed(_TROUBLES.items()) for code in codes} | {
    code: Trouble.CHAT_SETUP if fix in _IN_ONE_CHAT else Trouble.SETUP for code, fix in FIXES.items()
}
