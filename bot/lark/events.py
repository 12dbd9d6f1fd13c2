"""These models describe the events that Carryon acts on."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, StringConstraints, model_validator

from storage.states import ButtonAction, Choice

MAX_EVENT_BYTES = 1024 * 1024

Id = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,128}$")]
Word = Annotated[str, StringConstraints(pattern=r"^[!-~]{0,256}$")]
"""This type is for any other id. It excludes characters, such as NUL, that some databases cannot store."""


def is_person(address: str) -> bool:
    """Say whether a notice is addressed to a person by their open id, and not to a chat."""
    return address.startswith("ou_")


class Lenient(BaseModel):
    """Lark sends null for some fields that it leaves out at other times. Here both mean the same."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, raw: Any) -> Any:
        return {name: value for name, value in raw.items() if value is not None} if isinstance(raw, dict) else raw


class Header(BaseModel):
    event_id: Word
    event_type: str
    token: str = ""
    app_id: str
    tenant_key: Word | None = None
    """This is the tenant that the app belongs to."""


class Envelope(BaseModel):
    header: Header
    event: dict[str, Any]


class UserIds(BaseModel):
    open_id: Word | None = None


class Mention(Lenient):
    key: str
    id: UserIds | str = ""  # An event nests the id, and the API does not.
    name: str = ""
    mentioned_type: str | None = None

    @property
    def may_be_a_bot(self) -> bool:
        return self.mentioned_type != "user" and self.key != "@_all"

    @property
    def open_id(self) -> str:
        return self.id if isinstance(self.id, str) else self.id.open_id or ""

    @property
    def by_app_id(self) -> bool:
        """The API may name a bot by its app id, where the event gave its open id."""
        return self.open_id.startswith("cli_")


class Sender(BaseModel):
    sender_id: UserIds
    sender_type: str
    tenant_key: Word | None = None


class Message(Lenient):
    message_id: Id
    chat_id: Id
    chat_type: str
    thread_id: Word | None = None
    parent_id: Word | None = None
    root_id: Word | None = None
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
    tenant_key: Word | None = None


class ClickContext(BaseModel):
    open_chat_id: Id
    open_message_id: Id


class QuestionButton(BaseModel):
    question: Id
    pick: Choice | int


class RequestButton(BaseModel):
    request: Word
    deed: ButtonAction


class OfferButton(BaseModel):
    offer: Id


class AccessButton(BaseModel):
    access: int = Field(ge=1, lt=2**63)
    project: str | None = None
    """The button that refuses has none."""


class ScheduleButton(BaseModel):
    schedule: Id
    save: bool


class ClickAction(BaseModel):
    value: QuestionButton | AccessButton | RequestButton | OfferButton | ScheduleButton


class ClickEvent(BaseModel):
    operator: Operator
    context: ClickContext
    action: ClickAction
