"""Every event comes in here, from any transport and from catching up. The intake decides what is stored."""

import asyncio
import contextlib
from typing import Any

from bot.chat import commands, everyday
from bot.lark import clicks
from bot.lark.addressing import Unmentioned
from bot.lark.allowances import Allowances, Recent
from bot.lark.api import LarkApi
from bot.lark.content import read as read_content
from bot.lark.dropped import Dropped
from bot.lark.events import ClickEvent, Envelope, Message, MessageEvent, RecallEvent, RequestButton
from bot.words import Words
from config.live import LiveConfig
from core.access import members, rule
from core.requests import admission
from storage.db.database import Database, Tx
from storage.queries import access, inbox, questions
from storage.queries.inbox import Arrival
from storage.states import ButtonAction, ClickResult, EntryKind

MAX_STRANGER_BYTES = 4096
_WELCOME = (
    ClickResult.TAKEN,
    ClickResult.DECIDED,
    ClickResult.DONE,
    ClickResult.STOPPING,
    ClickResult.CHECKING,
    ClickResult.SAVED,
    ClickResult.NOT_SAVED,
)


class Intake:
    def __init__(self, db: Database, api: LarkApi, config: LiveConfig) -> None:
        self._db, self._api, self._config = db, api, config
        self._allowances = Allowances()
        self._dropped, self._recalled = Recent(), Recent()
        self._dropped_until = Dropped(config.settings.data_dir / "dropped.json")
        self._unmentioned = Unmentioned(db, config, api.app_id)
        self._tenant_noted = False

    async def take_in(self, envelope: Envelope, say: Words) -> dict[str, object]:
        """Commit an authentic event, if it may concern the bot, and return its acknowledgement.

        Raise ValidationError if it is malformed.
        """
        await self._note_tenant(envelope.header.tenant_key)
        match envelope.header.event_type:
            case "im.message.receive_v1":
                await self.take_message(envelope.event)
            case "im.message.recalled_v1":
                await self._take_recall(RecallEvent.model_validate(envelope.event), envelope.event)
            case "card.action.trigger":
                click = ClickEvent.model_validate(envelope.event)
                response = await self._take_click(click, envelope.header.event_id)
                kind = "success" if response in _WELCOME else "warning" if response else "info"
                toast = {"type": kind, "content": say(f"response.{response or 'received'}")}
                return {"toast": toast} | await clicks.card_for_response(self._db, click, say)
        return {}

    async def take_message(self, raw: dict[str, Any], listed: bool = False) -> None:
        self._unmentioned.note_config()
        event = MessageEvent.model_validate(raw)
        message, sender = event.message, event.sender.sender_id.open_id
        if event.sender.sender_type != "user" or not sender or not await self._for_us(event, listed):
            return
        if message.message_id in self._dropped:  # Catching up must not run it after a later grant.
            return
        if listed and self._dropped_until.covers(sender, message.chat_id, message.create_time / 1000):
            return
        arrival = Arrival.of(EntryKind.MESSAGE, message.message_id, message.chat_id, raw)
        if await self._is_stranger(sender, event.sender.tenant_key, message.chat_id if message.in_group else None):
            bot_id = self._api.known_bot_id
            if not await self._is_allowed(sender, message.chat_id, _says_stop(message, bot_id)):
                self._dropped.add(message.message_id)
                self._dropped_until.add(sender, message.chat_id, message.create_time / 1000)
                return
            if len(arrival.body.encode()) > MAX_STRANGER_BYTES:
                arrival = Arrival.of(EntryKind.MESSAGE, arrival.key, arrival.chat_id, _shortened(event, bot_id))
        await self._store_early_recall(message)
        await self._db.write_event(inbox.receive, arrival)
        await self._store_early_recall(message)  # The recall may have come during that commit.

    async def _take_recall(self, recall: RecallEvent, raw: dict[str, Any]) -> None:
        """Lark tells of every recall in a group, without its sender, and sometimes ahead of its message."""
        self._recalled.add(recall.message_id)
        known = await self._db.read(inbox.is_source, recall.message_id)
        if known or self._allowances.recall(recall.chat_id):
            await self._db.write_event(
                inbox.receive, Arrival.of(EntryKind.RECALL, recall.message_id, recall.chat_id, raw)
            )

    async def _store_early_recall(self, message: Message) -> None:
        if message.message_id in self._recalled:
            recall = RecallEvent(message_id=message.message_id, chat_id=message.chat_id)
            await self._db.write_event(
                inbox.receive, Arrival.of(EntryKind.RECALL, recall.message_id, recall.chat_id, recall)
            )

    async def _take_click(self, click: ClickEvent, key: str) -> ClickResult | None:
        """A click takes its turn in the inbox like anything else. If that takes too long, it still counts."""
        sender, chat_id, button = click.operator.open_id, click.context.open_chat_id, click.action.value
        stopping = isinstance(button, RequestButton) and button.deed is ButtonAction.STOP
        # A click does not say whether its chat is a group.
        stranger = await self._is_stranger(sender, click.operator.tenant_key, None, chat_id)
        if stranger and not await self._is_allowed(sender, chat_id, stopping):
            return ClickResult.NOT_YOURS
        await self._db.write_event(inbox.receive, Arrival.of(EntryKind.CLICK, key, chat_id, click))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(clicks.RESULT_SECONDS):
                while not (response := await self._db.read(inbox.response_to, key)):
                    await asyncio.sleep(0.02)
                return response
        return None

    async def _for_us(self, event: MessageEvent, listed: bool) -> bool:
        """The scope that reading back needs also delivers a group's whole conversation, which is not ours to keep."""
        message, bot_id = event.message, self._api.known_bot_id
        mentions = message.mentions or []
        if not message.in_group or any(it.open_id == bot_id if bot_id else it.may_be_a_bot for it in mentions):
            return True
        question = await self._db.read(questions.shown_by, message.parent_id) if message.parent_id else None
        return question is not None or await self._unmentioned.counts(event, listed)

    async def _note_tenant(self, key: str | None) -> None:
        if key and not self._tenant_noted:
            await self._db.write_event(members.note_tenant, (self._api.app_id, key))
            self._tenant_noted = True

    async def _is_stranger(self, user: str, tenant: str | None, *groups: str | None) -> bool:
        """Before anyone counts as a stranger, the config file is checked for a grant that was just saved."""
        known = self._config.settings
        if user in known.admins or any(rule.in_config(known, user, group) for group in groups):
            return False
        settings = await self._config.current()

        def has_a_grant(tx: Tx) -> bool:
            member = access.is_own_tenant(tx, self._api.app_id, tenant)
            return any(rule.granted(tx, settings, user, group, member=member) for group in groups)

        return user not in settings.admins and not await self._db.read(has_a_grant)

    async def _is_allowed(self, stranger: str, chat_id: str, stopping: bool) -> bool:
        """A person whose grant was taken back can still stop their work, whatever else they or others have sent."""
        if stopping and await self._db.read(admission.has_work, stranger, chat_id) and self._allowances.stop(stranger):
            return True
        return self._allowances.event(stranger, chat_id)


def _says_stop(message: Message, bot_id: str) -> bool:
    if len(message.content) > MAX_STRANGER_BYTES:
        return False
    mentions = message.mentions or []
    bot_id = bot_id or next((it.open_id for it in mentions if it.may_be_a_bot), "")
    content = read_content(message.message_type, message.content, mentions, bot_id)
    return content is not None and commands.is_stop(commands.parse(content.text) or everyday.command(content.text))


def _shortened(event: MessageEvent, bot_id: str) -> MessageEvent:
    """Keep only what the refusal needs. The content becomes unreadable, so that no part of it can ever be run."""
    mentions = [it for it in event.message.mentions or [] if (it.open_id == bot_id if bot_id else it.may_be_a_bot)]
    message = event.message.model_copy(update={"content": "{}", "message_type": "shortened", "mentions": mentions[:5]})
    return event.model_copy(update={"message": message})
