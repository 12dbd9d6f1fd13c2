"""These rules choose the chats to check for missed messages while Carryon seems to be listening.

Each check costs an API call from a monthly quota, so only what people do can cause one.
"""

import time
from dataclasses import dataclass

from core.inbox import catch_up
from storage.db.database import Tx
from storage.queries import catch_up_ranges
from storage.queries.catch_up_ranges import Place
from storage.tables import CatchUpRange

ACTIVE_SECONDS = 600
"""A place is active while a turn runs there, and for this long after the bot had something to say there."""
EVERY_SECONDS = 300
SOONEST_SECONDS = 60
"""An event shows that the socket works again, so it brings the next check forward to this long after the last."""
QUIET_PLACES = 3
"""An event also has this many places checked that are not active, at most once in `EVERY_SECONDS`."""


@dataclass(frozen=True)
class Due:
    active: dict[Place, bool]
    quiet: dict[Place, bool]


def due(tx: Tx, quiet_checked_at: float) -> Due:
    now = time.time()
    if not (active := catch_up_ranges.active_since(tx, now - ACTIVE_SECONDS)):
        return Due({}, {})
    known, heard = catch_up.known_places(tx), catch_up_ranges.last_heard(tx, {chat_id for chat_id, _ in active})
    checked = dict.fromkeys(known, 0.0) | {(it.chat_id, it.topic): _checked(it) for it in catch_up_ranges.every(tx)}

    def overtaken(place: Place, by: float) -> bool:
        return checked[place] < by and now - checked[place] >= SOONEST_SECONDS

    own = [
        place
        for place in active & known.keys()
        if now - checked[place] >= EVERY_SECONDS or overtaken(place, heard.get(place[0], 0))
    ]
    latest = max(heard.values(), default=0)
    wanted = latest > quiet_checked_at and now - quiet_checked_at >= EVERY_SECONDS
    others = sorted((it for it in known.keys() - active if wanted and overtaken(it, latest)), key=checked.__getitem__)
    return Due({it: known[it] for it in own}, {it: known[it] for it in others[:QUIET_PLACES]})


def _checked(row: CatchUpRange) -> float:
    return row.until if row.due_at is None else time.time()


def begin(tx: Tx, chosen: Due, listening_since: float) -> None:
    for place, in_group in (chosen.active | chosen.quiet).items():
        catch_up.open_one(tx, *place, in_group, listening_since - catch_up.OVERLAP_SECONDS, routine=True)
