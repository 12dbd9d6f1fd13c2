"""The desk: reads each chat's inbox in order, and decides what each entry does. The deed is one transaction."""

import asyncio
import contextlib
import time
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import structlog
from pydantic import ValidationError
from sqlalchemy.exc import OperationalError

from bot.chat import commands, parser
from bot.chat.commands import Caller, Effect
from bot.lark import content
from bot.lark.api import LarkApi
from bot.lark.errors import LarkError
from bot.lark.events import ClickEvent, MessageEvent, OfferButton, QuestionButton, RequestButton
from config.live import LiveConfig
from core.commands import buttons, permissions
from core.inbox import actions as inbox_actions
from core.questions import answers
from core.requests import admission, late_messages
from storage.db.database import Database, Tx
from storage.queries import inbox, notices, questions
from storage.states import ButtonAction, ClickResult, EntryKind, NoticeKind
from storage.tables import InboxEntry
from storage.values import Origin, RequestContent

log = structlog.get_logger()

IN_FLIGHT_SECONDS = 1
BOT_ID_SECONDS = 2


class InboxWorker:
    def __init__(self, db: Database, config: LiveConfig, api: LarkApi, restored_at: float) -> None:
        self._db, self._config, self._api, self._restored_at = db, config, api, restored_at
        self._asking: asyncio.Task[str] | None = None
        """The latest call for the bot's own id."""
        self._searched: dict[str, int] = {}
        """For each chat whose inbox is held up, the last entry that is known to be no stop."""

    async def step(self, chat_id: str) -> None:
        if unread := await self._db.read(inbox.oldest, chat_id):
            # A quick answer can overtake Lark's word that the question was sent.
            until = unread[0].received_at + IN_FLIGHT_SECONDS
            while time.time() < until and await self._db.read(notices.question_in_flight, chat_id):
                await asyncio.sleep(0.02)
            await self._db.write(inbox_actions.consume, unread[0].id, await self._effect(*unread))
        self._searched.pop(chat_id, None)

    async def pass_stops(self, chat_id: str) -> None:
        """The chat's oldest entry has failed, and waits for another try. Stops and recalls need not wait with it."""
        for entry, payload in await self._db.read(inbox.unread_after, chat_id, self._searched.get(chat_id, 0)):
            try:
                if effect := await self._stop_in(entry, payload):
                    covers = partial(_covers, entry, payload, self._config.settings.admins)
                    await self._db.write(inbox_actions.consume_early, entry.id, effect, covers)
            except OperationalError:
                return
            except Exception as error:  # it is tried again when its turn comes
                log.warning("entry_not_searched", chat=chat_id, entry=entry.id, error=error)
            self._searched[chat_id] = entry.id

    async def _stop_in(self, entry: InboxEntry, payload: Any) -> Effect | None:
        if entry.kind is not EntryKind.MESSAGE:
            button = ClickEvent.model_validate(payload).action.value if entry.kind is EntryKind.CLICK else None
            stopping = not button or (isinstance(button, RequestButton) and button.deed is ButtonAction.STOP)
            return await self._effect(entry, payload) if stopping else None
        event = MessageEvent.model_validate(payload)
        message, mentions = event.message, event.message.mentions or []
        # Lark may be down. A bot that this chat's requests were addressed to is then taken to be this one.
        bots = [mention.open_id for mention in mentions if mention.may_be_a_bot]
        asked = await self._db.read(inbox.latest_asking, entry.chat_id) if bots else []
        earlier = {it.open_id for each in asked if each for it in MessageEvent(**each).message.mentions or []}
        bot_id = self._known_id() or next((it for it in bots if it in earlier), "")
        ask = content.read(message.message_type, message.content, mentions, bot_id)
        if not ask or not (command := parser.parse(ask.text)) or command.name not in ("stop", "pause"):
            return None
        origin = _origin(entry, event)
        return await self._message(origin, event, age=entry.received_at - origin.sent_at, bot_id=bot_id)

    def _known_id(self) -> str | None:
        asking = self._asking
        return asking.result() if asking and asking.done() and not asking.exception() else None

    async def _bot_id(self) -> str:
        """Raises LarkError rather than wait for long. The call goes on, and a later try gets its answer."""
        if known := self._known_id():
            return known
        if not self._asking or self._asking.done():
            self._asking = asyncio.create_task(self._api.bot_id())
        if not (await asyncio.wait([asking := self._asking], timeout=BOT_ID_SECONDS))[0]:
            raise LarkError(None, "the bot's own id has not come yet")
        return asking.result()

    async def _effect(self, entry: InboxEntry, payload: Any) -> Effect | None:
        match entry.kind:
            case EntryKind.RECALL:
                return partial(admission.recall, message_id=entry.key)
            case EntryKind.CLICK if entry.offered:  # its sender's stop has gone ahead of it
                return lambda _: ClickResult.STALE
            case EntryKind.CLICK:
                return await self._click(entry, ClickEvent.model_validate(payload))
            case EntryKind.MESSAGE:
                event = MessageEvent.model_validate(payload)
                origin = _origin(entry, event)
                age = (time.time() if entry.offered else entry.received_at) - origin.sent_at
                return await self._message(origin, event, age, overtaken=entry.offered)

    async def _click(self, entry: InboxEntry, click: ClickEvent) -> Effect:
        sender, settings = click.operator.open_id, await self._config.current()
        match click.action.value:
            case QuestionButton(question=question, pick=pick):
                return lambda tx: answers.click(tx, question, pick, sender, entry.chat_id, settings)
            case RequestButton(request=request, deed=deed):
                card = Origin(
                    entry.id, click.context.open_message_id, sender, entry.chat_id, "", False, entry.received_at
                )
                return lambda tx: buttons.press(tx, card, request, deed, settings)
            case OfferButton(offer=message_id):
                if (late := await self._db.read(late_messages.message, message_id)) and late[
                    0
                ].chat_id == entry.chat_id:
                    event = MessageEvent.model_validate(late[1])
                    origin = replace(_origin(late[0], event), sent_at=entry.received_at)
                    if effect := await self._message(origin, event, age=0):
                        return partial(late_messages.take, origin=origin, sender=sender, effect=effect)
                return lambda _: ClickResult.STALE

    async def _message(
        self, origin: Origin, event: MessageEvent, age: float, overtaken: bool = False, bot_id: str = ""
    ) -> Effect | None:
        message, mentions = event.message, event.message.mentions or []
        bot_id = bot_id or (await self._bot_id() if mentions else "")
        addressed = not message.in_group or any(mention.open_id == bot_id for mention in mentions)
        quoted = await self._db.read(questions.shown_by, message.parent_id) if message.parent_id else None
        if not message.content or not (addressed or quoted):  # it has no content if it was recalled on its way
            return None
        caller = Caller(origin, await self._config.current(), message.parent_id)
        ask = content.read(message.message_type, message.content, mentions, bot_id)
        command = parser.parse(ask.text) if ask else None
        restored = origin.sent_at < self._restored_at
        late = restored or overtaken or age > caller.settings.chat.offer_after_seconds
        otherwise = _decide(caller, message.message_type, ask, command, age if late else None, restored)
        if command or not ask or not ask.text or ask.attachments:
            return otherwise if addressed or command else None

        def answer_or_ask(tx: Tx) -> None:
            answered = answers.typed(tx, origin, ask.text, parser.choice(ask.text), caller.quoted, caller.settings)
            if addressed and not answered:
                otherwise(tx)

        return answer_or_ask


def _covers(stop: InboxEntry, stop_payload: Any, admins: Collection[str], entry: InboxEntry, payload: Any) -> bool:
    """Say whether a stop may be meant for an earlier entry: its sender's own, or for an admin anyone's."""
    stopper = _sender_of(stop, stop_payload)
    elsewhere = stop.kind is entry.kind is EntryKind.MESSAGE and topic_of(stop_payload) != topic_of(payload)
    sender = _sender_of(entry, payload)
    return bool(sender) and not elsewhere and (sender == stopper or stopper in admins)


def _sender_of(entry: InboxEntry, payload: Any) -> str | None:
    with contextlib.suppress(ValidationError):
        if entry.kind is EntryKind.CLICK:
            return ClickEvent.model_validate(payload).operator.open_id
        return MessageEvent.model_validate(payload).sender.sender_id.open_id
    return None


def topic_of(payload: Any) -> str:
    """It is empty if the entry is not a message in a topic, or cannot be read."""
    try:
        return MessageEvent.model_validate(payload).message.thread_id or ""
    except ValidationError:
        return ""


def _origin(entry: InboxEntry, event: MessageEvent) -> Origin:
    message, sender = event.message, event.sender.sender_id.open_id or ""
    sent_at = message.create_time / 1000 or entry.received_at
    return Origin(
        entry.id, message.message_id, sender, message.chat_id, message.thread_id or "", message.in_group, sent_at
    )


def _decide(
    caller: Caller,
    message_type: str,
    ask: RequestContent | None,
    command: parser.Command | None,
    late_by: float | None,
    restored: bool,
) -> Effect:
    """`restored` says that the message is from before a restore, and so may have been acted on."""
    origin, settings = caller.origin, caller.settings
    late = late_by is not None
    if not caller.granted and not (caller.admin and command and command.name not in commands.NEED_A_GRANT):
        stopping = command is not None and command.name == "stop" and not late
        return partial(
            permissions.turn_away, origin=origin, project=next(iter(settings.projects), "app"), stopping=stopping
        )
    if not ask:
        return caller.told(NoticeKind.UNREADABLE, type=message_type[:40])
    if restored and command and command.name in commands.ONLY_ASK:
        return lambda _: None
    if late_by is not None:
        return partial(late_messages.make, origin=origin, excerpt=ask.excerpt, age=late_by, restored=restored)
    if command:
        return commands.effect(command, caller, ask)
    if not ask.text and (origin.topic or not caller.quoted):
        return caller.told(NoticeKind.HELP)
    return partial(admission.admit, origin=origin, content=replace(ask, quoted=caller.quoted), settings=settings)
