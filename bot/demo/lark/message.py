"""This module defines a chat message, and the text that a reader sees in it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

EVERYONE = "all"


@dataclass(frozen=True)
class Mention:
    key: str  # This is the placeholder in the content, such as @_user_1 or @_all.
    id: str  # This is an open id, or EVERYONE.
    name: str


@dataclass(eq=False, kw_only=True)
class Message:
    id: str
    chat: str
    sender: str
    sender_type: str
    from_bot: bool  # This is true only for the simulated app. Other bots just have the sender type "bot".
    msg_type: str
    versions: list[Json]
    mentions: list[Mention]
    created: float
    changed: float | None = None
    reply_to: str | None = None  # This is the message that was answered, which parent_id hides inside a thread.
    parent_id: str | None = None
    root_id: str | None = None
    thread_id: str | None = None
    recalled: bool = False
    reactions: list[str] = field(default_factory=list)
    forwarded: list["Message"] = field(default_factory=list)

    @property
    def content(self) -> Json:
        return self.versions[-1]

    @property
    def text(self) -> str:
        """Return what a reader sees, with Markdown left as its source."""
        names = {mention.key: f"@{mention.name}" for mention in self.mentions}
        return re.sub(r"@_user_\d+", lambda key: names.get(key[0], key[0]), "\n".join(self._lines()))

    def _lines(self) -> Iterator[str]:
        if self.msg_type == "interactive":
            yield from card_texts(self.content)
        elif self.msg_type == "post":
            post = unwrap(self.content)
            if post.get("title"):
                yield post["title"]
            for row in post.get("content", []):
                yield "".join(node_text(node) for node in row)
        else:
            yield self.content.get("text", "")


def unwrap(post: Json) -> Json:
    """Return a post without the locale wrapper that senders put around it."""
    return post if "content" in post else next(iter(post.values()), {})


def node_text(node: Json) -> str:
    return str(node.get("user_id" if node.get("tag") == "at" else "text", ""))


def card_elements(part: object) -> Iterator[Json]:
    """Yield every tagged object in a card, however deeply it is nested."""
    if isinstance(part, dict):
        if "tag" in part:
            yield part
        part = list(part.values())
    if isinstance(part, list):
        for child in part:
            yield from card_elements(child)


def card_texts(card: Json) -> list[str]:
    visible = [card.get("header"), card.get("body"), card.get("elements")]
    return [str(element["content"]) for element in card_elements(visible) if "content" in element]


def card_buttons(card: Json) -> dict[str, Json]:
    """Return the value that each button sends back, by its label."""
    buttons = (element for element in card_elements(card) if element["tag"] == "button")
    return {button["text"]["content"]: button["behaviors"][0]["value"] for button in buttons}
