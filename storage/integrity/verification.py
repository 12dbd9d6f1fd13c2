"""Verification reads the records once, and each table that they describe once, all in one snapshot."""

import contextlib
import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field

from storage.audit import chain
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.integrity import claims, links, raw
from storage.integrity.findings import Discrepancy, Problem
from storage.integrity.tally import Tally

LISTED = 20


@dataclass
class Verification:
    records: int = 0
    erased: int = 0
    """This counts the records whose content has been blanked."""
    head: str = chain.GENESIS
    count: int = 0
    findings: list[Discrepancy] = field(default_factory=list)
    """These are the first few of the `count` findings, in the order of their records."""


def run(tx: Tx, earlier_head: str | None = None) -> Verification:
    result = Verification()

    def place(finding: Discrepancy) -> tuple[bool, int]:
        result.count += 1
        return finding.record is None, finding.record or 0

    with contextlib.closing(Tally()) as tally:
        result.findings = heapq.nsmallest(LISTED, _findings(tx, earlier_head, tally, result), key=place)
    return result


def _findings(tx: Tx, earlier_head: str | None, tally: Tally, result: Verification) -> Iterator[Discrepancy]:
    last, intact, head_found = links.START, True, earlier_head in (None, chain.GENESIS)
    for record in raw.rows(tx, links.RECORDS):
        if broken := links.broken(last, record) or _note(record, tally):
            intact = False
            yield broken
        elif damaged := links.altered_content(record):
            yield damaged
        last, head_found = record, head_found or record["sha256"] == earlier_head
        result.records += 1
        result.erased += links.is_blank(record)
    result.head = str(last["sha256"])
    if not head_found:
        detail = "no record has the given head: the records from this one on were cut off, or the chain was rewritten"
        yield Discrepancy(last["id"] + 1, Problem.HEAD_NOT_FOUND, detail)
    elif intact:  # A broken chain proves nothing about other rows.
        for view in claims.View:
            tally.found(view, raw.rows(tx, view.value))
        yield from tally.findings()


def _note(record: raw.Row, tally: Tally) -> Discrepancy | None:
    try:
        tally.claimed(record["id"], claims.of(record))
        if record["kind"] == RecordKind.ERASED:
            tally.erased(record["facts"]["contents"])
    except (LookupError, TypeError):
        return Discrepancy(
            record["id"], Problem.RECORD_INSERTED, "Carryon writes no record of its kind with these facts"
        )
    if links.is_blank(record):
        tally.blank(record["id"], record["content_id"])
    return None
