"""Commit a run, together with the notice that becomes its source. Triggers, schedules and scripts all come in here."""

import hashlib
import secrets
from dataclasses import dataclass

from config.settings import Settings, Trigger
from core.access import rule
from core.runs import announcement
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import runs, sessions
from storage.states import RunFailure, RunKind
from storage.tables import Run
from storage.values import RequestContent


@dataclass(frozen=True)
class Order:
    kind: RunKind
    name: str
    project: str
    chat_id: str
    owner: str
    prompt: str
    is_goal: bool = False
    key: str | None = None
    """Orders of the same kind, name and key make one run, however far apart they come."""
    event: str = ""
    """These few words say what has happened. The chat sees them."""
    payload: str = ""
    """The agent gets this as data. The chat does not see it."""

    @classmethod
    def of(cls, trigger: Trigger, kind: RunKind, key: str | None, event: str = "", payload: str = "") -> "Order":
        where = (trigger.project, trigger.chat, trigger.owner)
        return cls(kind, trigger.name, *where, trigger.prompt, trigger.goal, key, event, payload)


def submit(tx: Tx, order: Order, settings: Settings) -> tuple[Run, bool]:
    """Return the order's run, and whether it is new. A run whose owner has no grant is stored too, as failed."""
    key_sha256 = None if order.key is None else hashlib.sha256(order.key.encode(errors="surrogatepass")).hexdigest()
    if key_sha256 and (earlier := runs.with_key(tx, order.kind, order.name, key_sha256)):
        return earlier, False
    run_id = f"run_{secrets.token_hex(10)}"
    columns = {
        "kind": order.kind,
        "name": order.name,
        "key_sha256": key_sha256,
        "project": order.project,
        "chat_id": order.chat_id,
        "in_group": is_group(tx, settings, order.chat_id),
        "owner": order.owner,
        "is_goal": order.is_goal,
    }
    content = RequestContent(order.prompt, run_id, event=order.event, payload=order.payload)
    content_id = journal.keep(tx, RecordKind.RUN_ORDERED, run_id, content, run=columns)
    run = tx.insert(Run.model_validate({"id": run_id, "content_id": content_id, **columns}))
    if is_granted(tx, settings, run):
        announcement.post(tx, run)
    else:
        announcement.fail(tx, run, RunFailure.NO_GRANT)
    return run, True


def is_group(tx: Tx, settings: Settings, chat_id: str) -> bool:
    """Any other chat is taken to be the owner's direct chat. Posting the announcement proves or disproves that."""
    return bool(rule.used_in(tx, settings, chat_id)) or sessions.any_in_group(tx, chat_id)


def is_granted(tx: Tx, settings: Settings, run: Run) -> bool:
    return run.project in rule.granted(tx, settings, run.owner, run.chat_id if run.in_group else None)
