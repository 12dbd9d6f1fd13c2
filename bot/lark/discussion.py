"""This module fetches what was said in a group or topic before a request. It saves the files, and stores nothing."""

import asyncio
import contextlib
import json
import time
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path

import structlog

from bot.chat import commands, everyday
from bot.lark import advice, content
from bot.lark.api import Item, LarkApi
from bot.lark.attachments import Fetch
from bot.lark.errors import MISSING_SCOPE, LarkError
from core.requests import discussion
from core.requests.discussion import Role
from core.turns import prompts
from storage.db.database import Database
from storage.queries import inbox, people
from storage.states import DiscussionGap, EntryKind
from storage.values import Discussion, GroupMessage, Unseen

log = structlog.get_logger()

LIST_SECONDS = 10
FILES_SECONDS = 60
MAX_LISTED = 300
"""This also counts the messages that are not passed on, such as the bot's own."""
MAX_FILES = 10
MAX_BYTES = 64_000
MAX_MESSAGE_BYTES = 8000
BEGINNING_CHARACTERS = 1000
"""JSON takes at most six bytes for a character, so a message that is cut to this length is within its limit."""


class DiscussionFetch:
    def __init__(self, db: Database, api: LarkApi, unseen: Unseen, folder: Path, max_file_bytes: float) -> None:
        self._db, self._api, self._unseen = db, api, unseen
        self._files = Fetch(db, api, folder, max_file_bytes, MAX_FILES, time.monotonic() + FILES_SECONDS)

    async def run(self) -> Discussion:
        try:
            async with asyncio.timeout(LIST_SECONDS):
                items, cut_short = await self._list()
        except TimeoutError:
            log.warning("discussion_not_read", chat=self._unseen.chat_id, error="the call took too long")
            return Discussion(gap=DiscussionGap.UNREACHABLE)
        except LarkError as error:
            log.warning("discussion_not_read", chat=self._unseen.chat_id, error=str(error), fix=advice.on(error))
            return Discussion(gap=_gap(error))
        return await self._describe(items, cut_short) if items else Discussion(cut_short=cut_short)

    async def _list(self) -> tuple[list[tuple[Item, Role]], bool]:
        """The second try asks for cards as summaries, since Lark may fail on a bundle if it is asked for more."""
        try:
            return await self._newest(cards=True)
        except LarkError as error:
            if not error.passing:
                raise
            await asyncio.sleep(error.retry_after)
            return await self._newest(cards=False)

    async def _newest(self, cards: bool) -> tuple[list[tuple[Item, Role]], bool]:
        """Return the messages to pass on, newest first, and whether there may be more."""
        unseen, after, before = self._unseen, self._unseen.after, self._unseen.before
        found: list[tuple[Item, Role]] = []
        listed, reached = 0, False
        start = after.sent_at - 1 if after else 0
        async for item in self._api.since(unseen.chat_id, unseen.topic, start, cards, until=before.sent_at):
            sent_at, listed = item.create_time / 1000, listed + 1
            # Among messages of the same millisecond, only Lark's order tells which came first.
            reached = reached or item.message_id == before.message_id or sent_at < before.sent_at
            if after and (item.message_id == after.message_id or sent_at < after.sent_at):
                break
            if reached and (role := await self._role(item)) is not Role.HANDLED:
                if len(found) == unseen.limit:
                    return found, True
                found.append((item, role))
            if listed == MAX_LISTED:
                return found, True
        return found, False

    async def _role(self, item: Item) -> Role:
        """The session knows its own answers, and those of another session are not for it."""
        ours = item.sender.id == self._api.app_id
        elsewhere = item.message_id in (self._unseen.before.message_id, self._unseen.quoted)
        if ours or elsewhere or item.deleted or item.msg_type == "system":
            return Role.HANDLED
        if self._reads_as_command(item) and await self._db.read(inbox.has, EntryKind.MESSAGE, item.message_id):
            return Role.HANDLED
        return await self._db.read(discussion.role_of, item.message_id, self._unseen.session_id)

    def _reads_as_command(self, item: Item) -> bool:
        mentions, names = item.mentions or [], (self._api.known_bot_id, self._api.app_id)
        bot = next((it.open_id for it in mentions if it.open_id in names), "")
        written = content.read(item.msg_type, item.content, mentions, bot)
        text = written.text if written else ""
        return bool(commands.parse(text) or everyday.command(text) or everyday.choice(text))

    async def _describe(self, items: list[tuple[Item, Role]], cut_short: bool) -> Discussion:
        """The newest messages come first, so that they get the room, the files and the time that there is."""
        await self._files.clear()
        names = await self._db.read(people.names_of, [item.sender.id for item, _ in items])
        messages: list[GroupMessage] = []
        images: list[str] = []
        size = 0
        for item, role in items:
            if size > MAX_BYTES - MAX_MESSAGE_BYTES:
                break
            known = len(self._files.images)
            message = await self._within_limit(await self._message(item, role, names.get(item.sender.id)))
            messages, images, size = [message, *messages], self._files.images[known:] + images, size + _size(message)
        shown = images if self._unseen.show_images else []
        return Discussion(tuple(messages), tuple(shown), cut_short or len(messages) < len(items))

    async def _message(self, item: Item, role: Role, known_name: str | None) -> GroupMessage:
        described = await self._files.describe(item)
        unreadable = [{"not_passed_on": item.msg_type[:40]}] if "not_passed_on" in described else []
        return GroupMessage(
            id=item.message_id,
            sender=item.sender.id,
            name=content.plain_name(item.sender.sender_name) or known_name,
            at=datetime.fromtimestamp(item.create_time // 1000, UTC).isoformat(),
            text=described.get("text", ""),
            attached=tuple(described.get("attached", unreadable)),
            replies_to=None if self._unseen.topic else item.parent_id,
            by_bot=item.sender.sender_type == "app",
            not_run=role is Role.NOT_RUN,
        )

    async def _within_limit(self, message: GroupMessage) -> GroupMessage:
        """A long message, such as a pasted log, goes into a file. Only its beginning stays in the prompt."""
        if _size(message) <= MAX_MESSAGE_BYTES:
            return message
        attached = json.dumps(message.attached, ensure_ascii=False, indent=1) if message.attached else ""
        whole, rest = f"{message.text}\n{attached}".strip(), {"not_passed_on": "the rest of this message"}
        with contextlib.suppress(OSError):
            rest = {"whole_message": str(await self._files.save_text(f"{message.id}.txt", whole))}
        return replace(message, text=whole[:BEGINNING_CHARACTERS], attached=(dict(rest),))


def _size(message: GroupMessage) -> int:
    return len(prompts.quote(asdict(message)).encode(errors="replace"))


def _gap(error: LarkError) -> DiscussionGap:
    if error.problem in MISSING_SCOPE:
        return DiscussionGap.SCOPE
    return DiscussionGap.UNREACHABLE if error.passing else DiscussionGap.REFUSED
