"""These values say what was asked, by whom, and what came with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from config.settings import Project
from storage.states import (
    DiscussionGap,
    Purpose,
)

PAYLOAD_CHARACTERS = 30_000

Granted = Mapping[str, Project]
"""These are the projects that someone may use in a chat, by name, in the order of the grants."""


@dataclass(frozen=True)
class Origin:
    """This identifies one message, its sender and its place."""

    entry_id: int
    message_id: str
    sender: str
    chat_id: str
    topic: str
    in_group: bool
    sent_at: float

    @property
    def group(self) -> str | None:
        return self.chat_id if self.in_group else None


@dataclass(frozen=True)
class Attachment:
    kind: str
    """This is "image", "file", "voice", "card", or "bundle" for forwarded messages. No other can be passed on."""
    key: str = ""
    name: str = ""
    message: str = ""
    """If the request has several messages, this is the id of the one that it came in."""


@dataclass(frozen=True)
class SourceMessage:
    """This is one of the messages that make up a request."""

    id: str
    canonical: str
    sent_at: float = 0


@dataclass(frozen=True)
class Basis:
    """A request made by Run or Fix acts on this plan or review, as its card showed it."""

    purpose: Purpose
    result: dict[str, Any]


@dataclass(frozen=True)
class RequestContent:
    """This is what a request asks for."""

    text: str
    """The agent reads this text."""
    canonical: str
    """This is equal for two readings of one message, and for two messages that say the same."""
    attachments: tuple[Attachment, ...] = ()
    quoted: str | None = None
    """This is the id of the message that the request replies to."""
    compact: bool = False
    """This is True for /compact, which is not a task."""
    purpose: Purpose = Purpose.TASK
    basis: Basis | None = None
    wordless: bool = False
    """The sender has only attached something, and the text stands in for that."""
    joined: tuple[SourceMessage, ...] = ()
    """If several messages were joined, this has all of them in the order in which they were sent."""
    event: str | None = None
    """Only a run has this. It says what has happened, and may be empty."""
    payload: str = ""
    """This is the body of the call to a trigger. It is only data."""

    def messages(self, source_id: str) -> tuple[SourceMessage, ...]:
        """Return the messages that this is made of, given the source of its request."""
        return self.joined or (SourceMessage(source_id, self.canonical),)

    def asks_the_same_as(self, other: "RequestContent") -> bool:
        """The same words about another quoted message or file ask something else. So do two bundles, or two cards."""
        opaque = any(each.kind in ("bundle", "card") for each in self.attachments)
        keys, other_keys = ([each.key for each in it.attachments if each.key] for it in (self, other))
        if opaque or (self.quoted, self.purpose, keys) != (other.quoted, other.purpose, other_keys):
            return False
        return self.canonical.casefold().split() == other.canonical.casefold().split()

    @property
    def is_run(self) -> bool:
        return self.event is not None

    @property
    def has_long_payload(self) -> bool:
        """Say whether the prompt has only the payload's beginning, so that the whole must be given as a file."""
        return len(self.payload) > PAYLOAD_CHARACTERS

    @property
    def needs_fetching(self) -> bool:
        return bool(self.attachments or self.quoted or self.has_long_payload)

    @property
    def argument(self) -> str:
        """Return the text that follows a command's name."""
        return self.text.partition(" ")[2]

    @property
    def excerpt(self) -> str:
        """Return enough of the text to recognise the request in a list."""
        line = ("▶ " if self.basis else "") + " ".join(self.text.split())
        return line if len(line) <= 60 else line[:59] + "…"


@dataclass(frozen=True)
class Position:
    """This is a message's place in its chat."""

    message_id: str
    sent_at: float


@dataclass(frozen=True)
class Unseen:
    """This names the part of a group or topic that a session has not seen. Neither end belongs to it."""

    request_id: str
    session_id: int
    chat_id: str
    topic: str
    after: Position | None
    before: Position
    quoted: str | None
    """The request brings this message anyway."""
    limit: int
    show_images: bool
    """If this is False, an image is only saved as a file."""


@dataclass(frozen=True)
class GroupMessage:
    id: str
    sender: str
    name: str | None
    at: str
    text: str
    attached: tuple[dict[str, Any], ...] = ()
    replies_to: str | None = None
    by_bot: bool = False
    not_run: bool = False
    """It was a request to this session, and ended before the agent saw it."""


@dataclass(frozen=True)
class Discussion:
    """These messages came before a request in its group or topic, oldest first."""

    messages: tuple[GroupMessage, ...] = ()
    images: tuple[str, ...] = ()
    cut_short: bool = False
    """Still earlier messages were left out, because of a limit."""
    gap: DiscussionGap | None = None
    erased: bool = False


@dataclass(frozen=True)
class Materials:
    """These came with a request's text, and are fetched for its first turn."""

    data: dict[str, object]
    """The agent gets this: the quoted and forwarded messages, where each file is, and what is missing."""
    images: tuple[str, ...] = ()
    left_out: tuple[tuple[str, str], ...] = ()
    """Each pair names a thing that could not be passed on, and says why."""
    discussion: Discussion | None = None
