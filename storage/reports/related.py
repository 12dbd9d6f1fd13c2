"""These queries find the other requests that a request waits on, or that its decisions name."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlmodel import col, select

from storage.audit import journal
from storage.db.database import Tx
from storage.queries import goals, provider, remaining_work, requests, terminals
from storage.states import Reason, State, WorkStatus
from storage.tables import Request, Session, Turn, Witness


@dataclass(frozen=True)
class Obstacle:
    why: str
    request_id: str | None = None
    command: str | None = None


@dataclass(frozen=True)
class Referent:
    """This is the request that a call or a turn belongs to."""

    request_id: str
    command: str | None = None


def obstacles(tx: Tx, request: Request, session: Session) -> Iterator[Obstacle]:
    """Yield what keeps a queued request, or work that is to continue by itself, from starting now."""
    work = remaining_work.of_request(tx, request.id)
    if request.state is not State.QUEUED and not (work and work.status is not WorkStatus.HELD):
        return
    live = requests.live_turn(tx, session.id) or goals.turn_being_checked(tx, session.id)
    if live and live.request_id != request.id:
        yield Obstacle("in_progress", live.request_id)
    stopping = select(Request.id).where(Request.session_id == session.id, requests.STOPPING, Request.id != request.id)
    yield from (Obstacle("stopping", key) for key in tx.all(stopping))
    for other in requests.queued(tx, session.id):
        if other is request or (work and work.keeps_place):
            break
        yield Obstacle("queued", other.id)
    if work and work.reason is Reason.EFFECT_RUNNING:
        yield from (Obstacle("background", it.turn.request_id, it.command) for it in terminals.holding(tx, session))
    if not live and not request.is_ask:
        yield from (Obstacle("folder", key) for key in _writing_in_the_same_folder(tx, session))
    if provider.outage(tx, session.agent, session.host):
        yield Obstacle("provider")


def _writing_in_the_same_folder(tx: Tx, session: Session) -> list[str]:
    """The config says which folder a session gets. Without it, only a project's own sessions can be compared."""
    others = select(Turn.request_id).join(Session).where(requests.LIVE, col(Turn.writable), Session.id != session.id)
    shared = (Session.project == session.project, Session.host == session.host, col(Session.worktree).is_(None))
    return [] if session.worktree else tx.all(others.where(*shared))


def referent(tx: Tx, session_id: int, ref: str, at: float) -> Referent | None:
    """Look up a call or a turn of this session, as of a time. Some providers use the id of a call again."""
    turns = select(Turn.request_id).where((col(Turn.native_id) == ref) | (col(Turn.id) == ref))
    if request_id := tx.first(turns):
        return Referent(request_id)
    calls = select(Turn.request_id, Witness.content_id).join(Witness, col(Witness.native_turn_id) == Turn.native_id)
    calls = calls.where(Witness.call_id == ref, col(Witness.before), Witness.at <= at, Turn.session_id == session_id)
    if not (call := tx.first(calls.order_by(col(Witness.at).desc()))):
        return None
    request_id, content_id = call
    return Referent(request_id, journal.content(tx, content_id) if content_id else None)


def repeat_of(tx: Tx, request: Request) -> str | None:
    """Return the first later request of the session that asks the same."""
    content = requests.content_of(tx, request)
    later = [] if content is requests.ERASED else requests.later_in_session(tx, request)
    repeats = (it for it in later if not it.parent_id and requests.content_of(tx, it).asks_the_same_as(content))
    return next((it.id for it in sorted(repeats, key=lambda it: it.entry_id)), None)
