"""Which sessions may start a turn: no more than the capacity, and one at a time in a folder, oldest first."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from sqlmodel import col, select

from config.settings import Settings
from storage import gaps, requests, runtimes, sessions
from storage.database import Tx
from storage.states import ErrandKind, State, WorkStatus
from storage.tables import Errand, Gap, Request, Runtime, Session, Turn, Work
from storage.values import Launch


@dataclass(frozen=True)
class Wait:
    """Why a new request does not start at once."""

    ahead: int
    """Requests before it in its own session."""
    folder_holder: str | None
    """Whose request, in another session, has the project's folder or is about to."""
    crowded: bool


def agenda(tx: Tx, settings: Settings) -> dict[int, float]:
    """The sessions with a live turn, and those that may start one, each with the time from which it may."""
    live = _live(tx, tx.host)
    due = {turn.session_id: 0.0 for turn, _ in live}
    taken = [Path(turn.folder) for turn, _ in live if turn.writable]
    room = 0 if runtimes.unproven(tx) else settings.codex.max_turns - _working(live)
    for session, at in _waiting(tx):
        if room <= 0:
            break
        folder = _shared_folder(session, settings)
        if session.id not in due and not (folder and overlaps(folder, taken)):
            due[session.id] = at
            if at <= time.time():
                room, taken = room - 1, [*taken, folder] if folder else taken
    return due


def has_room(tx: Tx, launch: Launch, capacity: int) -> bool:
    """The agenda may have been stale, so this is asked again in the transaction that begins the turn."""
    live = _live(tx, tx.host)
    clash = launch.writable and overlaps(Path(launch.folder), (Path(turn.folder) for turn, _ in live if turn.writable))
    return runtimes.get(tx, launch.runtime_id).in_service and _working(live) < capacity and not clash


def wait_of(tx: Tx, request: Request, settings: Settings) -> Wait | None:
    own = sessions.get(tx, request.session_id)
    live = _live(tx, own.host)
    earlier = requests.QUEUED & (sa.tuple_(*requests.IN_ORDER) < (request.sent_at, request.entry_id))
    ahead = tx.exec(select(sa.func.count()).where(earlier, Request.session_id == request.session_id)).one()
    ahead += any(turn.session_id == request.session_id for turn, _ in live)
    holder = None
    if folder := _shared_folder(own, settings):
        before = select(Request, Session).join(Session).where(earlier, Session.host == own.host)
        queued = tx.exec(before.order_by(*requests.IN_ORDER))
        claims = [(other, Path(turn.folder) if turn.writable else None) for turn, other in live]
        claims += [(other, _shared_folder(session, settings)) for other, session in queued]
        first = next((other for other, claimed in claims if claimed and overlaps(folder, [claimed])), None)
        holder = first.owner if first and first.session_id != request.session_id else None
    wait = Wait(ahead, holder, _working(live) >= settings.codex.max_turns)
    return wait if wait.ahead or wait.folder_holder or wait.crowded else None


def _live(tx: Tx, host: str) -> list[tuple[Turn, Request]]:
    return list(tx.exec(select(Turn, Request).join(Request).join(Runtime).where(requests.LIVE, Runtime.host == host)))


def _working(live: list[tuple[Turn, Request]]) -> int:
    """A turn that waits for a person takes up no capacity."""
    return sum(request.state is not State.WAITING_INPUT for _, request in live)


def _waiting(tx: Tx) -> list[tuple[Session, float]]:
    """People's requests go before continuations. Nothing goes where an interrupt or a fork is unsettled."""
    queued = select(Session, Request.not_before).join(Request).where(requests.QUEUED).order_by(*requests.IN_ORDER)
    ready = select(Session, sa.literal(0.0)).join(Work).where(Work.status == WorkStatus.READY)
    stopping = set(tx.exec(select(Session.chat_id, Session.topic).join(Request).where(requests.STOPPING)))
    choosing = select(Errand.target).where(Errand.kind == ErrandKind.MODEL, col(Errand.done_at).is_(None))
    queued = queued.where(col(Session.id).not_in(choosing))  # a task sent straight after /model is meant for that model
    queued = queued.where(col(Session.chat_id).not_in(select(Gap.chat_id).where(gaps.BEING_READ)))
    here = Session.host == tx.host
    waiting = (*tx.exec(queued.where(here)), *tx.exec(ready.where(here).order_by(col(Work.reported_at))))
    barred = sessions.barred(tx) if waiting else set()
    return [(it, at) for it, at in waiting if (it.chat_id, it.topic) not in stopping and it.id not in barred]


def _shared_folder(session: Session, settings: Settings) -> Path | None:
    project = settings.projects.get(session.project)
    return project.path if project and project.writable and not project.worktrees else None


def overlaps(folder: Path, others: Iterable[Path]) -> bool:
    return any(other.is_relative_to(folder) or folder.is_relative_to(other) for other in others)
