"""The background commands that a person is shown, and may name by their numbers."""

import time

from config.settings import Settings
from core.sessions import actions as session_actions
from storage.db.database import Tx
from storage.notice_types import TerminalLine
from storage.queries import sessions, terminals
from storage.values import Origin


def visible(tx: Tx, origin: Origin, settings: Settings) -> list[terminals.Live]:
    """Return the terminals here that the sender started, or whose project the sender may see."""
    return [
        live
        for live in terminals.at(tx, origin)
        if live.owner == origin.sender
        or session_actions.may_see(tx, sessions.get(tx, live.turn.session_id), origin, settings)
    ]


def lines(here: list[terminals.Live]) -> list[TerminalLine]:
    now = time.time()
    return [
        TerminalLine(it.terminal.id, it.command, now - it.terminal.started_at, bool(it.terminal.kept_by)) for it in here
    ]
