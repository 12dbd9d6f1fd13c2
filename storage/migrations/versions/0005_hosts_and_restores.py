"""Hosts and restores"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "parcels",
        sa.Column("card", sa.String(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("card", name=op.f("pk_parcels")),
    )
    op.create_table(
        "restores",
        sa.Column("backed_up_at", sa.Float(), nullable=False),
        sa.Column("restored_at", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("backed_up_at", name=op.f("pk_restores")),
    )
    op.add_column("errands", sa.Column("host", sa.String(), server_default="", nullable=False))
    op.add_column("notices", sa.Column("doubtful", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("runtimes", sa.Column("host", sa.String(), server_default="", nullable=False))
    op.add_column("sessions", sa.Column("host", sa.String(), server_default="", nullable=False))
    op.add_column("witness", sa.Column("host", sa.String(), server_default="", nullable=False))
    op.create_index("ix_requests_queue", "requests", ["session_id", "state", "sent_at", "entry_id"])
