"""These functions check that a record is unchanged, follows the previous record, and still has its content."""

from storage.audit import chain
from storage.audit.journal import ERASED_BODY, ERASED_SALT
from storage.integrity.findings import Discrepancy, Problem
from storage.integrity.raw import Row

RECORDS = """
    SELECT records.id, at, kind, request_id, CAST(facts AS TEXT) AS facts, content_id, content_sha256,
           previous, sha256, salt, body
    FROM records LEFT JOIN contents ON contents.id = content_id
    ORDER BY records.id
"""
START: Row = {"id": 0, "previous": None, "sha256": chain.GENESIS}


def broken(last: Row, record: Row) -> Discrepancy | None:
    number = record["id"]
    linked, written_here = record["previous"] == last["sha256"], _fits(record | {"previous": last["sha256"]})
    if linked and written_here:
        return None
    if linked or written_here:
        return Discrepancy(number, Problem.RECORD_CHANGED, "it no longer matches its hash")
    if number > last["id"] + 1:
        return Discrepancy(last["id"] + 1, Problem.RECORD_REMOVED, f"it is gone; the next that is left is {number}")
    if record["previous"] == last["previous"] and record["sha256"] != last["sha256"]:
        return Discrepancy(
            last["id"], Problem.RECORD_INSERTED, "it stands between two records that followed each other"
        )
    if _fits(record):
        return Discrepancy(last["id"] or number, Problem.RECORD_CHANGED, "it was rewritten, and given a new hash")
    return Discrepancy(number, Problem.RECORD_MISPLACED, "it was not written at this place in the chain")


def is_blank(record: Row) -> bool:
    return (record["salt"], record["body"]) == (ERASED_SALT, ERASED_BODY)


def altered_content(record: Row) -> Discrepancy | None:
    if record["content_id"] is None or is_blank(record):
        return None
    if record["body"] is None:
        return Discrepancy(record["id"], Problem.CONTENT_REMOVED, f"its content, {record['content_id']}, is gone")
    if not _content_fits(record):
        detail = f"its content, {record['content_id']}, no longer matches its digest"
        return Discrepancy(record["id"], Problem.CONTENT_CHANGED, detail)
    return None


def _fits(record: Row) -> bool:
    try:
        return bool(chain.digest(record) == record["sha256"])
    except TypeError:  # A column holds a blob.
        return False


def _content_fits(record: Row) -> bool:
    """Check the content's digest and the salt's length. The digest alone would let text move between the two."""
    salt, body = record["salt"], record["body"]
    try:
        return len(salt) == 2 * chain.SALT_BYTES and chain.content_digest(salt, body) == record["content_sha256"]
    except (TypeError, AttributeError, UnicodeEncodeError):  # A column holds a blob, or bytes that are not text.
        return False
