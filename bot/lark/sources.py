"""This module fetches what comes with a request for the core, and checks whether its message is unchanged."""

import asyncio
import contextlib
from pathlib import Path

from bot.lark import content
from bot.lark.api import Item, LarkApi
from bot.lark.attachments import Fetch
from bot.lark.discussion import DiscussionFetch
from bot.lark.errors import LarkError, Trouble
from bot.lark.events import Mention, Message, MessageEvent
from config.live import LiveConfig
from core.evidence import Gap, Source
from core.requests import late_messages
from storage.db.database import Database
from storage.queries import edits, folders, runs
from storage.values import Discussion, Materials, RequestContent, Unseen


class LarkSources:
    def __init__(self, db: Database, config: LiveConfig, api: LarkApi) -> None:
        self._db, self._config, self._api = db, config, api

    async def fetch(self, message_id: str, ask: RequestContent) -> Materials:
        folder = await self._files_folder(message_id) / message_id
        return await Fetch(self._db, self._api, folder, self._max_file_bytes).all_of(message_id, ask)

    async def fetch_discussion(self, unseen: Unseen) -> Discussion:
        folder = await self._files_folder(unseen.request_id) / f"{unseen.request_id}-earlier"
        return await DiscussionFetch(self._db, self._api, unseen, folder, self._max_file_bytes).run()

    @property
    def _max_file_bytes(self) -> float:
        return self._config.settings.chat.max_file_mb * 1e6

    async def _files_folder(self, message_id: str) -> Path:
        settings = self._config.settings
        project = await self._db.read(folders.project_of_message, message_id)
        with contextlib.suppress(OSError):  # Each file is then reported as one that could not be saved.
            await asyncio.to_thread(settings.shared_dir.mkdir, mode=0o700, exist_ok=True)
        return settings.shared_with(project) / "files"

    async def check(self, message_id: str, sender: str, chat_id: str, canonical: str) -> Source | Gap:
        try:
            item, *_ = await self._api.get_with_forwarded(message_id)
            mentions = await self._mentions_as_received(item)
        except LarkError as error:
            if error.trouble is Trouble.GONE:
                return Source.RECALLED
            may_pass = error.passing or error.trouble is Trouble.UNKNOWN_MESSAGE
            return Gap.SOURCE_UNREACHABLE if may_pass else Gap.SOURCE_FORBIDDEN
        if item.deleted:
            return Source.RECALLED
        if await self._db.read(runs.with_source, message_id):  # Nobody but this app can change its own card.
            return Source.SAME if (item.sender.id, item.chat_id) == (self._api.app_id, chat_id) else Source.CHANGED
        # Lark sets `updated` on messages that nobody edited, so only the content can tell.
        written = content.read(item.msg_type, item.content, mentions)
        if not (written and item.sender.id and item.chat_id):
            return Gap.SOURCE_UNREACHABLE
        if written.canonical != canonical:
            words = content.without_paragraphs(written.text)
            await self._db.write(edits.note, message_id, words)
        same = (item.sender.id, item.chat_id, written.canonical) == (sender, chat_id, canonical)
        return Source.SAME if same and not await self._has_other_files(item) else Source.CHANGED

    async def _mentions_as_received(self, item: Item) -> list[Mention]:
        """Undo the API's naming of bots by app id. Another bot is the same if its place and its name are."""
        mentions = item.mentions or []
        if not any(mention.by_app_id for mention in mentions):
            return mentions
        received = await self._as_received(item)
        first = {(it.key, it.name): it for it in (received and received.mentions) or [] if it.may_be_a_bot}
        first |= {
            (it.key, it.name): Mention(key=it.key, id=await self._api.bot_id())
            for it in mentions
            if it.open_id == self._api.app_id
        }
        return [first.get((it.key, it.name), it) if it.by_app_id else it for it in mentions]

    async def _has_other_files(self, item: Item) -> bool:
        """Lark does not promise to return a post's files at all, so their absence is no sign of an edit."""
        if not (now := content.listed_files(item.msg_type, item.content)):
            return False
        received = await self._as_received(item)
        return received is not None and set(now) != set(content.listed_files(received.message_type, received.content))

    async def _as_received(self, item: Item) -> Message | None:
        stored = await self._db.read(late_messages.message, item.message_id)
        return MessageEvent.model_validate(stored[1]).message if stored else None
