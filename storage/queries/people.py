"""These queries store and read people's names. A name is one short line, but its owner chose it: never trust it."""

import time
from collections.abc import Iterable

from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.tables import Name, Request, Session

_NEWEST = select(Name).where(Name.person == bindparam("person")).order_by(col(Name.content_id).desc())


def name_of(tx: Tx, user_id: str) -> str | None:
    """Return None if Lark has not given this person's name, or if it has been erased."""
    row = tx.first(_NEWEST, person=user_id)
    return journal.content(tx, row.content_id) if row else None


def name_or_id(tx: Tx, user_id: str) -> str:
    return name_of(tx, user_id) or user_id


def names_of(tx: Tx, user_ids: Iterable[str]) -> dict[str, str]:
    """Return the names that are known, by id."""
    return {user_id: name for user_id in sorted(set(user_ids)) if (name := name_of(tx, user_id))}


def owner_in_group(tx: Tx, request: Request) -> str | None:
    """Return the name of the request's owner for a card or a list. A direct chat needs none."""
    return name_of(tx, request.owner) if tx.get_one(Session, request.session_id).in_group else None


def confirmed_at(tx: Tx, user_id: str) -> float:
    """Return when Lark last gave this person's name, or 0 if none is known."""
    row = tx.first(_NEWEST, person=user_id)
    return row.confirmed_at if row and journal.content(tx, row.content_id) else 0


def remember(tx: Tx, names: dict[str, str]) -> None:
    for person, name in names.items():
        row = tx.first(_NEWEST, person=person)
        if row and journal.content(tx, row.content_id) == name:
            row.confirmed_at = time.time()
        else:
            content_id = journal.keep(tx, RecordKind.NAMED, None, name, person=person)
            tx.insert(Name(content_id=content_id, person=person, confirmed_at=time.time()))
