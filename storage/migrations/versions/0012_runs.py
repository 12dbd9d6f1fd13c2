"""Runs"""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("key_sha256", sa.String(), nullable=True),
        sa.Column("project", sa.String(), nullable=False),
        sa.Column("chat_id", sa.String(), nullable=False),
        sa.Column("in_group", sa.Boolean(), nullable=False),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("is_goal", sa.Boolean(), nullable=False),
        sa.Column("content_id", sa.BigInteger(), nullable=False),
        sa.Column("ordered_at", sa.Float(), nullable=False),
        sa.Column("message_id", sa.String(), nullable=True),
        sa.Column("topic", sa.String(), nullable=True),
        sa.Column("session_id", sa.BigInteger(), nullable=True),
        sa.Column("failure", sa.String(32), nullable=True),
        sa.ForeignKeyConstraint(["content_id"], ["contents.id"], name=op.f("fk_runs_content_id")),
        sa.ForeignKeyConstraint(["session_id"], ["sessions.id"], name=op.f("fk_runs_session_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_runs")),
        sa.UniqueConstraint("kind", "name", "key_sha256", name=op.f("uq_runs_kind_name_key_sha256")),
        sa.UniqueConstraint("message_id", name=op.f("uq_runs_message_id")),
    )
    op.create_index("ix_runs_order", "runs", ["kind", "name", "ordered_at"], unique=False)
    op.create_index(op.f("ix_runs_session_id"), "runs", ["session_id"], unique=False)
    op.create_index(
        "ix_runs_starting",
        "runs",
        ["id"],
        unique=False,
        sqlite_where=sa.text("session_id IS NULL AND failure IS NULL"),
        postgresql_where=sa.text("session_id IS NULL AND failure IS NULL"),
    )
