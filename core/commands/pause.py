"""/pause interrupts the sender's running request, and /resume goes on with it."""

from core.commands import choice
from core.forks import actions as fork_actions
from core.replies import notify
from core.stops import actions as stop_actions
from core.stops import phases
from core.stops.phases import Event, InterruptPhase, phase_of
from storage import notice_types
from storage.db.database import Tx
from storage.queries import requests, sessions, takeovers
from storage.states import Halt, NoticeKind
from storage.tables import Request
from storage.values import Origin


def pause(tx: Tx, origin: Origin) -> None:
    session = sessions.open_at(tx, origin)
    live = requests.live_turn(tx, session.id) if session else None
    request = tx.get_one(Request, live.request_id) if live else None
    if not live or not request or request.owner != origin.sender or phase_of(request) in phases.STOP_PHASES:
        notify.answer(tx, origin, NoticeKind.NOTHING_TO_PAUSE)
        return
    if phase_of(request) is InterruptPhase.PAUSE_UNCONFIRMED:
        notify.answer(tx, origin, notice_types.PauseUnconfirmed(requests.content_of(tx, request).excerpt))
    else:
        notify.answer(tx, origin, NoticeKind.PAUSING)
    stop_actions.request_pause(tx, live, Halt.PAUSE, by=origin.message_id)


def resume(tx: Tx, origin: Origin, number: int | None) -> None:
    mine = [
        request
        for request in takeovers.unfinished_here(tx, origin)
        if request.owner == origin.sender and phases.allows(request, Event.RESUME_ASKED)
    ]
    if fork_actions.retry(tx, origin, by=origin.message_id):
        notify.answer(tx, origin, NoticeKind.CLEANING_UP)
        if not mine:
            return
    if request := choice.choose(tx, origin, mine, number, NoticeKind.NOTHING_TO_RESUME, notice_types.WhichToResume):
        stop_actions.resume(tx, request, by=origin.message_id)
