"""Plans reviews and forks"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "forks",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("request_id", sa.String(), nullable=False),
        sa.Column("session_id", sa.BigInteger(), nullable=False),
        sa.Column("purpose", sa.String(32), nullable=False),
        sa.Column("source_thread", sa.String(), nullable=False),
        sa.Column("through", sa.String(), nullable=True),
        sa.Column("model", sa.String(), nullable=True),
        sa.Column("effort", sa.String(), nullable=True),
        sa.Column("at", sa.Float(), nullable=False),
        sa.Column("runtime_id", sa.BigInteger(), nullable=True),
        sa.Column("rpc_id", sa.Integer(), nullable=True),
        sa.Column("input_sha256", sa.String(), nullable=True),
        sa.Column("thread_id", sa.String(), nullable=True),
        sa.Column("outcome", sa.String(32), nullable=True),
        sa.Column("branch_id", sa.BigInteger(), nullable=True),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("cached_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        sa.Column("due_at", sa.Float(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("retried_by", sa.String(), nullable=True),
        sa.Column("released_at", sa.Float(), nullable=True),
        sa.Column("released_by", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(["branch_id"], ["sessions.id"], name=op.f("fk_forks_branch_id")),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name=op.f("fk_forks_request_id")),
        sa.ForeignKeyConstraint(["runtime_id"], ["runtimes.id"], name=op.f("fk_forks_runtime_id")),
        sa.ForeignKeyConstraint(["session_id"], ["sessions.id"], name=op.f("fk_forks_session_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_forks")),
        sa.UniqueConstraint("request_id", name=op.f("uq_forks_request_id")),
    )
    op.create_index(
        "ix_forks_open",
        "forks",
        ["session_id"],
        unique=False,
        sqlite_where=sa.text("released_at IS NULL"),
        postgresql_where=sa.text("released_at IS NULL"),
    )
    op.create_table(
        "proposals",
        sa.Column("request_id", sa.String(), nullable=False),
        sa.Column("purpose", sa.String(32), nullable=False),
        sa.Column("content_id", sa.BigInteger(), nullable=False),
        sa.Column("folder", sa.String(), nullable=False),
        sa.Column("fingerprint", sa.String(), nullable=True),
        sa.Column("stale", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["content_id"], ["contents.id"], name=op.f("fk_proposals_content_id")),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name=op.f("fk_proposals_request_id")),
        sa.PrimaryKeyConstraint("request_id", name=op.f("pk_proposals")),
    )
    op.create_index(
        "ix_proposals_watched",
        "proposals",
        ["folder"],
        unique=False,
        sqlite_where=sa.text("fingerprint IS NOT NULL"),
        postgresql_where=sa.text("fingerprint IS NOT NULL"),
    )
    op.add_column("sessions", sa.Column("forked_from", sa.BigInteger(), nullable=True))
    op.add_column("sessions", sa.Column("base_commit", sa.String(), nullable=True))
    op.add_column("sessions", sa.Column("handed_off_at", sa.Float(), nullable=True))
    op.add_column("turns", sa.Column("fingerprint", sa.String(), nullable=True))
