"""Everything on record about one request, read in one snapshot for the audit."""

from dataclasses import dataclass
from typing import Any

from sqlmodel import col, select

from storage import journal, questions, requests, steers
from storage.database import Tx
from storage.states import EntryKind
from storage.tables import Decision, Entry, Notice, Question, Record, Reply, Request, Session, Steer, Turn, Witness
from storage.values import Ask, Report, Subject


@dataclass(frozen=True)
class Told:
    """One reply part, as it was sent and as it was read back."""

    notice: Notice
    reply: Reply
    sent: Any
    read_back: Any


@dataclass(frozen=True)
class Story:
    request: Request
    session: Session
    ask: Ask
    children: list[str]
    turns: list[Turn]
    reports: dict[str, Report]
    """By turn."""
    calls: list[tuple[Witness, str]]
    questions: list[tuple[Question, Subject, str | None]]
    """Each with the text of its answer."""
    steers: list[tuple[Steer, str]]
    decisions: list[Decision]
    told: list[Told]


def read(tx: Tx, request_id: str) -> Story | None:
    if not (request := tx.get(Request, request_id)):
        return None
    turns = requests.turns_of(tx, request_id)
    reports = select(Record).where(Record.request_id == request_id, Record.kind == "reported")
    calls = select(Witness).where(col(Witness.native_turn_id).in_([turn.native_id for turn in turns]), Witness.before)
    told = select(Notice, Reply).join(Reply).where(Notice.request_id == request_id).order_by(col(Reply.id))

    def content(content_id: int | None) -> Any:
        return None if content_id is None else journal.content(tx, content_id)

    return Story(
        request=request,
        session=tx.get_one(Session, request.session_id),
        ask=requests.ask_of(tx, request),
        children=list(tx.exec(select(Request.id).where(Request.parent_id == request_id))),
        turns=turns,
        reports={record.facts["turn"]: Report(**content(record.content_id)) for record in tx.exec(reports).all()},
        calls=[(call, content(call.content_id)) for call in tx.exec(calls.order_by(col(Witness.at))).all()],
        questions=[
            (question, questions.subject_of(tx, question), content(question.answer_id))
            for question in questions.of_turns(tx, turns)
        ],
        steers=[(steer, content(steer.content_id)) for steer in steers.of_turns(tx, turns)],
        decisions=list(tx.exec(select(Decision).where(Decision.request_id == request_id).order_by(col(Decision.id)))),
        told=[
            Told(notice, reply, content(reply.content_id), content(reply.readback_id))
            for notice, reply in tx.exec(told).all()
        ],
    )


def was_received(tx: Tx, message_id: str) -> bool:
    return tx.exists(select(Entry.id).where(Entry.kind == EntryKind.MESSAGE, Entry.key == message_id))
