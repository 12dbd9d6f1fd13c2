"""These queries read forks, and the plans and reviews that they convert."""

import time
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.audit import journal
from storage.db.database import Tx
from storage.db.tx import HERE
from storage.queries import sessions
from storage.states import Purpose
from storage.tables import Fork, Proposal, Request, Runtime, Session
from storage.values import Origin

OPEN = col(Fork.released_at).is_(None)
UNDECIDED = OPEN & col(Fork.outcome).is_(None)

_OF_REQUEST = select(Fork).where(Fork.request_id == bindparam("request"))
_UNDECIDED_OF = _OF_REQUEST.where(UNDECIDED)
_THERE = select(Session.id).where(sessions.AT_PLACE)
_FAILED_RELEASES = select(Fork).where(
    OPEN, Fork.failures > 0, col(Fork.session_id).in_(_THERE) | col(Fork.branch_id).in_(_THERE)
)
_WATCHED = (
    select(Proposal)
    .join(Request)
    .join(Session)
    .where(col(Proposal.fingerprint).is_not(None), Session.host == HERE, col(Session.closed_at).is_(None))
)


@dataclass(frozen=True)
class ForkJob:
    fork: Fork
    request: Request
    session: Session
    runtime: Runtime | None


def due_keys(tx: Tx) -> dict[str, float]:
    here = select(Fork.id, Fork.due_at).join(Session, col(Session.id) == Fork.session_id)
    return dict(tx.all(here.where(OPEN, Session.host == tx.host)))


def due(tx: Tx, fork_id: str) -> ForkJob | None:
    fork = tx.get_one(Fork, fork_id)
    if fork.released_at is not None or fork.due_at > time.time():
        return None
    runtime = tx.get_one(Runtime, fork.runtime_id) if fork.runtime_id else None
    return ForkJob(fork, tx.get_one(Request, fork.request_id), sessions.get(tx, fork.session_id), runtime)


def of_request(tx: Tx, request_id: str) -> Fork | None:
    return tx.first(_OF_REQUEST, request=request_id)


def branch_of(tx: Tx, request_id: str) -> Session:
    """Return the session that this /fork request has made."""
    (fork,) = tx.all(_OF_REQUEST, request=request_id)
    return tx.get_one(Session, fork.branch_id)


def undecided(tx: Tx, request_id: str) -> bool:
    return tx.exists(_UNDECIDED_OF, request=request_id)


def all_undecided(tx: Tx) -> list[Fork]:
    return tx.all(select(Fork).where(UNDECIDED))


def any_unreleased(tx: Tx, session_id: int) -> bool:
    return tx.exists(select(Fork.id).where(OPEN, Fork.session_id == session_id))


def awaiting_release(tx: Tx, runtime_id: int) -> list[Fork]:
    """Return the runtime's forks that have their outcome and are not released yet."""
    return tx.all(select(Fork).where(OPEN, ~UNDECIDED, Fork.runtime_id == runtime_id))


def any_in_use(tx: Tx, runtime_id: int) -> bool:
    return tx.exists(select(Fork.id).where(UNDECIDED, Fork.runtime_id == runtime_id))


def may_be_converting(tx: Tx, request_id: str) -> bool:
    adopted = select(Fork.id).where(Fork.request_id == request_id, OPEN, col(Fork.thread_id).is_not(None))
    return tx.exists(adopted.where(Fork.purpose != Purpose.FORK))


def unreleased_at(tx: Tx, place: Origin | Session) -> list[Fork]:
    """Return the forks of this chat or topic whose clean-up has failed, including those of its closed sessions."""
    return tx.all(_FAILED_RELEASES, chat=place.chat_id, topic=place.topic)


def proposal_of(tx: Tx, request_id: str) -> Any:
    proposal = tx.get(Proposal, request_id)
    return journal.content(tx, proposal.content_id) if proposal else None


def watched_reviews(tx: Tx) -> list[Proposal]:
    """Return the reviews in this host's open sessions that a change of the workspace would make out of date."""
    return tx.all(_WATCHED)
