"""This module lists the messages that were refused because their senders had no access. The keys are public."""

from bot.audit import document, meanings
from bot.audit.document import Json
from bot.lark import content
from bot.lark.events import MessageEvent
from core.requests import late_messages
from storage.db.database import Tx
from storage.queries import people
from storage.reports import refusals
from storage.tables import Record


def newest(tx: Tx, limit: int, before: int | None = None) -> list[Json]:
    return [describe(tx, record) for record in refusals.newest(tx, limit, before)]


def describe(tx: Tx, record: Record) -> Json:
    asked, stored = refusals.access_request(tx, record), late_messages.message(tx, record.facts["message"])
    access = (asked.decision or "open") if asked else "none"
    return {
        "record": record.id,
        "message_id": record.facts["message"],
        "sender": record.facts["sender"],
        "sender_name": people.name_of(tx, record.facts["sender"]),
        "chat_id": record.facts["chat"],
        "text": stored and _text(stored[1]),
        "erased": stored is None,
        "access": access,
        "outcome": meanings.of("access", access),
        "decided_by": asked and asked.decided_by,
        "at": document.time(record.at),
    }


def _text(event: object) -> str:
    message = MessageEvent.model_validate(event).message
    written = content.read(message.message_type, message.content, message.mentions or [])
    return written.text if written else f"[{message.message_type}]"
