"""The events that Carryon acts on, and the one function through which any transport hands them in."""

import asyncio
import contextlib
from typing import Annotated, Any

from pydantic import BaseModel, StringConstraints

from bot.words import Words
from storage import inbox, questions
from storage.database import Database
from storage.inbox import Arrival
from storage.states import Choice, Deed, EntryKind, Response

MAX_EVENT_BYTES = 1024 * 1024
TOAST_SECONDS = 1.5  # Lark waits for 3 s, and never sends a click again
_WELCOME = (Response.TAKEN, Response.DONE, Response.STOPPING, Response.CHECKING)

Id = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,128}$")]
Word = Annotated[str, StringConstraints(pattern=r"^[!-~]{0,256}$")]
"""Any other id. Some characters, such as NUL, could not be stored in every database."""


class Header(BaseModel):
    event_id: Word
    event_type: str
    token: str = ""
    app_id: str


class Envelope(BaseModel):
    header: Header
    event: dict[str, Any]


class UserIds(BaseModel):
    open_id: Word | None = None


class Mention(BaseModel):
    key: str
    id: UserIds | str  # an event nests the id, and the API does not
    name: str = ""
    mentioned_type: str | None = None

    @property
    def may_be_a_bot(self) -> bool:
        return self.mentioned_type != "user" and self.key != "@_all"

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
    thread_id: Word | None = None
    parent_id: Word | None = None
    create_time: int = 0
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


class Operator(BaseModel):
    open_id: Id


class ClickContext(BaseModel):
    open_chat_id: Id
    open_message_id: Id


class QuestionButton(BaseModel):
    question: Id
    pick: Choice | int


class RequestButton(BaseModel):
    request: Word
    deed: Deed


class OfferButton(BaseModel):
    offer: Id


class ClickAction(BaseModel):
    value: QuestionButton | RequestButton | OfferButton


class ClickEvent(BaseModel):
    operator: Operator
    context: ClickContext
    action: ClickAction


async def take_in(db: Database, envelope: Envelope, say: Words) -> dict[str, object]:
    """Commit an authentic event, if it may concern the bot, and return its acknowledgement.

    Raises ValidationError if it is malformed.
    """
    match envelope.header.event_type:
        case "im.message.receive_v1":
            await take_message(db, envelope.event)
        case "im.message.recalled_v1":
            recall = RecallEvent.model_validate(envelope.event)
            await db.rush(
                inbox.receive, Arrival.of(EntryKind.RECALL, recall.message_id, recall.chat_id, envelope.event)
            )
        case "card.action.trigger":
            click, key = ClickEvent.model_validate(envelope.event), envelope.header.event_id
            await db.rush(inbox.receive, Arrival.of(EntryKind.CLICK, key, click.context.open_chat_id, click))
            response = await _response_to(db, key)
            kind = "success" if response in _WELCOME else "warning" if response else "info"
            return {"toast": {"type": kind, "content": say(f"response.{response or 'received'}")}}
    return {}


async def take_message(db: Database, raw: dict[str, Any]) -> None:
    event = MessageEvent.model_validate(raw)
    message = event.message
    if event.sender.sender_type == "user" and event.sender.sender_id.open_id and await _for_us(db, message):
        await db.rush(inbox.receive, Arrival.of(EntryKind.MESSAGE, message.message_id, message.chat_id, raw))


async def _for_us(db: Database, message: Message) -> bool:
    """The scope that reading back needs also delivers a group's whole conversation, which is not ours to keep."""
    if not message.in_group or any(mention.may_be_a_bot for mention in message.mentions or []):
        return True
    return bool(message.parent_id and await db.read(questions.shown_by, message.parent_id))


async def _response_to(db: Database, click: str) -> Response | None:
    """A click takes its turn in the inbox like anything else. If that takes too long, it still counts."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(TOAST_SECONDS):
            while not (response := await db.read(inbox.response_to, click)):
                await asyncio.sleep(0.02)
            return response
    return None
