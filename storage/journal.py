"""The audit records, and the content that stands apart from them."""

import hashlib
import secrets
from typing import Any

from pydantic_core import from_json, to_json

from storage.database import Tx
from storage.tables import Content, Record


def record(tx: Tx, kind: str, request_id: str | None, **facts: object) -> None:
    """Append a record. Its facts are ids, codes and numbers: never text that someone may want erased."""
    tx.add(Record(kind=kind, request_id=request_id, facts=facts, content_id=None, content_sha256=None))


def keep(tx: Tx, kind: str, request_id: str | None, content: object, **facts: object) -> int:
    """Append a record that comes with content, and return the content's id.

    The digest is salted, so that it says nothing about a short text once text and salt are erased.
    """
    row = tx.insert(Content(salt=secrets.token_hex(16), body=to_json(content).decode()))
    digest = hashlib.sha256((row.salt + row.body).encode()).hexdigest()
    tx.add(Record(kind=kind, request_id=request_id, facts=facts, content_id=row.id, content_sha256=digest))
    return row.id


def content(tx: Tx, content_id: int) -> Any:
    return from_json(tx.get_one(Content, content_id).body)
