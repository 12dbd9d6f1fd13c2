"""The desk: reads each chat's inbox in order, and decides what each entry does. The deed is one transaction."""

import asyncio
import time
from dataclasses import replace
from functools import partial
from typing import Any

from bot import commands, directory
from bot.directory import Caller, Effect
from bot.lark import content
from bot.lark.api import LarkApi
from bot.lark.events import ClickEvent, MessageEvent, OfferButton, QuestionButton, RequestButton
from config.live import LiveConfig
from storage import admission, answers, buttons, inbox, notices, offers, orders, questions
from storage.database import Database, Tx
from storage.states import EntryKind, NoticeKind, Response
from storage.tables import Entry
from storage.values import Ask, Origin

IN_FLIGHT_SECONDS = 1


class Desk:
    def __init__(self, db: Database, config: LiveConfig, api: LarkApi, restored_at: float) -> None:
        self._db, self._config, self._api, self._restored_at = db, config, api, restored_at

    async def step(self, chat_id: str) -> None:
        if unread := await self._db.glance(inbox.oldest, chat_id):
            # A quick answer can overtake Lark's word that the question was sent.
            until = unread[0].received_at + IN_FLIGHT_SECONDS
            while time.time() < until and await self._db.glance(notices.question_in_flight, chat_id):
                await asyncio.sleep(0.02)
            await self._db.write(inbox.consume, unread[0].id, await self._effect(*unread))

    async def _effect(self, entry: Entry, payload: Any) -> Effect | None:
        match entry.kind:
            case EntryKind.RECALL:
                return partial(admission.recall, message_id=entry.key)
            case EntryKind.CLICK:
                return await self._click(entry, ClickEvent.model_validate(payload))
            case EntryKind.MESSAGE:
                event = MessageEvent.model_validate(payload)
                origin = _origin(entry, event)
                return await self._message(origin, event, age=entry.received_at - origin.sent_at)

    async def _click(self, entry: Entry, click: ClickEvent) -> Effect:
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
                if (late := await self._db.read(offers.message, message_id)) and late[0].chat_id == entry.chat_id:
                    event = MessageEvent.model_validate(late[1])
                    origin = replace(_origin(late[0], event), sent_at=entry.received_at)
                    if effect := await self._message(origin, event, age=0):
                        return partial(offers.take, origin=origin, sender=sender, effect=effect)
                return lambda _: Response.STALE

    async def _message(self, origin: Origin, event: MessageEvent, age: float) -> Effect | None:
        message, mentions = event.message, event.message.mentions or []
        bot_id = await self._api.bot_id() if mentions else ""
        addressed = not message.in_group or any(mention.open_id == bot_id for mention in mentions)
        quoted = await self._db.read(questions.shown_by, message.parent_id) if message.parent_id else None
        if not message.content or not (addressed or quoted):  # it has no content if it was recalled on its way
            return None
        caller = Caller(origin, await self._config.current(), message.parent_id)
        ask = content.read(message.message_type, message.content, mentions, bot_id)
        command = commands.parse(ask.text) if ask else None
        otherwise = _decide(
            caller, message.message_type, ask, command, age, restored=origin.sent_at < self._restored_at
        )
        if command or not ask or not ask.text or ask.attachments:
            return otherwise if addressed or command else None

        def answer_or_ask(tx: Tx) -> None:
            answered = answers.typed(tx, origin, ask.text, commands.choice(ask.text), caller.quoted, caller.settings)
            if addressed and not answered:
                otherwise(tx)

        return answer_or_ask


def _origin(entry: Entry, event: MessageEvent) -> Origin:
    message, sender = event.message, event.sender.sender_id.open_id or ""
    sent_at = message.create_time / 1000 or entry.received_at
    return Origin(
        entry.id, message.message_id, sender, message.chat_id, message.thread_id or "", message.in_group, sent_at
    )


def _decide(
    caller: Caller, message_type: str, ask: Ask | None, command: commands.Command | None, age: float, restored: bool
) -> Effect:
    """`restored` says that the message is from before a restore, and so may have been acted on."""
    origin, settings = caller.origin, caller.settings
    late = restored or age > settings.chat.offer_after_seconds
    if not caller.granted and not (caller.admin and command and command.name not in directory.NEED_A_GRANT):
        stopping = command is not None and command.name == "stop" and not late
        return partial(orders.turn_away, origin=origin, project=next(iter(settings.projects), "app"), stopping=stopping)
    if not ask:
        return caller.told(NoticeKind.UNREADABLE, type=message_type[:40])
    if restored and command and command.name in directory.ONLY_ASK:
        return lambda _: None
    if late:
        return partial(offers.make, origin=origin, excerpt=ask.excerpt, age=age, restored=restored)
    if command:
        return directory.effect(command, caller, ask)
    if not ask.text and (origin.topic or not caller.quoted):
        return caller.told(NoticeKind.HELP)
    return partial(admission.admit, origin=origin, ask=replace(ask, quoted=caller.quoted), settings=settings)
