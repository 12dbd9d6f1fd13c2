"""All that the records say about one piece of remaining work, read in one snapshot for the planner."""

from dataclasses import dataclass

from sqlmodel import col, select

from storage import outbox, requests, sessions, work
from storage.database import Tx
from storage.states import EntryKind, Verdict
from storage.tables import Entry, Request, Session, Turn, Work
from storage.values import Ask, Report


@dataclass(frozen=True)
class Case:
    work: Work
    request: Request
    session: Session
    ask: Ask
    report: Report | None
    turns: list[Turn]
    """The reporting turn, then the session's later ones."""
    later_asks: list[Ask]
    recalled: bool
    busy: bool
    reply: Verdict | None


def read(tx: Tx, left: Work) -> Case:
    request = tx.get_one(Request, left.request_id)
    session = tx.get_one(Session, left.session_id)
    reporting = tx.get_one(Turn, left.turn_id)
    turns = select(Turn).where(Turn.session_id == session.id, Turn.number >= reporting.number)
    later = select(Request).where(Request.session_id == session.id, Request.entry_id > request.entry_id)
    reply = outbox.worst_part(tx, reporting.id)
    return Case(
        work=left,
        request=request,
        session=session,
        ask=requests.ask_of(tx, request),
        report=work.report_of(tx, left),
        turns=list(tx.exec(turns.order_by(col(Turn.number)))),
        later_asks=[requests.ask_of(tx, other) for other in tx.exec(later).all() if other.parent_id is None],
        recalled=tx.exists(select(Entry.id).where(Entry.kind == EntryKind.RECALL, Entry.key == request.source_id)),
        busy=sessions.busy(tx, session),
        reply=reply.verdict if reply else None,
    )
