"""This module limits how many events from people without a grant are stored in an hour.

Each instance keeps its own counts, in memory.
"""

import time
from collections import Counter, OrderedDict

import structlog

log = structlog.get_logger()

WINDOW_SECONDS = 3600
IN_ONE_CHAT, FROM_ONE, FROM_ALL = 10, 60, 600
REMEMBERED_IDS = 10_000


class Allowances:
    """Each method counts one event against an allowance, and returns False if the allowance is used up."""

    def __init__(self) -> None:
        self._used: Counter[tuple[str, ...]] = Counter()
        self._until, self._warned = 0.0, False

    def event(self, user: str, chat_id: str) -> bool:
        return self._take({("event", user, chat_id): IN_ONE_CHAT, ("event", user): FROM_ONE, ("event",): FROM_ALL})

    def stop(self, user: str) -> bool:
        return self._take({("stop", user): FROM_ONE})

    def recall(self, chat_id: str) -> bool:
        """Count the recall of a message that was never stored."""
        return self._take({("recall", chat_id): FROM_ONE, ("recall",): FROM_ALL})

    def _take(self, limits: dict[tuple[str, ...], int]) -> bool:
        if (now := time.monotonic()) >= self._until:
            self._used, self._until, self._warned = Counter(), now + WINDOW_SECONDS, False
        if not (spent := next((key for key, limit in limits.items() if self._used[key] >= limit), None)):
            self._used.update(limits.keys())
        elif not self._warned:
            self._warned = True
            log.warning("events_not_stored", allowance=spent, cause="too many came from people without a grant")
        return not spent


class Recent:
    """This set of ids drops its oldest member when it is full."""

    def __init__(self) -> None:
        self._ids: OrderedDict[str, None] = OrderedDict()

    def add(self, key: str) -> None:
        self._ids[key] = None
        if len(self._ids) > REMEMBERED_IDS:
            self._ids.popitem(last=False)

    def __contains__(self, key: str) -> bool:
        return key in self._ids
