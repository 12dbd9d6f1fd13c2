"""This module lists the open holds of all sessions."""

from dataclasses import dataclass
from typing import Any

from sqlmodel import col, select

from storage.db.database import Tx
from storage.queries import remaining_work, requests
from storage.states import Halt
from storage.tables import Request, Session, Work
from storage.values import RequestContent


@dataclass(frozen=True)
class Hold:
    work: Work
    request: Request
    session: Session
    content: RequestContent
    evidence: dict[str, Any]
    """This is the evidence of the latest decision."""


def open_holds(tx: Tx) -> list[Hold]:
    """Return the open holds, oldest first. Stopped or dismissed work is left out, since it only waits to be closed."""
    held = select(Work, Request, Session).join_from(Work, Request).join_from(Work, Session)
    return [
        Hold(work, request, session, requests.content_of(tx, request), _evidence(tx, request.id))
        for work, request, session in tx.all(held.where(remaining_work.OPEN).order_by(col(Work.reason_since)))
        if work.reason and request.halt is not Halt.STOP
    ]


def _evidence(tx: Tx, request_id: str) -> dict[str, Any]:
    return decision.evidence if (decision := remaining_work.last_decision(tx, request_id)) else {}
