"""These types describe the problems that a check of the records can find."""

from dataclasses import dataclass
from enum import StrEnum, auto


class Problem(StrEnum):
    """These values are printed by `carryon audit verify --json`, so they never change."""

    RECORD_CHANGED = auto()
    RECORD_REMOVED = auto()
    RECORD_INSERTED = auto()
    RECORD_MISPLACED = auto()
    HEAD_NOT_FOUND = auto()
    CONTENT_CHANGED = auto()
    CONTENT_REMOVED = auto()
    CONTENT_BLANKED = auto()
    ROW_CHANGED = auto()
    ROW_REMOVED = auto()
    ROW_INSERTED = auto()


@dataclass(frozen=True)
class Discrepancy:
    record: int | None
    """This is the record's number, or None for a row that no record accounts for."""
    problem: Problem
    detail: str
