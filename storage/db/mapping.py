"""Between a table's classes and its columns: the statements for one row, and how a query's result is laid out."""

import functools
from collections import namedtuple
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlmodel import select

from storage.db.statements import given, is_prepared, prepared
from storage.tables.row import Row

Key = tuple[object, ...]


class Table:
    def __init__(self, model: Any) -> None:
        table = self._table = model.__table__
        self.columns, self.key_columns = table.columns.keys(), table.primary_key.columns.keys()
        self.inserted = [it.name for it in table.columns if it is not table.autoincrement_column]
        self._by_key = [it == given(f"key{place}") for place, it in enumerate(table.primary_key)]
        self.select = prepared(select(model).where(*self._by_key))
        self.insert = prepared(sa.insert(table).values(_givens(self.inserted)).returning(*table.primary_key))
        self.update = functools.cache(self._update)
        self.delete = prepared(sa.delete(table).where(*self._by_key))

    def key_of(self, row: Row) -> Key:
        return tuple(map(vars(row).get, self.key_columns))

    def _update(self, *columns: str) -> sa.Update:
        return prepared(sa.update(self._table).where(*self._by_key).values(_givens(columns)))


table_of: Callable[[Any], Table] = functools.cache(Table)


def naming(key: Key) -> dict[str, object]:
    """The values with which a `Table`'s statements name one row."""
    return {f"key{place}": part for place, part in enumerate(key)}


class Layout(NamedTuple):
    parts: list[tuple[type[Row] | None, Any]]
    """For each thing that a query selects: its class if it is a whole row, and where it stands among the columns."""
    named: Callable[..., tuple[Any, ...]]


def layout_of(query: Any) -> Layout:
    return (_layout_once if is_prepared(query) else _layout)(query)


def _layout(query: Any) -> Layout:
    first: Any = query.selects[0] if isinstance(query, sa.CompoundSelect) else query
    described, at = first.column_descriptions, 0
    layout = Layout([], _named_tuple(*(str(it["name"]) for it in described)))
    for selected in (it["expr"] for it in described):
        if isinstance(selected, type):
            layout.parts.append((selected, slice(at, at := at + len(table_of(selected).columns))))
        else:
            layout.parts.append((None, at))
            at += 1
    return layout


_layout_once: Callable[[Any], Layout] = functools.cache(_layout)


@functools.cache
def _named_tuple(*names: str) -> Any:
    return namedtuple("Found", names, rename=True)


def _givens(columns: Sequence[str]) -> dict[str, Any]:
    return {name: given(name) for name in columns}
