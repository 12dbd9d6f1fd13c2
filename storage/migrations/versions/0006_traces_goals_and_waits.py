"""Traces, goals and waits for the provider"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "traces",
        sa.Column("witness_id", sa.String(), nullable=False),
        sa.Column("changed", sa.Integer(), nullable=False),
        sa.Column("reach", sa.String(32), nullable=False),
        sa.Column("left_open", sa.String(), nullable=False),
        sa.Column("concluded", sa.String(), nullable=False),
        sa.Column("files_id", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["files_id"], ["contents.id"], name=op.f("fk_traces_files_id")),
        sa.ForeignKeyConstraint(["witness_id"], ["witness.id"], name=op.f("fk_traces_witness_id")),
        sa.PrimaryKeyConstraint("witness_id", name=op.f("pk_traces")),
    )
