"""The chats that the page shows: what one person sees in them, and what they send."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from bot.demo import bubbles
from bot.demo.lark import LarkSimulator, Message
from bot.demo.lark.message import Json, card_buttons
from bot.demo.suggestions import Menu


@dataclass(frozen=True)
class Chat:
    id: str
    menu: Menu
    group: bool = False
    """In the demo's group, each message that answers no other begins a topic."""
    files: Callable[[], list[Json]] | None = None


@dataclass(frozen=True)
class Place:
    chat: Chat
    topic: str | None = None


@dataclass(frozen=True)
class Waiting:
    place: Place
    text: str
    sending: asyncio.Task[None]


@dataclass
class Person:
    sim: LarkSimulator
    id: str
    _waiting: dict[str, Waiting] = field(default_factory=dict)
    _in_order: defaultdict[str | None, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))

    def view(self, place: Place) -> Json:
        topics = self._topics(place.chat)
        links = {} if place.topic else {topic["root"]: topic for topic in topics}
        return {
            "messages": [
                bubbles.of(message, self.sim, self.id, before) | {"topic": links.get(message.id)}
                for message, before in _with_last_written(self._messages(place))
            ],
            "topics": topics,
            "asking": self._is_asked(place),
            "waiting": [{"id": key, "text": it.text} for key, it in self._waiting.items() if it.place == place],
        }

    async def post(self, place: Place, msg_type: str, content: Json, mention: bool = False) -> Message:
        chat = place.chat
        return await self.sim.post(
            msg_type,
            content,
            sender=self.id,
            chat=chat.id,
            group=chat.group,
            thread_id=place.topic,
            mention_bot=mention and chat.group,
        )

    async def suggest(self, place: Place, text: str) -> Message | None:
        """Send a suggestion. Any text would answer an open question, so then it waits until that is answered."""
        if text.startswith("/") or not self._is_asked(place):
            return await self.post(place, "text", {"text": text}, mention=True)
        if not any((it.place, it.text) == (place, text) for it in self._waiting.values()):
            key = secrets.token_hex(8)
            self._waiting[key] = Waiting(place, text, asyncio.create_task(self._send_when_answered(key)))
        return None

    def cancel(self, key: str) -> None:
        if waiting := self._waiting.pop(key, None):
            waiting.sending.cancel()

    def leave(self) -> None:
        for key in list(self._waiting):
            self.cancel(key)

    async def _send_when_answered(self, key: str) -> None:
        place = self._waiting[key].place
        async with self._in_order[place.topic]:
            while self._is_asked(place):
                await asyncio.sleep(0.1)
            await self.post(place, "text", {"text": self._waiting.pop(key).text}, mention=True)

    def _messages(self, place: Place) -> list[Message]:
        """A chat itself shows only the first message of each topic."""
        if place.topic:
            return self.sim.thread(place.topic)
        roots = {topic["root"] for topic in self._topics(place.chat)}
        return [it for it in self.sim.messages(place.chat.id) if not it.thread_id or it.id in roots]

    def _topics(self, chat: Chat) -> list[Json]:
        threads: dict[str, list[Message]] = {}
        for message in self.sim.messages(chat.id):
            if message.thread_id:
                threads.setdefault(message.thread_id, []).append(message)
        return [
            {"id": key, "root": root.id, "title": bubbles.excerpt(root), "replies": len(rest)}
            for key, (root, *rest) in threads.items()
        ]

    def _is_asked(self, place: Place) -> bool:
        """The buttons of a question pick a number, and those of an approval do not."""
        cards = (it.content for it in self.sim.messages(place.chat.id) if it.thread_id == place.topic)
        return any(isinstance(value.get("pick"), int) for card in cards for value in card_buttons(card).values())


def _with_last_written(messages: list[Message]) -> list[tuple[Message, str | None]]:
    """Pair each message with the id of the last one before it that a person wrote."""
    pairs: list[tuple[Message, str | None]] = []
    last = None
    for message in messages:
        pairs.append((message, last))
        last = last if message.from_bot else message.id
    return pairs
