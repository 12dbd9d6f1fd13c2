"""When a session may send a turn during an outage. One turn at a time probes the provider for its agent."""

import math

from storage.db.database import Tx
from storage.states import Failure
from storage.tables import ProviderOutage, ProviderWait, Turn

UNTRIED_WAIT_SECONDS = 20


def is_for_all(outage: ProviderOutage) -> bool:
    """A usage limit is the same for every request. Any other error may come from one request alone."""
    return outage.cause is Failure.USAGE_LIMIT


def earliest(tx: Tx, outage: ProviderOutage, session_id: int) -> float:
    """Return infinity while a probe is under way. A session that was not refused itself skips a long wait."""
    if outage.probe and tx.get_one(Turn, outage.probe).ended_at is None:
        return math.inf
    if is_for_all(outage) or refused_at(tx, session_id):
        return outage.retry_at
    return min(outage.retry_at, outage.failed_at + UNTRIED_WAIT_SECONDS)


def refused_at(tx: Tx, session_id: int) -> float:
    return wait.refused_at if (wait := tx.get(ProviderWait, session_id)) else 0
