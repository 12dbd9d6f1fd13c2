"""The commands that end, interrupt or take up requests. Each function is the effect of one inbox entry."""

from sqlmodel import col, select

from config.settings import Settings
from storage import forks, notices, requests, runtimes, sessions, stops, work
from storage.audit import journal
from storage.db.database import Tx
from storage.states import Halt, NoticeKind, State
from storage.tables import Fork, Request, Session, Work
from storage.values import Origin


def turn_away(tx: Tx, origin: Origin, project: str, stopping: bool) -> None:
    """Refuse a person who has no grant. One whose grant was taken back can still stop what they started."""
    if stopping and any(request.owner == origin.sender for request in unfinished(tx, sessions.open_at(tx, origin))):
        stop(tx, origin, everyone=False)
    else:
        notices.refuse(tx, origin, project)


def keep_out(tx: Tx, origin: Origin, settings: Settings) -> bool:
    """Refuse a command about the session here if the sender has a grant only for other projects."""
    session = sessions.open_at(tx, origin)
    if not session or sessions.may_see(session, origin, settings):
        return False
    yours = next(iter(settings.granted(origin.sender, origin.group)))
    notices.answer(tx, origin, NoticeKind.OTHER_PROJECT, project=session.project, yours=yours)
    return True


def stop(tx: Tx, origin: Origin, everyone: bool) -> None:
    session = sessions.open_at(tx, origin)
    targets = [request for request in unfinished(tx, session) if everyone or request.owner == origin.sender]
    targets = [request for request in targets if not requests.came_after(request, origin)]
    if not session or not targets:
        notices.answer(
            tx, origin, NoticeKind.STILL_STOPPING if sessions.left_stopping(tx, origin) else NoticeKind.NOTHING_TO_STOP
        )
        return
    if any(stops.may_be_running(tx, request) for request in targets):
        notices.answer(tx, origin, NoticeKind.STOPPING)
        if sessions.host_is_away(tx, session.host):
            notices.answer(tx, origin, NoticeKind.HOST_AWAY, host=session.host)
    stop_all(tx, origin, session, targets)


def dismiss(tx: Tx, request_id: str, by: str) -> bool:
    """Drop a request's held work on an admin's word, as its Dismiss button would. False if it has none."""
    left = work.of_request(tx, request_id)
    if not left or left.reason is None or (request := tx.lock(Request, request_id)).halt is Halt.STOP:
        return False
    journal.record(tx, "dismissed", request_id, by=by, reason=left.reason)
    stops.ask(tx, request, by=request.source_id)
    return True


def pause(tx: Tx, origin: Origin) -> None:
    session = sessions.open_at(tx, origin)
    live = requests.live_turn(tx, session.id) if session else None
    request = tx.lock(Request, live.request_id) if live else None
    if not live or not request or request.owner != origin.sender or request.halt is Halt.STOP:
        notices.answer(tx, origin, NoticeKind.NOTHING_TO_PAUSE)
        return
    if request.state is State.INTERRUPTION_UNCONFIRMED:
        notices.answer(tx, origin, NoticeKind.PAUSE_UNCONFIRMED, request_text=requests.ask_of(tx, request).excerpt)
    else:
        notices.answer(tx, origin, NoticeKind.PAUSING)
    stops.pause(tx, live, Halt.PAUSE, by=origin.message_id)


def resume(tx: Tx, origin: Origin, number: int | None) -> None:
    mine = [
        request
        for request in unfinished(tx, sessions.open_at(tx, origin))
        if request.owner == origin.sender
        and request.halt not in (None, Halt.STOP)
        and (request.state is State.PAUSED or request.stopping_since is not None)
    ]
    if forks.retry(tx, origin, by=origin.message_id):
        notices.answer(tx, origin, NoticeKind.CLEANING_UP)
        if not mine:
            return
    if request := _choose(tx, origin, mine, number, NoticeKind.NOTHING_TO_RESUME, NoticeKind.WHICH_TO_RESUME):
        stops.resume(tx, request, by=origin.message_id)


def carry_on(tx: Tx, origin: Origin, number: int | None) -> None:
    """Make the sender's held or pending work a new request of theirs. `number` chooses among several."""
    session = sessions.open_at(tx, origin)
    if session and sessions.stopping(tx, session):
        notices.answer(tx, origin, NoticeKind.STILL_STOPPING)
        return
    if session and (code := runtimes.unproven(tx, session.host)):
        notices.answer(tx, origin, NoticeKind.RUNTIME_UNPROVEN, code=code)
        return
    held = {left.request_id: left for left in work.of_session(tx, session.id)} if session else {}
    mine = [request for key in held if (request := tx.lock(Request, key)).owner == origin.sender]
    parent = _choose(tx, origin, mine, number, NoticeKind.NOTHING_TO_CONTINUE, NoticeKind.WHICH_TO_CONTINUE)
    if parent:
        hand_over(tx, origin, parent, held[parent.id])


def hand_over(tx: Tx, origin: Origin, parent: Request, seen: Work) -> None:
    if left := work.claim(tx, seen):
        work.close(tx, parent, left, "handed_over")
        requests.move(tx, parent, State.HELD)
        requests.create(tx, origin, parent.session_id, requests.ask_of(tx, parent), parent)


def _choose(
    tx: Tx, origin: Origin, among: list[Request], number: int | None, nothing: NoticeKind, which: NoticeKind
) -> Request | None:
    """The one that a command means. If that is not clear, the sender is told so."""
    if not among:
        notices.answer(tx, origin, nothing)
    elif (number is None and len(among) > 1) or (number is not None and not 1 <= number <= len(among)):
        notices.answer(tx, origin, which, requests=[requests.ask_of(tx, request).excerpt for request in among])
    else:
        return among[(number or 1) - 1]
    return None


def unfinished(tx: Tx, session: Session | None) -> list[Request]:
    """The session's running, stopping, paused, queued and pending requests, oldest first."""
    if not session:
        return []
    live = requests.live_turn(tx, session.id)
    ids = [left.request_id for left in work.of_session(tx, session.id)] + ([live.request_id] if live else [])
    ids += tx.all(select(Fork.request_id).where(Fork.session_id == session.id, forks.UNDECIDED))
    open_ = col(Request.id).in_(ids) | col(Request.state).in_([State.QUEUED, State.PAUSED]) | requests.STOPPING
    return tx.all(select(Request).where(Request.session_id == session.id, open_).order_by(*requests.IN_ORDER))


def stop_all(tx: Tx, origin: Origin, session: Session, targets: list[Request]) -> None:
    for request in targets:
        stops.ask(tx, request, by=origin.message_id)
    stops.tell_if_complete(tx, session.id, origin.message_id)
