"""The audit records, and the content that stands apart from them.

A record is chained and inserted as its group commits, so no query of the transaction that made it can see it.
"""

import json
import secrets
import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json, to_json
from sqlmodel import col

from storage import chain
from storage.database import Tx
from storage.tables import Content

ERASED_SALT, ERASED_BODY = "", "null"

_KEEP = sa.insert(Content).returning(col(Content.id))
_KEEP_ALL = sa.insert(Content).returning(col(Content.id), col(Content.salt))
_BODY = sa.select(col(Content.body)).where(col(Content.id) == sa.bindparam("id"))


def record(tx: Tx, kind: str, request_id: str | None, **facts: object) -> None:
    """Append a record. Its facts are ids, codes and numbers: never text that someone may want erased."""
    _append(tx, kind, request_id, facts, None, None)


def keep(tx: Tx, kind: str, request_id: str | None, content: object, **facts: object) -> int:
    """Append a record that comes with content, and return the content's id.

    The digest is salted, so that it says nothing about a short text once text and salt are erased.
    """
    salt, body = secrets.token_hex(chain.SALT_BYTES), to_json(content).decode()
    content_id = tx.connection().execute(_KEEP, {"salt": salt, "body": body}).scalar_one()
    _append(tx, kind, request_id, facts, content_id, chain.content_digest(salt, body))
    return content_id


def keep_all(tx: Tx, kind: str, bodies_and_facts: Sequence[tuple[str, object]]) -> list[int]:
    """As `keep`, in one statement, for contents that are JSON already and belong to no request."""
    rows = [{"salt": secrets.token_hex(chain.SALT_BYTES), "body": body} for body, _ in bodies_and_facts]
    ids = {salt: content_id for content_id, salt in tx.connection().execute(_KEEP_ALL, rows)}
    for row, (body, facts) in zip(rows, bodies_and_facts, strict=True):
        _append(tx, kind, None, facts, ids[row["salt"]], chain.content_digest(row["salt"], body))
    return [ids[row["salt"]] for row in rows]


def content(tx: Tx, content_id: int) -> Any:
    """None once it is erased."""
    return from_json(tx.connection().execute(_BODY, {"id": content_id}).scalar_one())


def _append(
    tx: Tx, kind: str, request_id: str | None, facts: object, content_id: int | None, content_sha256: str | None
) -> None:
    """Whatever cannot be stored must raise here, where it fails one job, and not later, with its whole group."""
    if request_id and b"\0" in request_id.encode():
        raise ValueError("a request's id cannot hold a NUL")
    tx.records.append(
        {
            "at": time.time(),
            "kind": kind,
            "request_id": request_id,
            "facts": json.loads(json.dumps(facts, allow_nan=False)),  # as they will be read back
            "content_id": content_id,
            "content_sha256": content_sha256,
        }
    )
