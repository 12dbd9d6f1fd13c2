"""The catch-up worker fetches the messages whose events may not have come.

They go through the same intake as events, so a message that is also delivered counts once.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Any

import structlog

from bot.lark import advice
from bot.lark.api import Item, LarkApi
from bot.lark.errors import LarkError
from bot.lark.intake import Intake
from core.inbox import catch_up
from storage.db.database import Database
from storage.queries import catch_up_ranges, inbox
from storage.queries.inbox import Arrival
from storage.states import EntryKind
from storage.tables import CatchUpRange

log = structlog.get_logger()

MAX_MESSAGES = 2000
MAX_ATTEMPTS = 14  # The waits double, so this lasts some hours.
OTHER_TOPICS = 3
READ_SECONDS = 5
ON_ITS_WAY_SECONDS = 10
"""The event of a message that is younger than this may still come."""


class CatchUpWorker:
    def __init__(self, db: Database, api: LarkApi, intake: Intake, on_missed: Callable[[str, int], None]) -> None:
        """`on_missed` is told the chat in which a routine check has found messages, and how many."""
        self._db, self._api, self._intake, self._on_missed = db, api, intake, on_missed

    async def step(self, place: tuple[str, str]) -> None:
        if not (span := await self._db.read(catch_up_ranges.due, place)):
            return
        try:
            bot_id, items = await self._api.bot_id(), await self._listed(span)
        except LarkError as error:
            log.warning("catch_up_failed", chat=span.chat_id, error=str(error), fix=advice.on(error))
            again = time.time() + 2**span.attempts if error.passing and span.attempts < MAX_ATTEMPTS else None
            await self._db.write(catch_up.settle, span, False, again)
            return
        if not span.topic and (topics := self._topics(span, items, bot_id)):
            await self._db.write(catch_up.open_topics, span, topics)
        overdue = [item.message_id for item in items if item.create_time / 1000 < time.time() - ON_ITS_WAY_SECONDS]
        unknown = await self._db.read(inbox.lacking, overdue) if catch_up_ranges.is_routine(span) else []
        for item in reversed(items):
            await self._take_in(item, span, bot_id)
            await asyncio.sleep(0)  # Yield, because most of a group's messages are dropped without an await.
        if unknown and (missed := len(unknown) - len(await self._db.read(inbox.lacking, unknown))):
            self._on_missed(span.chat_id, missed)
        with contextlib.suppress(TimeoutError):  # The missed messages should take effect before any turn starts.
            async with asyncio.timeout(READ_SECONDS):
                while await self._db.read(inbox.oldest, span.chat_id):
                    await asyncio.sleep(0.02)
        await self._db.write(catch_up.settle, span, done=True, cut_short=len(items) == MAX_MESSAGES)

    def _topics(self, span: CatchUpRange, items: list[Item], bot_id: str) -> set[str]:
        """Each topic costs a call. Of those that began without the bot, only the newest few are read."""
        heads = [item for item in items if item.thread_id]
        ours = {bot_id, self._api.app_id}
        named = [it for it in heads if not span.in_group or any(each.open_id in ours for each in it.mentions or [])]
        return {it.thread_id for it in (*named, *heads[:OTHER_TOPICS]) if it.thread_id}

    async def _listed(self, span: CatchUpRange) -> list[Item]:
        items, since = [], max(span.since, time.time() - catch_up.MAX_DAYS * 86400)
        async for item in self._api.since(span.chat_id, span.topic, since, cards=False):
            items.append(item)
            if len(items) == MAX_MESSAGES:
                log.warning("catch_up_cut_short", chat=span.chat_id, messages=MAX_MESSAGES)
                break
        return items

    async def _take_in(self, item: Item, span: CatchUpRange, bot_id: str) -> None:
        if not item.deleted:
            try:
                await self._intake.take_message(_as_event(item, span, bot_id, self._api.app_id), listed=True)
            except ValueError:  # The error is not logged, because its text would quote the message.
                log.warning("message_unreadable", chat=span.chat_id, message=item.message_id)
        elif await self._db.read(inbox.is_source, item.message_id):
            await self._db.write_event(
                inbox.receive, Arrival.of(EntryKind.RECALL, item.message_id, span.chat_id, item.raw)
            )


def _as_event(item: Item, span: CatchUpRange, bot_id: str, app_id: str) -> dict[str, Any]:
    ours = {"id": bot_id, "mentioned_type": "bot"}
    mentions = [
        mention.model_dump() | (ours if mention.open_id in (bot_id, app_id) else {"mentioned_type": "user"})
        for mention in item.mentions or []
    ]
    message = item.model_dump(include={"message_id", "chat_id", "thread_id", "parent_id", "root_id", "create_time"})
    message |= {"chat_type": "group" if span.in_group else "p2p", "message_type": item.msg_type}
    return {
        "sender": {"sender_id": {"open_id": item.sender.id}} | item.sender.model_dump(exclude={"id"}),
        "message": message | {"content": item.content, "mentions": mentions},
    }
