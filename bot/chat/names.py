"""This module learns the names of the people who address the bot, and of those whom they mention.

An event does not name its sender. Lark does when the message is fetched, which needs no scope for contacts.
"""

import asyncio
import time

import structlog

from bot.lark.api import LarkApi
from bot.lark.content import plain_name
from bot.lark.errors import LarkError, TimedOut, Trouble
from bot.lark.events import Message
from storage.db.database import Database
from storage.queries import people

log = structlog.get_logger()

ANSWER_SECONDS = 2
"""The chat's inbox waits for the answer."""
FRESH_SECONDS = 30 * 86400
OUTAGE_PAUSE_SECONDS = 600
REFUSAL_PAUSE_SECONDS = 86400
MAX_MENTIONS = 20


class Names:
    def __init__(self, db: Database, api: LarkApi) -> None:
        self._db, self._api = db, api
        self._paused: dict[str, float] = {}
        """This says until when Lark is not asked about a chat in which a call failed, or a person it did not name."""

    async def learn(self, sender: str, message: Message) -> None:
        """Store the names that are missing. If Lark does not give one, the person's id is used in its place."""
        mentions = [it for it in message.mentions or [] if it.open_id.startswith("ou_") and it.mentioned_type != "bot"]
        names = {it.open_id: name for it in mentions[:MAX_MENTIONS] if (name := plain_name(it.name))}
        if names:
            known = await self._db.read(people.names_of, names)
            names = {person: name for person, name in names.items() if person not in known}
        if await self._is_due(sender, message.chat_id) and (name := await self._fetch(sender, message)):
            names[sender] = name
        if names:
            await self._db.write(people.remember, names)

    async def _is_due(self, sender: str, chat_id: str) -> bool:
        if max(self._paused.get(sender, 0), self._paused.get(chat_id, 0)) > time.time():
            return False
        return await self._db.read(people.confirmed_at, sender) < time.time() - FRESH_SECONDS

    async def _fetch(self, sender: str, message: Message) -> str:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                item = await self._api.get_with_sender_name(message.message_id)
        except (LarkError, TimeoutError) as cause:
            error = cause if isinstance(cause, LarkError) else TimedOut()
            log.info("name_not_fetched", chat=message.chat_id, person=sender, error=str(error))
            passing = error.passing or error.trouble in (Trouble.GONE, Trouble.UNKNOWN_MESSAGE)
            self._pause(message.chat_id, OUTAGE_PAUSE_SECONDS if passing else REFUSAL_PAUSE_SECONDS)
            return ""
        if not (name := plain_name(item.sender.sender_name) if item.sender.id == sender else ""):
            self._pause(sender, REFUSAL_PAUSE_SECONDS)
        return name

    def _pause(self, key: str, seconds: float) -> None:
        now = time.time()
        self._paused = {other: until for other, until in self._paused.items() if until > now} | {key: now + seconds}
