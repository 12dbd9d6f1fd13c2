"""Find the request that a command means, when there may be several."""

from collections.abc import Callable

from core.replies import notify
from storage.db.database import Tx
from storage.notice_types import Parameters
from storage.queries import requests
from storage.states import NoticeKind
from storage.tables import Request
from storage.values import Origin


def choose(
    tx: Tx,
    origin: Origin,
    among: list[Request],
    number: int | None,
    nothing: NoticeKind,
    which: Callable[[list[str]], Parameters],
) -> Request | None:
    """Return the request that the command means. If that is not clear, reply to the sender and return None."""
    if not among:
        notify.answer(tx, origin, nothing)
    elif (number is None and len(among) > 1) or (number is not None and not 1 <= number <= len(among)):
        notify.answer(tx, origin, which([requests.content_of(tx, request).excerpt for request in among]))
    else:
        return among[(number or 1) - 1]
    return None
