"""`carryon holds` lists the open holds from a shell, and dismisses one."""

import time

from bot.admin import open_store
from bot.audit import document, lookup
from bot.audit.document import Json
from bot.words import Words
from core.agents import registry
from core.commands import stop
from storage.db.database import Tx
from storage.queries import people
from storage.reports import holds
from storage.states import Reason, Release, WorkStatus


class NotHeld(Exception):
    pass


def list_open(tx: Tx) -> list[Json]:
    return [_describe(hold, people.name_of(tx, hold.request.owner)) for hold in holds.open_holds(tx)]


def dismiss(tx: Tx, key: str) -> str:
    """Return the id of the request."""
    request, *others = lookup.requests(tx, key)
    if others:
        raise NotHeld(f"{key} concerns several requests. Name one of: {', '.join(it.id for it in (request, *others))}.")
    if not stop.dismiss(tx, request.id, by=open_store.shell_user()):
        raise NotHeld(f"{request.id} has no open hold. `carryon holds` lists those that have.")
    return request.id


def _describe(hold: holds.Hold, owner_name: str | None) -> Json:
    """These keys are public."""
    say, work = Words.of("en").about(registry.label(hold.session.agent)), hold.work
    release = Release.PERSON if work.status is WorkStatus.HELD else Release.ITSELF
    gaps = hold.evidence.get("gaps", []) if work.reason is Reason.EVIDENCE_UNAVAILABLE else []
    since = work.reason_since or work.reported_at
    return document.heading(hold.request, hold.session, hold.content, owner_name) | {
        "reason": work.reason,
        "released_by": release,
        "since": document.time(since),
        "age_seconds": max(round(time.time() - since), 0),
        "why": " ".join([say(f"reason.{work.reason}"), *(say(f"gap.{gap}") for gap in gaps)]),
        "remedy": say(f"work.release.{release}"),
    }
