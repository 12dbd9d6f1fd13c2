"""The tables. Text from people, the model or a command stands only in `contents`; the rest refer to it.

Times are seconds since the epoch. A change here needs a migration in `migrations/versions`.
"""

from storage.tables import lookups  # noqa: F401
from storage.tables.forking import Fork, Proposal
from storage.tables.intake import Entry, Errand, Gap, Restore
from storage.tables.inturn import Question, Steer, Terminal, Witness
from storage.tables.ledger import Content, Record
from storage.tables.remaining import Decision, Work
from storage.tables.running import Request, Runtime, Session, Turn
from storage.tables.telling import Notice, Parcel, Reply

__all__ = [
    "Content",
    "Decision",
    "Entry",
    "Errand",
    "Fork",
    "Gap",
    "Notice",
    "Parcel",
    "Proposal",
    "Question",
    "Record",
    "Reply",
    "Request",
    "Restore",
    "Runtime",
    "Session",
    "Steer",
    "Terminal",
    "Turn",
    "Witness",
    "Work",
]
