"""Which sessions may start a turn: no more than the capacity, and one at a time in a folder, oldest first."""

import time
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import bindparam
from sqlmodel import col, select

from config.settings import Settings
from storage.db.database import Tx
from storage.db.tx import HERE
from storage.queries import catch_up_ranges, requests, runtimes, sessions
from storage.states import DeferredKind, State, WorkStatus
from storage.tables import CatchUpRange, DeferredCommand, Request, Runtime, Session, Turn, Work
from storage.values import TurnSetup

_LIVE = (
    sa.select(col(Turn.session_id), col(Turn.folder), col(Turn.writable), col(Request.state), col(Request.owner))
    .join_from(Turn, Request)
    .join_from(Turn, Runtime)
    .where(requests.LIVE, col(Runtime.host) == bindparam("host"))
)
_EARLIER = requests.QUEUED & (sa.tuple_(*requests.IN_ORDER) < sa.tuple_(bindparam("sent_at"), bindparam("entry")))
_AHEAD = select(sa.func.count()).where(_EARLIER, Request.session_id == bindparam("session"))
_FIRST_IN_LINE = (
    sa.select(*requests.IN_ORDER, col(Request.session_id), col(Request.owner))
    .where(
        _EARLIER,
        select(Session.id)
        .where(
            Session.id == Request.session_id, Session.host == bindparam("host"), Session.project == bindparam("project")
        )
        .exists(),
    )
    .order_by(*requests.IN_ORDER)
    .limit(1)
)
_SESSIONS = sa.select(col(Session.id), col(Session.project), col(Session.chat_id), col(Session.topic))
_HEAD_OF_QUEUE = (
    select(Request.id)
    .where(requests.QUEUED, Request.session_id == Session.id)
    .order_by(*requests.IN_ORDER)
    .limit(1)
    .correlate(Session)
    .scalar_subquery()
)
# It gives one row for each session, however long its queue is.
_QUEUED = (
    _SESSIONS.add_columns(col(Request.not_before).label("at"))
    .join_from(Session, Request, col(Request.id) == _HEAD_OF_QUEUE)
    .where(
        col(Session.id).in_(select(Request.session_id).where(requests.QUEUED).correlate(None)),
        col(Session.host) == HERE,
        # A task sent straight after /model is meant for that model.
        col(Session.id).not_in(
            select(DeferredCommand.target).where(
                DeferredCommand.kind == DeferredKind.MODEL, col(DeferredCommand.done_at).is_(None)
            )
        ),
        col(Session.chat_id).not_in(select(CatchUpRange.chat_id).where(catch_up_ranges.BEING_READ)),
    )
    .order_by(*requests.IN_ORDER)
)
_READY = (
    _SESSIONS.add_columns(sa.literal(0.0).label("at"))
    .join_from(Session, Work)
    .where(col(Work.status) == WorkStatus.READY, col(Session.host) == HERE)
    .order_by(col(Work.reported_at))
)
_STOPPING = select(Session.chat_id, Session.topic).join(Request).where(requests.STOPPING, Session.host == HERE)


@dataclass(frozen=True)
class Wait:
    """Why a new request does not start at once."""

    ahead: int
    """Requests before it in its own session."""
    folder_holder: str | None
    """Whose request, in another session, has the project's folder or is about to."""
    crowded: bool


def due_keys(tx: Tx, settings: Settings, aside: Container[int] = ()) -> dict[int, float]:
    """The sessions with a live turn, and those that may start one, each with the time from which it may.

    Those that are set `aside` cannot start one just now, so no slot or folder is kept for them.
    """
    live = tx.all(_LIVE, host=tx.host)
    due = {turn.session_id: 0.0 for turn in live}
    taken = [turn.folder for turn in live if turn.writable]
    room = settings.codex.max_turns - _working(live)
    for session_id, project, at in _waiting(tx, due) if room > 0 else ():
        folder = _shared_folder(project, settings)
        if session_id not in due and session_id not in aside and not (folder and overlaps(folder, taken)):
            due[session_id] = at
            if at <= time.time():
                room, taken = room - 1, [*taken, folder] if folder else taken
        if room <= 0:
            break
    return due


def has_room(tx: Tx, launch: TurnSetup, capacity: int) -> bool:
    """The agenda may have been stale, so this is asked again in the transaction that begins the turn."""
    live = tx.all(_LIVE, host=tx.host)
    clash = launch.writable and overlaps(Path(launch.folder), (turn.folder for turn in live if turn.writable))
    return runtimes.get(tx, launch.runtime_id).in_service and _working(live) < capacity and not clash


def wait_of(tx: Tx, request: Request, settings: Settings) -> Wait | None:
    own = sessions.get(tx, request.session_id)
    live = tx.all(_LIVE, host=own.host)
    place = {"host": own.host, "session": own.id, "sent_at": request.sent_at, "entry": request.entry_id}
    ahead = tx.all(_AHEAD, **place)[0] + any(turn.session_id == own.id for turn in live)
    first = None
    if folder := _shared_folder(own.project, settings):
        first = next((turn for turn in live if turn.writable and overlaps(folder, [turn.folder])), None)
    if folder and not first:
        sharing = [
            name for name in settings.projects if overlaps(folder, filter(None, [_shared_folder(name, settings)]))
        ]
        first = min((it for name in sharing for it in tx.all(_FIRST_IN_LINE, project=name, **place)), default=None)
    holder = first.owner if first and first.session_id != own.id else None
    wait = Wait(ahead, holder, _working(live) >= settings.codex.max_turns)
    return wait if wait.ahead or wait.folder_holder or wait.crowded else None


def _working(live: Sequence[sa.Row[Any]]) -> int:
    """A turn that waits for a person takes up no capacity."""
    return sum(turn.state is not State.WAITING_INPUT for turn in live)


def _waiting(tx: Tx, running: Container[int]) -> list[tuple[int, str, float]]:
    """People's requests go before continuations. Nothing goes where an interrupt or a fork is unsettled."""
    waiting = [it for it in (*tx.all(_QUEUED), *tx.all(_READY)) if it.id not in running]
    if not waiting or runtimes.unproven(tx):
        return []
    stopping, barred = set(tx.all(_STOPPING)), sessions.barred(tx)
    return [
        (it.id, it.project, it.at) for it in waiting if (it.chat_id, it.topic) not in stopping and it.id not in barred
    ]


def _shared_folder(name: str, settings: Settings) -> Path | None:
    project = settings.projects.get(name)
    return project.path if project and project.writable and not project.worktrees else None


def overlaps(folder: Path, others: Iterable[Path | str]) -> bool:
    """For absolute, resolved paths. They are compared as text, which is some ten times quicker."""
    own = f"{folder}".rstrip("/") + "/"
    return any(own.startswith(it) or it.startswith(own) for it in (f"{other}".rstrip("/") + "/" for other in others))
