"""This module reads the stored decisions, so that they can be replayed."""

from collections.abc import Iterator

from storage.db.database import Tx
from storage.integrity import raw

_DECISIONS = """
    SELECT id, request_id, action, reason, release, inventory_sha256, CAST(evidence AS TEXT) AS evidence
    FROM decisions ORDER BY id
"""


def oldest_first(tx: Tx) -> Iterator[raw.Row]:
    return raw.rows(tx, _DECISIONS)
