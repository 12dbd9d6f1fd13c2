"""This module writes the audit records, and their content, which is stored separately.

A record is chained and inserted when its group commits, so the transaction that made it cannot query it.
"""

import json
import secrets
import time
from collections.abc import Sequence
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json, to_jsonable_python
from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.audit import chain
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.db.text import storable, storable_json
from storage.tables import Content, Record

ERASED_SALT, ERASED_BODY = "", "null"

_BODY = select(Content.body).where(Content.id == bindparam("id"))


def record(tx: Tx, kind: RecordKind, request_id: str | None, **facts: object) -> None:
    """Append a record. Its facts are ids, codes and numbers: never text that someone may want erased."""
    _append(tx, kind, request_id, facts, None, None)


def keep(tx: Tx, kind: RecordKind, request_id: str | None, content: object, **facts: object) -> int:
    """Append a record that comes with content, and return the content's id."""
    return keep_all(tx, kind, request_id, [(as_body(content), facts)])[0]


def as_body(content: object) -> str:
    """Encode content as JSON. JSON can hold a NUL, so only content with an unpaired surrogate is changed."""
    try:
        return to_json(content).decode()
    except PydanticSerializationError:
        return to_json(storable(to_jsonable_python(content))).decode()


def keep_all(
    tx: Tx, kind: RecordKind, request_id: str | None, bodies_and_facts: Sequence[tuple[str, object]]
) -> list[int]:
    """Append one record for each JSON body, and return the ids of the contents.

    Each digest is salted, so that it reveals nothing about a short text after that text is erased.
    """
    salts = secrets.token_bytes(chain.SALT_BYTES * len(bodies_and_facts)).hex(" ", chain.SALT_BYTES).split()
    rows = [{"salt": salt, "body": body} for salt, (body, _) in zip(salts, bodies_and_facts, strict=True)]
    ids = tx.insert_all(Content, rows)
    for content_id, row, (_, facts) in zip(ids, rows, bodies_and_facts, strict=True):
        _append(tx, kind, request_id, facts, content_id, chain.content_digest(**row))
    return ids


def content(tx: Tx, content_id: int) -> Any:
    """Return the parsed content, or None if it has been erased."""
    (body,) = tx.all(_BODY, id=content_id)
    return from_json(body)


def _append(
    tx: Tx, kind: RecordKind, request_id: str | None, facts: object, content_id: int | None, content_sha256: str | None
) -> None:
    """Queue a record for the commit.

    A value that cannot be stored must raise here, where it fails one write. Later it would fail the whole group.
    """
    if request_id and b"\0" in request_id.encode():
        raise ValueError("a request's id cannot hold a NUL")
    tx.records.append(
        {
            "at": time.time(),
            "kind": kind,
            "request_id": request_id,
            "facts": json.loads(storable_json(facts, allow_nan=False)),  # This is the form that is read back.
            "content_id": content_id,
            "content_sha256": content_sha256,
        }
    )


def has_record(tx: Tx, kind: RecordKind, request_id: str) -> bool:
    return tx.exists(select(Record.id).where(Record.request_id == request_id, Record.kind == kind))


def records_about(tx: Tx, key: str) -> list[Record]:
    """Return the `gave_up` and `alarm` records of a request or a message, oldest first."""
    found = select(Record).where(Record.request_id == key, col(Record.kind).in_((RecordKind.GAVE_UP, RecordKind.ALARM)))
    return tx.all(found.order_by(col(Record.id)))
