"""These transactions store and end the grants that admins make in a chat. The caller has checked who is an admin."""

import time
from typing import Any

from core.continuation import actions as work_actions
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import access
from storage.tables import StoredGrant


def give(tx: Tx, project: str, person: str | None, group: str | None, by: str) -> bool:
    """Let in a person, or the group's members if `person` is None. Return False if a stored grant already does."""
    for row in _of(tx, project, person):
        if not row.excludes and group in (None, row.chat_id):
            return False
    _store(tx, project, person, group, by, excludes=False)
    return True


def readmit(tx: Tx, project: str, person: str, by: str) -> None:
    """Let a person count as a member again."""
    _end(tx, [row for row in _of(tx, project, person) if row.excludes], by)


def take_from_person(tx: Tx, project: str, person: str, by: str) -> None:
    """End the person's stored grants in every chat, and keep them from coming back as a member of some group."""
    theirs = _of(tx, project, person)
    _end(tx, [row for row in theirs if not row.excludes], by)
    if not any(row.excludes for row in theirs):
        _store(tx, project, person, None, by, excludes=True)
    work_actions.replan_on_every_host(tx)


def take_from_members(tx: Tx, project: str, group: str, by: str) -> bool:
    """Return False if the group's members have no stored grant for this project."""
    _end(tx, ending := [row for row in _of(tx, project, None) if row.chat_id == group], by)
    work_actions.replan_on_every_host(tx)
    return bool(ending)


def _of(tx: Tx, project: str, person: str | None) -> list[StoredGrant]:
    return [row for row in access.grants_concerning(tx, person) if (row.project, row.person) == (project, person)]


def _store(tx: Tx, project: str, person: str | None, group: str | None, by: str, excludes: bool) -> None:
    facts: dict[str, Any] = {"project": project, "person": person, "excludes": excludes, "made_at": time.time()}
    row = tx.insert(StoredGrant(chat_id=group, made_by=by, **facts))
    journal.record(tx, RecordKind.GRANT_MADE, None, grant=row.id, chat=group, by=by, **facts)


def _end(tx: Tx, rows: list[StoredGrant], by: str) -> None:
    for row in rows:
        row.ended_by = by
        journal.record(tx, RecordKind.GRANT_ENDED, None, grant=row.id, by=by)
