"""/status and /queue show a chat where its requests stand."""

from config.settings import Settings
from core.access import rule
from core.commands import stop
from core.replies import notify
from core.requests import late_messages
from core.sessions import actions as session_actions
from core.stops.phases import InterruptPhase, phase_of
from core.terminals import listing
from storage import notice_types
from storage.db.database import Tx
from storage.queries import (
    forks,
    people,
    progress,
    remaining_work,
    requests,
    runtimes,
    sessions,
    steers,
    unfinished,
    usage,
)
from storage.states import NoticeKind, State, SteerStatus, WorkStatus
from storage.tables import Request, Session
from storage.values import Origin

_STAGE_IN = {InterruptPhase.STOPPING: "stopping", InterruptPhase.PAUSING: "pausing"}
"""In these phases the request's state does not show the interrupt yet."""


def status(tx: Tx, origin: Origin, settings: Settings) -> None:
    session, granted = sessions.open_at(tx, origin), rule.granted(tx, settings, origin.sender, origin.group)
    lines = [
        _line(tx, request, origin.sender)
        for request in (*sessions.left_stopping(tx, origin), *unfinished.in_session(tx, session))
        if session_actions.may_see(tx, sessions.get(tx, request.session_id), origin, settings)
    ]
    host, agent = session_actions.target_at(tx, origin, granted, settings)
    last = requests.newest(tx, session.id) if session and not lines else None
    summary = notice_types.Status(
        project=session.project if session else session_actions.project_for(tx, origin, granted),
        worktree=session.worktree if session else None,
        requests=lines,
        last=_line(tx, last, origin.sender) if last else None,
        usage=usage.of_owner(tx, origin.sender),
        unproven=runtimes.unproven(tx, agent, host),
        host_away=host if sessions.host_is_away(tx, host) else None,
        owed=len(forks.unreleased_at(tx, origin)),
        away=bool(session and sessions.is_away(tx, session)),
        terminals=len(listing.visible(tx, origin, settings)),
    )
    notify.answer(tx, origin, summary, agent)


def queue(tx: Tx, origin: Origin) -> None:
    """Each request is numbered by its entry, so that a number means the same however the queue has moved."""
    session = sessions.open_at(tx, origin)
    queued = _queued(tx, session)
    lines = [
        notice_types.QueueLine(it.entry_id, requests.content_of(tx, it).excerpt, people.owner_in_group(tx, it))
        for it in queued
    ]
    notify.answer(tx, origin, notice_types.Queue(lines))


def drop_queued(tx: Tx, origin: Origin, number: int | None, admin: bool) -> None:
    """Stop the queued request with this number. Without a number, stop all of the sender's queued requests."""
    session = sessions.open_at(tx, origin)
    queued = _queued(tx, session)
    meant = [each for each in queued if (each.entry_id == number if number else each.owner == origin.sender)]
    meant = [request for request in meant if not late_messages.came_after(request, origin)]
    if not session or not meant:
        queue(tx, origin)
    elif not admin and any(request.owner != origin.sender for request in meant):
        notify.answer(tx, origin, NoticeKind.NEEDS_ADMIN)
    else:
        stop.stop_all(tx, origin, session, meant)


def _queued(tx: Tx, session: Session | None) -> list[Request]:
    """A request that is with the running turn is left out, since it cannot be taken back."""
    return [it for it in requests.queued(tx, session.id) if not _is_with_the_turn(tx, it)] if session else []


def _is_with_the_turn(tx: Tx, request: Request) -> bool:
    steer = steers.passing(tx, request.id) if request.state is State.QUEUED else None
    return steer is not None and steer.status is SteerStatus.SENT


def _line(tx: Tx, request: Request, reader: str) -> notice_types.StatusLine:
    work = remaining_work.of_request(tx, request.id)
    stage: str = request.state
    if (phase := phase_of(request)) in _STAGE_IN:
        stage = _STAGE_IN[phase]
    elif _is_with_the_turn(tx, request):
        stage = State.PASSED_ON
    elif work and work.status is not WorkStatus.HELD:
        stage = "pending"
    turn = requests.live_turn(tx, request.session_id)
    step, recap = progress.of(tx, turn.id) if turn and turn.request_id == request.id else (None, None)
    return notice_types.StatusLine(
        text=requests.content_of(tx, request).excerpt,
        stage=stage,
        reason=work.reason if work else None,
        usage=usage.of_request(tx, request.id) if request.owner == reader else None,
        step=step if stage == State.RUNNING else None,  # A command that waits for its approval does not run yet.
        recap=recap,
        owner_name=people.owner_in_group(tx, request),
    )
