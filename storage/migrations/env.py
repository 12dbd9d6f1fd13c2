"""Alembic runs this module. The caller supplies the connection and owns the transaction."""

from typing import Literal

import sqlalchemy as sa
from alembic import context
from sqlmodel import AutoString

from storage.tables import Content


def render(kind: str, item: object, _: object) -> str | Literal[False]:
    """Revisions use plain SQLAlchemy types, so that they do not change when SQLModel or an enum does."""
    if isinstance(item, AutoString):
        return "sa.String()"
    return f"sa.String({item.length})" if isinstance(item, sa.Enum) else False


context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Content.metadata,
    render_item=render,
)
context.run_migrations()
