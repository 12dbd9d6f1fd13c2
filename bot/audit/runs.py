"""A run as JSON. These keys are public: they may be added to, but not renamed or removed."""

from bot.audit import document
from bot.audit.document import Json
from bot.words import Words
from core.answers import marks
from storage.db.database import Tx
from storage.queries import runs
from storage.reports import runs as reports
from storage.states import RunFailure, RunStatus
from storage.tables import Run


def status(tx: Tx, run_id: str) -> RunStatus:
    return runs.status(tx, tx.get_one(Run, run_id))


def listing(tx: Tx, name: str | None, limit: int) -> list[Json]:
    return [summary(tx, run) for run in reports.newest(tx, name, limit)]


def summary(tx: Tx, run: Run) -> Json:
    request, now = runs.current_request(tx, run), runs.status(tx, run)
    return document.run(run) | {
        "status": now,
        "reason": run.failure or (reports.reason(tx, request) if request and not now.under_way else None),
        "problem": reports.problem(tx, run),
        "request_id": request and request.id,
        "project": run.project,
        "chat_id": run.chat_id,
        "owner": run.owner,
    }


def result(tx: Tx, run_id: str) -> Json:
    """Add the agent's answers, one for each turn. `answer` is the last."""
    run = tx.get_one(Run, run_id)
    answers = [marks.removed(text) for text in reports.answers(tx, run)]
    return summary(tx, run) | {"answer": answers[-1] if answers else None, "answers": answers}


def advice(run: Json) -> str:
    """Explain a failed run, from its summary."""
    if run["request_id"]:
        return f"The chat has the details, and so has `carryon audit show {run['id']}`."
    about = {"project": run["project"], "chat": run["chat_id"], "problem": run["problem"]}
    return Words.of("en")(f"run.failure.{RunFailure(run['reason'])}", **about)
