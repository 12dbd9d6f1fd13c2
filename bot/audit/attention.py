"""This module describes what needs a person now: who is waited for, why, and what releases it."""

from dataclasses import dataclass, field, replace

from bot.audit import document, meanings
from bot.audit.document import Json
from bot.audit.meanings import Term
from core.agents import registry
from storage.audit import journal
from storage.db.database import Tx
from storage.queries import people, questions, remaining_work
from storage.reports import attention, listing, related
from storage.reports.attention import Need, Waiting
from storage.tables import AccessRequest, Question, Runtime, Session, StoredDecision, Work


@dataclass(frozen=True)
class Item:
    need: Need
    since: str | None
    request: Json | None
    terms: list[Term] = field(default_factory=list)
    """If there are none, the kind of need says why."""
    subject: str = ""
    """This is the command, the question or the work that it is about."""
    stranger: Json | None = None


@dataclass(frozen=True)
class Needed:
    items: list[Item]
    total: int


def page(tx: Tx, limit: int, start: int = 0) -> Needed:
    everything = attention.everything(tx)
    return Needed([_describe(tx, it) for it in everything[start : start + limit]], len(everything))


def of_request(tx: Tx, request_id: str) -> list[Item]:
    return [_describe(tx, it) for it in attention.of_request(tx, request_id)]


def _describe(tx: Tx, waiting: Waiting) -> Item:
    request = waiting.request
    summary = document.summary(*listing.summaries(tx, [request.id])) if request else None
    item = Item(waiting.need, document.time(waiting.since), summary)
    match waiting.row:
        case Question() as question:
            asked = questions.subject_of(tx, question)
            return replace(item, subject=asked.text or asked.reason or "")
        case Work() as work if request:
            session = tx.get_one(Session, work.session_id)
            running = [it.command for it in related.obstacles(tx, request, session) if it.command]
            decision = remaining_work.last_decision(tx, work.request_id)
            subject = "\n".join(running) or _left(tx, work, decision)
            return replace(item, terms=_why_held(work, decision), subject=subject)
        case AccessRequest(person=person, chat_id=chat_id):
            return replace(item, stranger={"id": person, "name": people.name_of(tx, person), "chat_id": chat_id})
        case Runtime(agent=agent, host=host):
            return replace(item, since=None, subject=registry.label(agent) + (f" on {host}" if host else ""))
    return replace(item, terms=meanings.terms("halt", request.halt)) if request and item.need is Need.RESUME else item


def _why_held(work: Work, decision: StoredDecision | None) -> list[Term]:
    gaps = decision.evidence.get("gaps", []) if decision and decision.reason is work.reason else []
    return [*meanings.terms("reason", work.reason), *meanings.terms("gap", *gaps)]


def _left(tx: Tx, work: Work, decision: StoredDecision | None) -> str:
    """Return the command that the hold is about, or else what the agent needs, or else what remains."""
    if decision and decision.evidence.get("readback"):
        for ref in (it["ref"] for it in decision.evidence["readback"]["findings"] if it["reason"] == work.reason):
            call = related.referent(tx, work.session_id, ref, decision.at)
            if call and call.command:
                return call.command
    report = journal.content(tx, work.report_id) if work.report_id else None
    return str(report.get("blocked_on") or report["remaining"]) if report else ""
