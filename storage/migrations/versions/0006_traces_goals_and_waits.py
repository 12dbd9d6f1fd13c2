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
    op.create_table(
        "provider_waits",
        sa.Column("session_id", sa.BigInteger(), nullable=False),
        sa.Column("request_id", sa.String(), nullable=False),
        sa.Column("since", sa.Float(), nullable=False),
        sa.Column("refused_at", sa.Float(), nullable=False),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name=op.f("fk_provider_waits_request_id")),
        sa.ForeignKeyConstraint(["session_id"], ["sessions.id"], name=op.f("fk_provider_waits_session_id")),
        sa.PrimaryKeyConstraint("session_id", name=op.f("pk_provider_waits")),
    )
    op.create_table(
        "goals",
        sa.Column("request_id", sa.String(), nullable=False),
        sa.Column("session_id", sa.BigInteger(), nullable=False),
        sa.Column("allowed_by", sa.String(), nullable=False),
        sa.Column("rounds", sa.Integer(), nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=True),
        sa.Column("checking", sa.String(), nullable=True),
        sa.Column("check_passed", sa.Boolean(), nullable=True),
        sa.Column("seen_state", sa.String(32), nullable=False),
        sa.Column("ended_at", sa.Float(), nullable=True),
        sa.ForeignKeyConstraint(["checking"], ["turns.id"], name=op.f("fk_goals_checking")),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name=op.f("fk_goals_request_id")),
        sa.ForeignKeyConstraint(["session_id"], ["sessions.id"], name=op.f("fk_goals_session_id")),
        sa.PrimaryKeyConstraint("request_id", name=op.f("pk_goals")),
    )
    op.create_index(
        "ix_goals_open",
        "goals",
        ["session_id"],
        unique=False,
        sqlite_where=sa.text("ended_at IS NULL"),
        postgresql_where=sa.text("ended_at IS NULL"),
    )
    op.create_table(
        "provider_outages",
        sa.Column("host", sa.String(), nullable=False),
        sa.Column("cause", sa.String(32), nullable=False),
        sa.Column("failed_at", sa.Float(), nullable=False),
        sa.Column("retry_at", sa.Float(), nullable=False),
        sa.Column("resets_at", sa.Float(), nullable=True),
        sa.Column("failed_probes", sa.Integer(), nullable=False),
        sa.Column("probe", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(["probe"], ["turns.id"], name=op.f("fk_provider_outages_probe")),
        sa.PrimaryKeyConstraint("host", name=op.f("pk_provider_outages")),
    )
    op.add_column("requests", sa.Column("queued_behind", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("terminals", sa.Column("kept_by", sa.String(), nullable=True))
    op.add_column("turns", sa.Column("refused", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("turns", sa.Column("cut_off", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("work", sa.Column("cause", sa.String(32), server_default="report", nullable=False))
    op.add_column("work", sa.Column("keeps_place", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("work", sa.Column("withdrawn_by_owner", sa.Boolean(), server_default=sa.false(), nullable=False))
    # A continuation that the provider refused does not count as the request's one continuation.
    counted = sa.text("kind = 'work' AND NOT refused")
    op.drop_index("one_continuation", "turns")
    op.create_index(
        "one_continuation", "turns", ["request_id"], unique=True, sqlite_where=counted, postgresql_where=counted
    )
