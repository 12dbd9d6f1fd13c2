"""Indexes for the audit"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_index("ix_requests_by_owner", "requests", ["owner", "created_at"])
    op.create_index("ix_requests_by_state", "requests", ["state", "created_at"])
    op.create_index("ix_requests_by_both", "requests", ["owner", "state", "created_at"])
    op.create_index("ix_sessions_by_project", "sessions", ["project"])
    op.create_index("ix_decisions_by_reason", "decisions", ["reason", "request_id"])
    op.create_index("ix_work_by_reason", "work", ["reason", "request_id"])
    op.create_index("ix_replies_by_verdict", "replies", ["verdict", "notice_id"])
    op.create_index("ix_notices_by_message", "notices", ["reply_to"])
    op.create_index("ix_records_by_time", "records", ["at"])
    read = sa.text("consumed_at IS NOT NULL")
    op.create_index("ix_inbox_read", "inbox", ["chat_id", "consumed_at"], sqlite_where=read, postgresql_where=read)
