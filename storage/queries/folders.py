"""These queries say what runs in a project's folder, and whose files it holds."""

from sqlmodel import col, select

from storage.db.database import Tx
from storage.queries import goals, requests, terminals
from storage.states import State
from storage.tables import Request, Session, Terminal, Turn


def activity(tx: Tx, folder: str, request_id: str) -> tuple[bool, bool]:
    """Say whether a turn is live in the folder or this request is about to start, and whether commands may run on."""
    here = select(Turn.id).join(Session).where(Turn.folder == folder, Session.host == tx.host)
    request = tx.get(Request, request_id)
    in_use = tx.exists(here.where(requests.LIVE)) or tx.exists(here.where(col(Turn.id).in_(goals.CHECKED_TURNS)))
    turn = in_use or bool(request and request.state is State.QUEUED)
    stopping = here.join(Request, col(Request.id) == Turn.request_id).where(requests.STOPPING)
    return turn, has_terminal(tx, folder) or tx.exists(stopping)


def has_terminal(tx: Tx, folder: str) -> bool:
    return tx.exists(select(Terminal.id).join(Turn).where(terminals.LIVE, Turn.folder == folder))


def project_of_message(tx: Tx, message_id: str) -> str:
    return tx.first(select(Session.project).join(Request).where(Request.source_id == message_id)) or ""


def worktrees(tx: Tx) -> list[tuple[str, str | None]]:
    """Return the project and the folder of each of this host's worktrees."""
    made = select(Session.project, Session.worktree).where(col(Session.worktree).is_not(None))
    return tx.all(made.where(Session.host == tx.host))
