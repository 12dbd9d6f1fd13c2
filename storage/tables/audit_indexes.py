"""Only the audit needs these indexes."""

import sqlalchemy as sa
from sqlmodel import col

from storage.tables.audit import Record
from storage.tables.inbox import InboxEntry
from storage.tables.replies import Notice, Reply
from storage.tables.requests import Request, Session
from storage.tables.work import StoredDecision, Work

_READ = col(InboxEntry.consumed_at).is_not(None)

# These serve the filters of a listing.
sa.Index("ix_requests_by_owner", col(Request.owner), col(Request.created_at))
sa.Index("ix_requests_by_state", col(Request.state), col(Request.created_at))
sa.Index("ix_requests_by_both", col(Request.owner), col(Request.state), col(Request.created_at))
sa.Index("ix_sessions_by_project", col(Session.project))
sa.Index("ix_decisions_by_reason", col(StoredDecision.reason), col(StoredDecision.request_id))
sa.Index("ix_work_by_reason", col(Work.reason), col(Work.request_id))
sa.Index("ix_replies_by_verdict", col(Reply.verdict), col(Reply.notice_id))

# These lead from a command to its requests, and from a stop to the person who asked for it.
sa.Index("ix_notices_by_message", col(Notice.reply_to))
sa.Index("ix_records_by_time", col(Record.at))
sa.Index(
    "ix_inbox_read", col(InboxEntry.chat_id), col(InboxEntry.consumed_at), sqlite_where=_READ, postgresql_where=_READ
)
