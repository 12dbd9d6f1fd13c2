"""Decide which sessions may start a turn: no more than the capacity, and one at a time in a folder, oldest first.

An /ask only reads, so it neither waits for the folder nor takes it.
"""

import math
import time
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

from config.settings import Settings
from core.provider import probes
from core.turns import next_turn
from storage.db.database import Tx
from storage.notice_types import Wait
from storage.queries import asks, provider, runtimes, sessions
from storage.queries import schedule as queries
from storage.states import State
from storage.tables import ProviderOutage, Request, Work
from storage.values import TurnSetup


def due_keys(tx: Tx, settings: Settings, aside: Container[int] = ()) -> dict[int, float]:
    """Return the sessions that have a live turn or may start one, each with the time from which it may.

    The sessions in `aside` cannot start a turn just now, so no slot or folder is reserved for them.
    """
    live = queries.live_turns(tx, tx.host)
    due = {turn.session_id: 0.0 for turn in live}
    taken: list[Path | str] = [turn.folder for turn in live if turn.writable]
    room = settings.codex.max_turns - _working(live)
    asking = _asking(tx, due) if room > 0 else {}
    waiting = [(key, project, asking.get(key, at)) for key, project, at in _waiting(tx, due)] if room > 0 else []
    if waiting and (outage := provider.outage(tx)):
        waiting, room = _as_probes(tx, outage, waiting), 1
    for session_id, project, at in waiting:
        folder = None if session_id in asking else _shared_folder(project, settings)
        if session_id not in due and session_id not in aside and not (folder and overlaps(folder, taken)):
            due[session_id] = at
            if at <= time.time():
                room, taken = room - 1, [*taken, folder] if folder else taken
        if room <= 0:
            break
    return due


def has_room(tx: Tx, session_id: int, setup: TurnSetup, capacity: int) -> bool:
    """Check the limits again in the transaction that begins the turn, since `due_keys` may be out of date by then."""
    live = queries.live_turns(tx, tx.host)
    clash = setup.writable and overlaps(Path(setup.folder), (turn.folder for turn in live if turn.writable))
    if (outage := provider.outage(tx)) and probes.earliest(tx, outage, session_id) > time.time():
        return False
    return runtimes.get(tx, setup.runtime_id).in_service and _working(live) < capacity and not clash


def wait_of(tx: Tx, request: Request, settings: Settings) -> Wait | None:
    own = sessions.get(tx, request.session_id)
    live = queries.live_turns(tx, own.host)
    running = any(turn.session_id == own.id for turn in live)
    overtakes = request.is_ask and not running and next_turn.first_in_line(tx, own.id) is request
    ahead = 0 if overtakes else queries.count_ahead(tx, request) + running
    first: queries.LiveTurn | queries.QueuedRequest | None = None
    if folder := None if request.is_ask else _shared_folder(own.project, settings):
        first = next((turn for turn in live if turn.writable and overlaps(folder, [turn.folder])), None)
    if folder and not first:
        sharing = [
            name for name in settings.projects if overlaps(folder, filter(None, [_shared_folder(name, settings)]))
        ]
        first = min(filter(None, (queries.first_before(tx, request, own.host, name) for name in sharing)), default=None)
    holder = first.owner if first and first.session_id != own.id else None
    wait = Wait(ahead, holder, _working(live) >= settings.codex.max_turns)
    return wait if wait.ahead or wait.folder_holder or wait.crowded else None


def _working(live: Sequence[queries.LiveTurn]) -> int:
    """A turn that waits for a person takes up no capacity."""
    return sum(turn.state is not State.WAITING_INPUT for turn in live)


def _waiting(tx: Tx, running: Container[int]) -> list[tuple[int, str, float]]:
    """People's requests go before most continuations. Nothing goes where an interrupt or a fork is unsettled."""
    waiting = [it for it in (*queries.with_queued_requests(tx), *queries.with_ready_work(tx)) if it.id not in running]
    waiting.sort(key=lambda it: not it.keeps_place)
    if not waiting or runtimes.unproven(tx):
        return []
    stopping, barred = queries.places_stopping(tx), sessions.barred(tx)
    return [
        (it.id, it.project, it.not_before)
        for it in waiting
        if (it.chat_id, it.topic) not in stopping and it.id not in barred
    ]


def _asking(tx: Tx, running: Container[int]) -> dict[int, float]:
    """Return the sessions whose next turn is for an /ask, each with the time from which it may start."""
    asking = {}
    for session_id in (it for it in asks.waiting_sessions(tx) if it not in running):
        first = next_turn.first_in_line(tx, session_id)
        request = tx.get_one(Request, first.request_id) if isinstance(first, Work) else first
        if request and request.is_ask:
            asking[session_id] = request.not_before
    return asking


def _as_probes(tx: Tx, outage: ProviderOutage, waiting: list[tuple[int, str, float]]) -> list[tuple[int, str, float]]:
    """Put off each session until it may probe. Unless the outage is known to be for all, the sessions take turns."""
    if not probes.is_for_all(outage):
        waiting = sorted(waiting, key=lambda it: probes.refused_at(tx, it[0]))
    put_off = [(key, project, max(at, probes.earliest(tx, outage, key))) for key, project, at in waiting]
    return [it for it in put_off if it[2] != math.inf]


def _shared_folder(name: str, settings: Settings) -> Path | None:
    project = settings.projects.get(name)
    return project.path if project and project.writable and not project.worktrees else None


def overlaps(folder: Path, others: Iterable[Path | str]) -> bool:
    """The paths must be absolute and resolved. They are compared as text, which is about ten times faster."""
    own = f"{folder}".rstrip("/") + "/"
    return any(own.startswith(it) or it.startswith(own) for it in (f"{other}".rstrip("/") + "/" for other in others))
