"""These helpers define the kinds of column and index that the tables share."""

from enum import StrEnum
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy.ext.mutable import MutableDict
from sqlmodel import Field, SQLModel

SQLModel.metadata.naming_convention = {
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "pk": "pk_%(table_name)s",
}


def serial() -> Any:
    return Field(default=None, primary_key=True, sa_type=sa.BigInteger().with_variant(sa.Integer(), "sqlite"))


def link(table: str, **options: Any) -> Any:
    """Return a foreign key to a table whose key is a serial number."""
    return Field(foreign_key=f"{table}.id", sa_type=sa.BigInteger, **options)


def word(words: type[StrEnum], **options: Any) -> Any:
    """Return a column that stores an enum as its plain value, so that a new member needs no migration."""
    column = sa.Enum(words, native_enum=False, length=32, values_callable=lambda enum: [*map(str, enum)])
    return Field(sa_type=column, **options)


def json_object(**options: Any) -> Any:
    """Return a column for a dictionary. Setting one of its keys is stored like any other change to the row."""
    return Field(sa_type=cast(Any, MutableDict.as_mutable(sa.JSON())), **options)


def partial(name: str, *columns: str, where: str, unique: bool = False) -> sa.Index:
    return sa.Index(name, *columns, unique=unique, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def host_name() -> Any:
    """Return a column for a host's name, which is empty on SQLite."""
    return Field(default="", sa_column_kwargs={"server_default": ""})


def agent_name(**options: Any) -> Any:
    """Return a column for an agent's name. The rows that are older than the column are Codex's."""
    return Field(default="codex", sa_column_kwargs={"server_default": "codex"}, **options)


def flag() -> Any:
    """Return a column that is false by default, also in the rows that are older than it."""
    return Field(default=False, sa_column_kwargs={"server_default": sa.false()})
