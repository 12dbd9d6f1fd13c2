"""What the rows of all tables share: one that a transaction holds tells it which columns were set."""

from collections.abc import Iterable
from typing import Any, Self, cast

from sqlmodel import SQLModel

Changes = dict[int, tuple["Row", set[str]]]
"""By each row's identity, in the order in which they were first changed."""


class Row(SQLModel):
    def __init__(self, **columns: Any) -> None:
        """Like SQLModel's own for a table, it validates nothing. Unlike that, it inspects no default's signature."""
        for name, field in self.__pydantic_fields__.items():
            if name not in columns and not field.is_required():
                columns[name] = cast(Any, field.default_factory)() if field.default_factory else field.default
        vars(self).update(columns)

    @classmethod
    def stored(cls, columns: Iterable[tuple[str, Any]]) -> Self:
        """From the database, and so without the work of a constructor."""
        row: Self = cls.__new__(cls)
        vars(row).update(columns)
        return row

    def report_to(self, changes: Changes) -> None:
        vars(self)["_sa_changes"] = changes  # SQLModel takes no name with this prefix for a field

    def __setattr__(self, name: str, value: Any) -> None:
        own = vars(self)
        if (changes := own.get("_sa_changes")) is not None and own[name] != value:
            changes.setdefault(id(self), (self, set()))[1].add(name)
        own[name] = value
