"""Joined messages and progress"""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "joined_messages",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("request_id", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name=op.f("fk_joined_messages_request_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_joined_messages")),
    )
    op.create_table(
        "turn_progress",
        sa.Column("turn_id", sa.String(), nullable=False),
        sa.Column("shown", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["turn_id"], ["turns.id"], name=op.f("fk_turn_progress_turn_id")),
        sa.PrimaryKeyConstraint("turn_id", name=op.f("pk_turn_progress")),
    )
    op.add_column("requests", sa.Column("reply_to", sa.String(), nullable=True))
    op.add_column("steers", sa.Column("request_id", sa.String(), nullable=True))
    op.create_index(op.f("ix_steers_request_id"), "steers", ["request_id"], unique=False)
