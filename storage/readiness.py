"""Whether a running service's database takes writes."""

import sqlalchemy as sa

from storage.database import Tx


def touch(tx: Tx) -> None:
    """Changes nothing, but must reach the disk. Taking the write lock alone would not show that the disk is full."""
    tx.connection().execute(sa.text("UPDATE alembic_version SET version_num = version_num"))
