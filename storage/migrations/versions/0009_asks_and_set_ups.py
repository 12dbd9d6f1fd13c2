"""Asks and set-ups"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("requests", sa.Column("is_ask", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.create_index(
        "ix_requests_asks",
        "requests",
        ["session_id", "sent_at", "entry_id"],
        unique=False,
        sqlite_where=sa.text("is_ask AND state = 'queued'"),
        postgresql_where=sa.text("is_ask AND state = 'queued'"),
    )
    op.add_column("sessions", sa.Column("set_up", sa.Boolean(), server_default=sa.false(), nullable=False))
