"""This module sends one part of a reply to its chat, without duplicates."""

import asyncio
import hashlib
from pathlib import Path
from typing import NamedTuple

import structlog

from bot.lark import clicks, verify
from bot.lark.api import Item, LarkApi
from bot.lark.errors import LarkError, Trouble
from bot.lark.events import is_person
from bot.lark.messages import Outgoing
from bot.lark.pace import Pace
from core.answers import images
from core.replies import notify
from core.replies.notify import IN_THE_CHAT
from core.runs import announcement
from storage.db.database import Database
from storage.queries import outgoing_files, replies
from storage.queries.replies import Delivery
from storage.states import NoticeKind, Verdict
from storage.tables import Notice

log = structlog.get_logger()

CLOCK_SKEW_SECONDS = 300
OTHER_TARGETS = 3
MAX_IMAGE_BYTES = 10 * 1000 * 1000


class Placed(NamedTuple):
    message_id: str
    shown_at: float | None
    """This time is from Lark's clock."""
    parent_id: str | None
    topic: str | None
    chat_id: str = ""


class StaleReply(Exception):
    """The part's content became outdated while it waited for the rate limit."""


class ReplySender:
    def __init__(self, db: Database, api: LarkApi) -> None:
        self._db, self._api = db, api
        self._pace = Pace()

    async def place(self, delivery: Delivery, message: Outgoing) -> Placed:
        notice, card = delivery.notice, delivery.replaces
        if card and card.message_id and message.msg_type == "interactive":
            await clicks.wait_for_responses(self._db, notice.chat_id, card.message_id)
            try:
                await self._api.patch(card.message_id, message)
                return Placed(card.message_id, card.shown_at, card.parent_id, None)
            # A card that is too old to change, or was removed, is replaced by a new message.
            except LarkError as error:
                # These updates are not worth a new message.
                if error.passing or notice.kind.aside or notice.kind is NoticeKind.PROPOSAL:
                    raise
        await self._wait_for_rate_limit(notice)
        opening = notice.kind.opens_topic
        try:
            if notice.reply_to != IN_THE_CHAT:
                sent = await self._api.reply(notice.reply_to, message, delivery.reply.uuid, in_thread=opening)
                return _placed(sent, notice.reply_to)
        except LarkError as error:
            if not error.may_be_the_target or notice.kind.aside or notice.kind is NoticeKind.RUN_TOPIC:
                raise
        if notice.topic and not opening and (placed := await self._place_in_topic(delivery, message)):
            return placed
        to = await self._db.read(announcement.addressee, notice)
        return _placed(await self._api.create(to, message, delivery.reply.uuid), None)

    async def _place_in_topic(self, delivery: Delivery, message: Outgoing) -> Placed | None:
        """Reply to another of the topic's newest messages, because a reply is the only way to post in a topic."""
        for target in await self._other_targets(delivery.notice):
            try:
                return _placed(await self._api.reply(target, message, delivery.reply.uuid), target)
            except LarkError as error:
                if not error.may_be_the_target:
                    raise
        return None

    async def _other_targets(self, notice: Notice) -> list[str]:
        targets = []
        try:
            async for item in self._api.since(notice.chat_id, notice.topic, 0, cards=False):
                if not item.deleted and item.message_id != notice.reply_to:
                    targets.append(item.message_id)
                if len(targets) == OTHER_TARGETS:
                    break
        except LarkError as error:
            if error.passing:
                raise
        return targets

    async def find(self, delivery: Delivery, message: Outgoing) -> Placed | None:
        """Search the chat for a send whose outcome is unknown.

        Once Lark has forgotten the uuid, nothing else can tell.
        """
        notice = delivery.notice
        if is_person(notice.chat_id):  # Lark lists a chat only by its own id. A second copy of a card does no harm.
            return None
        start = (notice.at if notice.doubtful else delivery.reply.trying_since or 0) - CLOCK_SKEW_SECONDS
        topics = {notice.topic, ""}
        if notice.kind.opens_topic and notice.reply_to != IN_THE_CHAT:
            topics.add((await self._api.get(notice.reply_to)).thread_id or "")
        for topic in topics:
            async for item in self._api.since(notice.chat_id, topic, start):
                for parent_id in (notice.reply_to, None):
                    verdict, _ = await self.judge(item, delivery, message, parent_id)
                    if verdict.verified and not await self._db.read(replies.is_known, item.message_id):
                        return _placed(item, parent_id)
        return None

    async def upload(self, delivery: Delivery, message: Outgoing) -> Outgoing:
        """Upload a file, and return the message that shows it. Nobody sees an upload, so it is safe to repeat."""
        file = message.content
        stored = None if "text" in file else await self._db.read(outgoing_files.fetch, delivery.notice.card)
        data, digest = await asyncio.to_thread(_read, file, stored)
        about = {"file_name": file["name"], "sha256": digest}
        if file["name"].lower().endswith(images.SUFFIXES) and len(data) <= MAX_IMAGE_BYTES:
            try:
                return Outgoing("image", {"image_key": await self._api.upload_image(data)}, about)
            except LarkError as error:  # The file may not be an image after all.
                if error.trouble is not Trouble.REFUSED:
                    raise
        return Outgoing("file", {"file_key": await self._api.upload_file(file["name"], data)}, about)

    async def judge(
        self, item: Item, delivery: Delivery, message: Outgoing, parent_id: str | None
    ) -> tuple[Verdict, str | None]:
        """Compare the item with the sent message. This runs in a thread, because some Markdown is slow to parse."""
        address = verify.Address(self._api.app_id, delivery.notice.chat_id, delivery.notice.topic, parent_id)
        try:
            return await asyncio.to_thread(verify.judge, item, message, address)
        except Exception:
            log.exception("reply_not_judged", uuid=delivery.reply.uuid)
            return Verdict.UNREADABLE, "content"

    async def _wait_for_rate_limit(self, notice: Notice) -> None:
        """Wait for the rate limit. Raise `Outdated` for a receipt that is outdated before the wait or after it."""
        if notify.is_urgent(notice):
            return await self._pace.wait(notice.chat_id, urgent=True)
        if not await self._db.read(notify.is_outdated, notice):
            await self._pace.wait(notice.chat_id, urgent=False)
            if not await self._db.read(notify.is_outdated, notice):
                return None
        raise StaleReply


def _read(file: dict[str, str], stored: bytes | None) -> tuple[bytes, str]:
    """Return a file's bytes and their digest."""
    data = file["text"].encode() if "text" in file else stored or Path(file["path"]).read_bytes()
    return data, hashlib.sha256(data).hexdigest()


def _placed(item: Item, parent_id: str | None) -> Placed:
    return Placed(item.message_id, item.create_time / 1000, parent_id, item.thread_id, item.chat_id)
