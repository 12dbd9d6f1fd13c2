"""/stop ends the sender's running, queued, paused and pending requests in the session. /stop all ends everyone's.

This module chooses the requests and answers the command. `core.stops` interrupts them and confirms the stop.
"""

from core.replies import notify
from core.requests import late_messages
from core.sessions import availability
from core.stops import actions as stop_actions
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import goals, remaining_work, sessions, takeovers
from storage.states import Halt, NoticeKind, State, WorkStatus
from storage.tables import Request, Session
from storage.values import Origin


def stop(tx: Tx, origin: Origin, everyone: bool) -> None:
    here = takeovers.unfinished_here(tx, origin)
    targets = [request for request in here if everyone or request.owner == origin.sender]
    targets = [request for request in targets if not late_messages.came_after(request, origin)]
    if not targets:
        notify.answer(
            tx, origin, NoticeKind.STILL_STOPPING if sessions.left_stopping(tx, origin) else NoticeKind.NOTHING_TO_STOP
        )
    for session_id in dict.fromkeys(request.session_id for request in targets):
        theirs = [request for request in targets if request.session_id == session_id]
        _stop_in(tx, origin, sessions.get(tx, session_id), theirs, everyone)


def _stop_in(tx: Tx, origin: Origin, session: Session, targets: list[Request], everyone: bool) -> None:
    held = [] if everyone else _held_work_to_leave(tx, session, targets)
    targets = [request for request in targets if request not in held]
    if any(stop_actions.may_be_running(tx, request) for request in targets):
        notify.answer(tx, origin, NoticeKind.STOPPING, session.agent)
        if sessions.host_is_away(tx, session.host):
            notify.answer(tx, origin, notice_types.HostAway(session.host))
    stop_all(tx, origin, session, targets)
    if held:
        notify.answer(tx, origin, NoticeKind.HELD_WORK_LEFT)


def _held_work_to_leave(tx: Tx, session: Session, targets: list[Request]) -> list[Request]:
    """While something runs or is about to, /stop is meant for that. Work that waits for a person starts nothing."""
    work = remaining_work.of_session(tx, session.id)
    held = {it.request_id for it in work if it.status is WorkStatus.HELD}
    under_way = {it.request_id for it in work if it.keeps_place or goals.open_of(tx, it.request_id)} - held
    active = any(it.state is State.QUEUED or it.id in under_way for it in targets)
    return [it for it in targets if it.id in held] if active or availability.request_in_progress(tx, session.id) else []


def dismiss(tx: Tx, request_id: str, by: str) -> bool:
    """Drop a request's held work for an admin, as its Dismiss button would. Return False if it has none."""
    work = remaining_work.of_request(tx, request_id)
    if not work or work.reason is None or (request := tx.get_one(Request, request_id)).halt is Halt.STOP:
        return False
    journal.record(tx, RecordKind.DISMISSED, request_id, by=by, reason=work.reason)
    stop_actions.request_stop(tx, request, by=request.source_id)
    return True


def stop_all(tx: Tx, origin: Origin, session: Session, targets: list[Request]) -> None:
    for request in targets:
        stop_actions.request_stop(tx, request, by=origin.message_id)
    stop_actions.tell_if_complete(tx, session.id, origin.message_id)
