"""The daily token limits. They refuse a request before it starts, and never cut off one that has begun.

A run of a trigger in the config counts against that trigger alone, so a busy night does not lock its owner out. All
else counts against its owner, or people could get round their limit with a schedule of their own.
"""

import time
from dataclasses import dataclass
from datetime import datetime

from config.settings import Settings
from storage.db.database import Tx
from storage.queries import daily_usage, runs
from storage.states import Failure
from storage.tables import Request


@dataclass(frozen=True)
class Reached:
    cause: Failure
    used: int
    limit: int


def reached(tx: Tx, settings: Settings, request: Request) -> Reached | None:
    """A day begins at midnight, in the time zone of the host that would run the request."""
    midnight = datetime.fromtimestamp(time.time()).replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    triggers = {trigger.name: trigger.daily_tokens for trigger in settings.triggers}
    if not settings.chat.daily_tokens and not any(triggers.values()):
        return None
    if (run := runs.with_source(tx, request.source_id)) and run.name in triggers:
        cause, limit, spent = Failure.TRIGGER_TOKENS, triggers[run.name], daily_usage.of_trigger(tx, run.name, midnight)
    else:
        cause, limit = Failure.PERSON_TOKENS, settings.chat.daily_tokens
        spent = daily_usage.of_person(tx, request.owner, triggers, midnight)
    return Reached(cause, spent.tokens, limit) if limit and spent.tokens >= limit else None
