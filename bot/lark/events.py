"""The events that Carryon acts on, and the one function through which any transport hands them in."""

from typing import Annotated, Any

from pydantic import BaseModel, StringConstraints

from storage import inbox
from storage.database import Database
from storage.states import EntryKind

Id = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,128}$")]


class Header(BaseModel):
    event_type: str
    token: str
    app_id: str


class Envelope(BaseModel):
    header: Header
    event: dict[str, Any]


class UserIds(BaseModel):
    open_id: str | None = None


class Mention(BaseModel):
    key: str
    id: UserIds | str  # an event nests the id, and the API does not
    name: str = ""

    @property
    def open_id(self) -> str:
        return self.id if isinstance(self.id, str) else self.id.open_id or ""


class Sender(BaseModel):
    sender_id: UserIds
    sender_type: str


class Message(BaseModel):
    message_id: Id
    chat_id: Id
    chat_type: str
    thread_id: str | None = None
    message_type: str
    content: str = ""
    mentions: list[Mention] | None = None

    @property
    def in_group(self) -> bool:
        return self.chat_type != "p2p"


class MessageEvent(BaseModel):
    sender: Sender
    message: Message


class RecallEvent(BaseModel):
    message_id: Id
    chat_id: Id


async def take_in(db: Database, envelope: Envelope) -> None:
    """Commit an authentic event, if it may concern the bot. Raises ValidationError if it is malformed."""
    match envelope.header.event_type:
        case "im.message.receive_v1":
            event = MessageEvent.model_validate(envelope.event)
            message = event.message
            from_person = event.sender.sender_type == "user" and event.sender.sender_id.open_id
            # The scope that reading back needs also delivers a group's whole conversation, which is not ours to keep.
            if from_person and (message.mentions or not message.in_group):
                await db.write(inbox.receive, EntryKind.MESSAGE, message.message_id, message.chat_id, envelope.event)
        case "im.message.recalled_v1":
            recall = RecallEvent.model_validate(envelope.event)
            await db.write(inbox.receive, EntryKind.RECALL, recall.message_id, recall.chat_id, envelope.event)
