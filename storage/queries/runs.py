"""These queries find runs, and say how they stand."""

import sqlalchemy as sa
from pydantic import TypeAdapter
from sqlmodel import col, select

from storage.audit import journal
from storage.db.database import Tx
from storage.queries import remaining_work, requests
from storage.states import Release, RunKind, RunStatus, State, WorkStatus
from storage.tables import Notice, Request, Run, Session
from storage.values import RequestContent

STARTING = col(Run.session_id).is_(None) & col(Run.failure).is_(None)
OF_REQUEST = col(Run.message_id) == Request.source_id
"""This joins a request to the run that made it, also through Continue. A typed follow-up has no run."""

_CARD_PREFIX = "run/"
_CONTENT = TypeAdapter(RequestContent)
_STATUSES = {
    State.DONE: RunStatus.DONE,
    State.UNVERIFIED: RunStatus.UNVERIFIED,
    State.FAILED: RunStatus.FAILED,
    State.STOPPED: RunStatus.STOPPED,
    State.PAUSED: RunStatus.HELD,
}


def with_key(tx: Tx, kind: RunKind, name: str, key_sha256: str) -> Run | None:
    return tx.first(select(Run).where(Run.kind == kind, Run.name == name, Run.key_sha256 == key_sha256))


def with_source(tx: Tx, message_id: str) -> Run | None:
    return tx.first(select(Run).where(Run.message_id == message_id))


def has_session(tx: Tx, session_id: int) -> bool:
    return tx.exists(select(Run.id).where(Run.session_id == session_id))


def latest(tx: Tx, kind: RunKind, name: str, limit: int) -> list[Run]:
    """Return the runs of one trigger or schedule, newest first."""
    own = select(Run).where(Run.kind == kind, Run.name == name)
    return tx.all(own.order_by(col(Run.ordered_at).desc()).limit(limit))


def starting(tx: Tx) -> list[Run]:
    return tx.all(select(Run).where(STARTING))


def content_of(tx: Tx, run: Run) -> RequestContent:
    kept = journal.content(tx, run.content_id)
    return requests.ERASED if kept is None else _CONTENT.validate_python(kept)


def card(run_id: str, part: str = "card") -> str:
    """Name a notice of a run. It has no request yet, so this name is its only link to the run."""
    return f"{_CARD_PREFIX}{run_id}/{part}"


def of_notice(tx: Tx, notice: Notice) -> Run | None:
    name = notice.card or ""
    return tx.get(Run, name.split("/")[1]) if name.startswith(_CARD_PREFIX) else None


def direct_chat_of(tx: Tx, person: str) -> str | None:
    theirs = select(Session.chat_id).join(Request).where(Request.owner == person, sa.not_(col(Session.in_group)))
    return tx.first(theirs.where(col(Request.parent_id).is_(None)).order_by(col(Request.entry_id).desc()))


def current_request(tx: Tx, run: Run) -> Request | None:
    """Return the run's request, or the one that has its work now."""
    made = sorted(requests.of_source(tx, run.message_id or ""), key=lambda request: -request.entry_id)
    return next((it for it in made if remaining_work.of_request(tx, it.id)), next(iter(made), None))


def status(tx: Tx, run: Run) -> RunStatus:
    if run.failure:
        return RunStatus.FAILED
    if not (request := current_request(tx, run)):
        return RunStatus.STARTING
    if request.state is not State.HELD:
        return _STATUSES.get(request.state, RunStatus.RUNNING)
    if not (work := remaining_work.of_request(tx, request.id)):
        decision = remaining_work.last_decision(tx, request.id)
        return RunStatus.STOPPED if decision and decision.release is Release.CLOSED else RunStatus.HELD
    return RunStatus.HELD if work.status is WorkStatus.HELD else RunStatus.RUNNING
