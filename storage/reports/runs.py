"""This module reads what came of runs, for the audit and for `carryon send`."""

from sqlmodel import col, select

from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import remaining_work, runs
from storage.states import NoticeKind, State
from storage.tables import Notice, Record, Reply, Request, Run


def newest(tx: Tx, name: str | None, limit: int) -> list[Run]:
    named = select(Run) if name is None else select(Run).where(Run.name == name)
    return tx.all(named.order_by(col(Run.ordered_at).desc()).limit(limit))


def find(tx: Tx, key: str) -> Run | None:
    """Look up a run by its id, or by one of the messages that announced it."""
    notice = tx.first(select(Notice).join(Reply).where(Reply.message_id == key))
    return runs.of_notice(tx, notice) if notice else tx.get(Run, key)


def messages(tx: Tx, run: Run) -> list[tuple[Notice, Reply]]:
    announcing = col(Notice.card).in_([runs.card(run.id), runs.card(run.id, "topic")])
    return tx.all(select(Notice, Reply).join(Reply).where(announcing).order_by(col(Reply.id)))


def problem(tx: Tx, run: Run) -> str | None:
    """Return Lark's error code, if the run's card could not be posted."""
    failed = tx.first(select(Record).where(Record.request_id == run.id, Record.kind == RecordKind.RUN_FAILED))
    return failed.facts["problem"] if failed else None


def reason(tx: Tx, request: Request) -> str | None:
    """Return the code that says why a request is held, paused or failed."""
    if request.state is State.HELD:
        work, decision = remaining_work.of_request(tx, request.id), remaining_work.last_decision(tx, request.id)
        return (work.reason if work else None) or (decision.reason if decision else None)
    if request.state is State.PAUSED:
        return request.halt
    told = select(Notice.content_id).where(Notice.request_id == request.id, Notice.kind == NoticeKind.FAILURE)
    content_id = tx.first(told.order_by(col(Notice.id).desc())) if request.state is State.FAILED else None
    return (journal.content(tx, content_id) or {}).get("cause") if content_id else None


def answers(tx: Tx, run: Run) -> list[str]:
    """Return the answers that have not been erased, oldest first."""
    told = select(Notice.content_id).join(Request).where(Request.source_id == run.message_id)
    ids = tx.all(told.where(Notice.kind == NoticeKind.ANSWER).order_by(col(Notice.id)))
    return [answer["text"] for content_id in ids if (answer := journal.content(tx, content_id))]
