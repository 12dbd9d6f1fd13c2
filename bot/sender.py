"""Getting one reply part into its chat, once."""

import asyncio
import hashlib
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

from bot.lark import verify
from bot.lark.api import Item, LarkApi
from bot.lark.errors import LarkError, Trouble, retried
from bot.lark.shapes import Outgoing
from storage import outbox, parcels
from storage.database import Database
from storage.notices import IN_THE_CHAT
from storage.outbox import Delivery
from storage.states import NoticeKind

CLOCK_SKEW_SECONDS = 300
SENDS_PER_SECOND = 4  # Lark allows five in a chat, shared with any other bot there
MAX_IMAGE_BYTES = 10 * 1000 * 1000
_IMAGES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".webp")


class Placed(NamedTuple):
    message_id: str
    shown_at: float | None
    """By Lark's clock."""
    parent_id: str | None
    topic: str | None


class Sender:
    def __init__(self, db: Database, api: LarkApi) -> None:
        self._db, self._api = db, api
        self._recent: dict[str, deque[float]] = {}

    @retried
    async def place(self, delivery: Delivery, message: Outgoing) -> Placed:
        notice, card = delivery.notice, delivery.replaces
        if card and card.message_id and message.msg_type == "interactive":
            try:
                await self._api.patch(card.message_id, message)
                return Placed(card.message_id, card.shown_at, card.parent_id, None)
            except LarkError as error:  # a card that is too old to change, or was removed, gets a successor
                if error.passing or notice.kind.aside or notice.kind is NoticeKind.PROPOSAL:  # unless it is no news
                    raise
        await self._pace(notice.chat_id)
        opening = notice.kind is NoticeKind.NEW_TOPIC
        try:
            if notice.reply_to != IN_THE_CHAT:
                sent = await self._api.reply(notice.reply_to, message, delivery.reply.uuid, in_thread=opening)
                return _placed(sent, notice.reply_to)
        except LarkError as error:
            if error.trouble not in (Trouble.GONE, Trouble.UNKNOWN_MESSAGE) or notice.kind.aside:
                raise
        if notice.topic and not opening and (placed := await self._place_in_topic(delivery, message)):
            return placed
        return _placed(await self._api.create(notice.chat_id, message, delivery.reply.uuid), None)

    async def _place_in_topic(self, delivery: Delivery, message: Outgoing) -> Placed | None:
        """The only way into a topic is to reply to one of its messages."""
        try:
            async for item in self._api.since(delivery.notice.chat_id, delivery.notice.topic, 0, cards=False):
                if not item.deleted:
                    sent = await self._api.reply(item.message_id, message, delivery.reply.uuid)
                    return _placed(sent, item.message_id)
        except LarkError as error:
            if error.passing:
                raise
        return None

    async def find(self, delivery: Delivery, message: Outgoing) -> Placed | None:
        """Once Lark has forgotten the uuid, only the chat can say whether a send in doubt arrived."""
        notice = delivery.notice
        start = (notice.at if notice.doubtful else delivery.reply.trying_since or 0) - CLOCK_SKEW_SECONDS
        topics = {notice.topic, ""}
        if notice.kind is NoticeKind.NEW_TOPIC and notice.reply_to != IN_THE_CHAT:
            topics.add((await self._api.get(notice.reply_to)).thread_id or "")
        for topic in topics:
            async for item in self._api.since(notice.chat_id, topic, start):
                for parent_id in (notice.reply_to, None):
                    verdict, _ = verify.judge(item, message, self.address(delivery, parent_id))
                    if verdict.verified and not await self._db.read(outbox.is_known, item.message_id):
                        return _placed(item, parent_id)
        return None

    @retried
    async def upload(self, delivery: Delivery, message: Outgoing) -> Outgoing:
        """Nobody sees an upload, so it can be repeated. Returns the message that shows it."""
        file = message.content
        parcel = None if "text" in file else await self._db.read(parcels.fetch, delivery.notice.card)
        data, digest = await asyncio.to_thread(_read, file, parcel)
        about = {"file_name": file["name"], "sha256": digest}
        if file["name"].lower().endswith(_IMAGES) and len(data) <= MAX_IMAGE_BYTES:
            try:
                return Outgoing("image", {"image_key": await self._api.upload_image(data)}, about)
            except LarkError as error:  # it may be no image after all
                if error.trouble is not Trouble.REFUSED:
                    raise
        return Outgoing("file", {"file_key": await self._api.upload_file(file["name"], data)}, about)

    def address(self, delivery: Delivery, parent_id: str | None) -> verify.Address:
        return verify.Address(self._api.app_id, delivery.notice.chat_id, delivery.notice.topic, parent_id)

    async def _pace(self, chat_id: str) -> None:
        now = time.monotonic()
        self._recent = {chat: times for chat, times in self._recent.items() if times[-1] > now - 1}
        times = self._recent.setdefault(chat_id, deque(maxlen=SENDS_PER_SECOND))
        times.append(at := max(now, times[0] + 1) if len(times) == SENDS_PER_SECOND else now)
        await asyncio.sleep(at - now)


def _read(file: dict[str, str], parcel: bytes | None) -> tuple[bytes, str]:
    """Return a file's bytes and their digest."""
    data = file["text"].encode() if "text" in file else parcel or Path(file["path"]).read_bytes()
    return data, hashlib.sha256(data).hexdigest()


def _placed(item: Item, parent_id: str | None) -> Placed:
    return Placed(item.message_id, item.create_time / 1000, parent_id, item.thread_id)
