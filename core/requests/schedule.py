"""Decide which sessions may start a turn: within each agent's capacity, and one at a time in a folder, oldest first.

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
from storage.queries.schedule import WaitingSession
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
    room = {agent: table.max_turns - _working(live, agent) for agent, table in settings.agents.items()}
    waiting = _waiting(tx, due, {agent for agent in room if room[agent] > 0})
    asking = _asking(tx, due) if waiting else {}
    waiting = [it._replace(not_before=asking[it.id]) if it.id in asking else it for it in waiting]
    for agent, outage in provider.outages(tx).items() if waiting else ():
        waiting, room[agent] = _with_probes(tx, outage, waiting), 1
    for session in waiting:
        if room[session.agent] <= 0 or session.id in due or session.id in aside:
            continue
        folder = None if session.id in asking else _shared_folder(session.project, settings)
        if not (folder and overlaps(folder, taken)):
            due[session.id] = session.not_before
            if session.not_before <= time.time():
                room[session.agent] -= 1
                taken += [folder] if folder else []
    return due


def has_room(tx: Tx, session_id: int, setup: TurnSetup, capacity: int) -> bool:
    """Check the limits again in the transaction that begins the turn, since `due_keys` may be out of date by then."""
    live = queries.live_turns(tx, tx.host)
    clash = setup.writable and overlaps(Path(setup.folder), (turn.folder for turn in live if turn.writable))
    runtime = runtimes.get(tx, setup.runtime_id)
    if (outage := provider.outage(tx, runtime.agent)) and probes.earliest(tx, outage, session_id) > time.time():
        return False
    return runtime.in_service and _working(live, runtime.agent) < capacity and not clash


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
    wait = Wait(ahead, holder, _working(live, own.agent) >= settings.agents[own.agent].max_turns)
    return wait if wait.ahead or wait.folder_holder or wait.crowded else None


def _working(live: Sequence[queries.LiveTurn], agent: str) -> int:
    """A turn that waits for a person takes up no capacity."""
    return sum(turn.agent == agent and turn.state is not State.WAITING_INPUT for turn in live)


def _waiting(tx: Tx, running: Container[int], agents: set[str]) -> list[WaitingSession]:
    """People's requests go before most continuations. Nothing goes where an interrupt or a fork is unsettled."""
    found = (*queries.with_queued_requests(tx), *queries.with_ready_work(tx)) if agents else ()
    if not (waiting := [it for it in found if it.id not in running and it.agent in agents]):
        return []
    waiting.sort(key=lambda it: not it.keeps_place)
    unproven, stopping, barred = runtimes.unproven_here(tx), queries.places_stopping(tx), sessions.barred(tx)
    return [
        it
        for it in waiting
        if it.agent not in unproven and (it.chat_id, it.topic) not in stopping and it.id not in barred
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


def _with_probes(tx: Tx, outage: ProviderOutage, waiting: list[WaitingSession]) -> list[WaitingSession]:
    """Put off each session of the outage's agent until it may probe.

    Unless the outage is known to be for all, those sessions take turns.
    """
    own = [it for it in waiting if it.agent == outage.agent]
    if not probes.is_for_all(outage):
        own.sort(key=lambda it: probes.refused_at(tx, it.id))
    put_off = (it._replace(not_before=max(it.not_before, probes.earliest(tx, outage, it.id))) for it in own)
    in_place = [next(put_off) if it.agent == outage.agent else it for it in waiting]
    return [it for it in in_place if it.not_before != math.inf]


def _shared_folder(name: str, settings: Settings) -> Path | None:
    project = settings.projects.get(name)
    return project.path if project and project.writable and not project.worktrees else None


def overlaps(folder: Path, others: Iterable[Path | str]) -> bool:
    """The paths must be absolute and resolved. They are compared as text, which is about ten times faster."""
    own = f"{folder}".rstrip("/") + "/"
    return any(own.startswith(it) or it.startswith(own) for it in (f"{other}".rstrip("/") + "/" for other in others))
