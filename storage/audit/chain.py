"""A hash chain links the audit records. Its format, given in docs/integrity.md, can never change."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlmodel import col

from storage.tables import Record

GENESIS = "0" * 64
"""The first record follows this hash, so it is also the head of an empty chain."""
SALT_BYTES = 16
HASHED = ("previous", "id", "at", "kind", "request_id", "facts", "content_id", "content_sha256")

canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode
"""This encodes ASCII JSON that depends only on the values, not on how a database has stored them."""

_HEAD = sa.select(col(Record.id), col(Record.sha256)).order_by(col(Record.id).desc()).limit(1)


def digest(record: Mapping[str, Any]) -> str:
    return hashlib.sha256(canonical([record[name] for name in HASHED]).encode()).hexdigest()


def content_digest(salt: str, body: str) -> str:
    return hashlib.sha256((salt + body).encode()).hexdigest()


def head(connection: sa.Connection) -> tuple[int, str]:
    """Return the number and the hash of the newest record."""
    number, sha256 = connection.execute(_HEAD).first() or (0, GENESIS)
    return number, sha256


def append(connection: sa.Connection, records: Sequence[dict[str, Any]]) -> None:
    """Number, link and insert these records. The caller must be the only writer until it commits."""
    if not records:
        return
    last, previous = head(connection)
    for number, record in enumerate(records, last + 1):
        record["id"], record["previous"] = number, previous
        record["sha256"] = previous = digest(record)
    connection.execute(sa.insert(Record), records)
