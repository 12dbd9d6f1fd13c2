"""These rules say when a group's message is meant for the bot although it does not mention the bot.

That is so for a reply to one of the bot's messages and, with `chat.follow_topics`, in a topic that has a session.
The intake applies them to events and to caught-up messages alike, and the inbox worker applies them again.
"""

import contextlib
import math
import time
from pathlib import Path

from pydantic import ValidationError

from bot.lark import content
from bot.lark.dropped import Dropped
from bot.lark.events import Message, MessageEvent
from config.live import LiveConfig
from config.settings import Settings
from core.access import rule
from storage.db.database import Database, Tx
from storage.queries import access, inbox, replies, sessions


def is_implied(tx: Tx, event: MessageEvent, settings: Settings, app_id: str) -> bool:
    """In a topic, Lark does not say which message a reply answers, so only `follow_topics` can apply there."""
    message = event.message
    if not _may_be_for_the_bot(message):
        return False
    if not message.thread_id:
        return bool(message.parent_id and replies.is_known(tx, message.parent_id))
    project = _project_of_topic(tx, message) if settings.chat.follow_topics else None
    return project is not None and project in _projects_of_sender(tx, event, settings, app_id)


class Unmentioned:
    """This decides for the intake which of these messages are stored.

    A listing finds a message again after it was passed over. It must not run then, even if the config has changed.
    """

    def __init__(self, db: Database, config: LiveConfig, app_id: str) -> None:
        self._db, self._config, self._app_id = db, config, app_id
        self._passed_over = Dropped(config.settings.data_dir / "passed_over.json")
        self._following = _SwitchedOn(config.settings.data_dir / "following_topics")
        self.note_config()

    def note_config(self) -> None:
        """Note whether topics are followed now, so that the next start knows from when on it may catch up."""
        self._following.since(self._config.settings.chat.follow_topics)

    async def counts(self, event: MessageEvent, listed: bool) -> bool:
        message, sender = event.message, event.sender.sender_id.open_id or ""
        if not message.thread_id:
            settings = self._config.settings
            return bool(message.parent_id) and await self._db.read(is_implied, event, settings, self._app_id)
        settings, sent_at = await self._config.current(), message.create_time / 1000
        since = self._following.since(settings.chat.follow_topics)
        if not settings.chat.follow_topics or not _may_be_for_the_bot(message):
            return False
        if listed and (sent_at < since or self._passed_over.covers(sender, message.thread_id, sent_at)):
            return False
        followed, granted = await self._db.read(self._standing, event, settings)
        if followed and not granted:
            self._passed_over.add(sender, message.thread_id, sent_at)
        return followed and granted

    def _standing(self, tx: Tx, event: MessageEvent, settings: Settings) -> tuple[bool, bool]:
        """Say whether the topic has a session or is about to get one, and whether the sender may use it."""
        project = _project_of_topic(tx, event.message)
        if not project and not _has_unread(tx, event.message):
            return False, False
        projects = _projects_of_sender(tx, event, settings, self._app_id)
        return True, project in projects if project else bool(projects)


class _SwitchedOn:
    """This remembers, across restarts, since when a setting has been on."""

    def __init__(self, file: Path) -> None:
        self._file, self._since = file, math.inf
        with contextlib.suppress(OSError, ValueError):
            self._since = float(file.read_text())

    def since(self, on: bool) -> float:
        if on != (self._since < math.inf):
            self._since = time.time() if on else math.inf
            with contextlib.suppress(OSError):
                self._file.write_text(str(self._since))
        return self._since


def _may_be_for_the_bot(message: Message) -> bool:
    """A sticker asks for nothing, and a message that begins with a mention is meant for the one that it mentions."""
    mentions = message.mentions or []
    written = content.read(message.message_type, message.content, mentions) if "@_" in message.content else None
    others = ("@_all", *(f"@{mention.open_id}" for mention in mentions))
    return message.message_type != "sticker" and not (written and written.canonical.startswith(others))


def _project_of_topic(tx: Tx, message: Message) -> str | None:
    """Return None if the topic had no session when the message was sent."""
    found = sessions.project_and_start(tx, message.chat_id, message.thread_id or "")
    return found[0] if found and found[1] <= message.create_time / 1000 else None


def _projects_of_sender(tx: Tx, event: MessageEvent, settings: Settings, app_id: str) -> set[str]:
    member = access.is_own_tenant(tx, app_id, event.sender.tenant_key)
    return set(rule.granted(tx, settings, event.sender.sender_id.open_id or "", event.message.chat_id, member=member))


def _has_unread(tx: Tx, message: Message) -> bool:
    """Say whether an earlier message of the same topic waits in the inbox. It may open a session."""
    for _, payload in inbox.unread_after(tx, message.chat_id, 0):
        with contextlib.suppress(ValidationError):
            other = MessageEvent.model_validate(payload).message
            if other.thread_id == message.thread_id and other.create_time <= message.create_time:
                return True
    return False
