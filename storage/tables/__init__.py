"""This package defines the tables.

Text from people, the model or a command is stored only in `contents`, and the other tables refer to it. The one
exception is `turn_progress`, whose rows last only as long as their turns. Times are seconds since the epoch.
A change here needs a migration in `migrations/versions`.
"""

from storage.tables import audit_indexes  # noqa: F401
from storage.tables.access import AccessRequest, Member, StoredGrant, Takeover, Tenant
from storage.tables.audit import Content, Record
from storage.tables.forks import Fork, Proposal
from storage.tables.goals import Goal
from storage.tables.inbox import CatchUpRange, DeferredCommand, InboxEntry, Restore
from storage.tables.people import Name, StoredDiscussion
from storage.tables.provider import ProviderOutage, ProviderWait
from storage.tables.replies import Notice, OutgoingFile, Reply
from storage.tables.requests import JoinedMessage, Request, Runtime, Session, Turn
from storage.tables.runs import Run
from storage.tables.schedules import Schedule
from storage.tables.turn_events import Question, Steer, StoredTrace, Terminal, TurnProgress, Witness
from storage.tables.work import StoredDecision, Work

__all__ = [
    "AccessRequest",
    "CatchUpRange",
    "Content",
    "DeferredCommand",
    "Fork",
    "Goal",
    "InboxEntry",
    "JoinedMessage",
    "Member",
    "Name",
    "Notice",
    "OutgoingFile",
    "Proposal",
    "ProviderOutage",
    "ProviderWait",
    "Question",
    "Record",
    "Reply",
    "Request",
    "Restore",
    "Run",
    "Runtime",
    "Schedule",
    "Session",
    "Steer",
    "StoredDecision",
    "StoredDiscussion",
    "StoredGrant",
    "StoredTrace",
    "Takeover",
    "Tenant",
    "Terminal",
    "Turn",
    "TurnProgress",
    "Witness",
    "Work",
]
