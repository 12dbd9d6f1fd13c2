"""The catch-up worker fetches the messages that were sent while Carryon was not listening.

Lark stops trying to deliver those after seven hours. They go through the same intake as events, so a message that is
also delivered counts once.
"""

import asyncio
import contextlib
import time
from pathlib import Path
from typing import Any

import structlog

from bot.lark.api import Item, LarkApi
from bot.lark.errors import LarkError, Trouble
from bot.lark.intake import Intake
from core import retry
from core.inbox import catch_up
from core.replies import outbox
from storage.db.database import Database
from storage.db.retries import PROMPT_SECONDS
from storage.queries import catch_up_ranges, inbox
from storage.queries.inbox import Arrival
from storage.states import EntryKind
from storage.tables import CatchUpRange

log = structlog.get_logger()

MAX_DAYS = 7
MAX_MESSAGES = 2000
MARK_SECONDS = 60
MAX_ATTEMPTS = 14  # The waits double, so this lasts some hours.
READ_SECONDS = 5


class CatchUpWorker:
    def __init__(self, db: Database, api: LarkApi, mark: Path, intake: Intake) -> None:
        """`mark` is a file whose modification time says when Carryon was last known to be listening."""
        self._db, self._api, self._mark, self._intake = db, api, mark, intake

    async def listening_again(self) -> None:
        while pause := await retry.attempt(self._db, "gaps", "open", self._open_ranges):
            await asyncio.sleep(min(pause, PROMPT_SECONDS))
        self.still_listening()

    async def _open_ranges(self) -> None:
        if self._mark.exists():
            await self._db.write(catch_up.open_all, self._mark.stat().st_mtime)
        await self._db.write(outbox.retry_now)  # Lark may be back, or the app's secret may have been corrected.

    def still_listening(self) -> None:
        with contextlib.suppress(OSError):
            self._mark.touch()

    async def follow_webhook(self) -> None:
        while True:
            before = time.time()
            await asyncio.sleep(MARK_SECONDS)
            if time.time() - before > 2 * MARK_SECONDS:  # The machine was asleep.
                await self.listening_again()
            self.still_listening()

    async def step(self, place: tuple[str, str]) -> None:
        if not (span := await self._db.read(catch_up_ranges.due, place)):
            return
        try:
            bot_id = await self._api.bot_id()
            for item in reversed(await self._missed(span)):
                await self._take_in(item, span, bot_id)
                await asyncio.sleep(0)  # Yield, because most of a group's messages are dropped without an await.
        except LarkError as error:
            log.warning("catch_up_failed", chat=span.chat_id, error=str(error))
            again = time.time() + 2**span.attempts if error.passing and span.attempts < MAX_ATTEMPTS else None
            await self._db.write(catch_up.settle, span, not error.passing and error.trouble is not Trouble.SETUP, again)
            return
        with contextlib.suppress(TimeoutError):  # The missed messages should take effect before any turn starts.
            async with asyncio.timeout(READ_SECONDS):
                while await self._db.read(inbox.oldest, span.chat_id):
                    await asyncio.sleep(0.02)
        await self._db.write(catch_up.settle, span, done=True)

    async def _missed(self, span: CatchUpRange) -> list[Item]:
        items, since = [], max(span.since, time.time() - MAX_DAYS * 86400)
        async for item in self._api.since(span.chat_id, span.topic, since, cards=False):
            items.append(item)
            if len(items) == MAX_MESSAGES:
                log.warning("catch_up_cut_short", chat=span.chat_id, messages=MAX_MESSAGES)
                break
        return items

    async def _take_in(self, item: Item, span: CatchUpRange, bot_id: str) -> None:
        if item.thread_id and not span.topic:  # A chat's listing has only each topic's first message.
            await self._db.write(catch_up.open_one, span.chat_id, item.thread_id, span.in_group, span.since)
        if not item.deleted:
            try:
                await self._intake.take_message(_as_event(item, span, bot_id))
            except ValueError:  # The error is not logged, because its text would quote the message.
                log.warning("message_unreadable", chat=span.chat_id, message=item.message_id)
        elif await self._db.read(inbox.has, EntryKind.MESSAGE, item.message_id):
            await self._db.write_event(
                inbox.receive, Arrival.of(EntryKind.RECALL, item.message_id, span.chat_id, item.raw)
            )


def _as_event(item: Item, span: CatchUpRange, bot_id: str) -> dict[str, Any]:
    mentions = [
        mention.model_dump() | {"mentioned_type": "bot" if mention.open_id == bot_id else "user"}
        for mention in item.mentions or []
    ]
    message = item.model_dump(include={"message_id", "chat_id", "thread_id", "parent_id", "create_time"})
    message |= {"chat_type": "group" if span.in_group else "p2p", "message_type": item.msg_type}
    return {
        "sender": {"sender_id": {"open_id": item.sender.id}, "sender_type": item.sender.sender_type},
        "message": message | {"content": item.content, "mentions": mentions},
    }
