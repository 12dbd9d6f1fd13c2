"""Names and discussions"""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "names",
        sa.Column("content_id", sa.BigInteger(), nullable=False),
        sa.Column("person", sa.String(), nullable=False),
        sa.Column("confirmed_at", sa.Float(), nullable=False),
        sa.ForeignKeyConstraint(["content_id"], ["contents.id"], name=op.f("fk_names_content_id")),
        sa.PrimaryKeyConstraint("content_id", name=op.f("pk_names")),
    )
    op.create_index(op.f("ix_names_person"), "names", ["person"], unique=False)
    op.create_table(
        "discussions",
        sa.Column("request_id", sa.String(), nullable=False),
        sa.Column("content_id", sa.BigInteger(), nullable=False),
        sa.Column("gap", sa.String(32), nullable=True),
        sa.ForeignKeyConstraint(["content_id"], ["contents.id"], name=op.f("fk_discussions_content_id")),
        sa.ForeignKeyConstraint(["request_id"], ["requests.id"], name=op.f("fk_discussions_request_id")),
        sa.PrimaryKeyConstraint("request_id", name=op.f("pk_discussions")),
    )
