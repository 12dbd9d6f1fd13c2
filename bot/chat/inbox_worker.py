"""The inbox worker reads each chat's inbox in order, and applies the effect of each entry in one transaction."""

import asyncio
import contextlib
import re
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import structlog
from pydantic import ValidationError
from sqlalchemy.exc import OperationalError

from bot.chat import commands, everyday, parser
from bot.chat.handlers import Invocation
from bot.chat.names import Names
from bot.lark import addressing
from bot.lark.api import LarkApi
from bot.lark.content import read as read_content
from bot.lark.errors import LarkError
from bot.lark.events import (
    AccessButton,
    ClickEvent,
    Message,
    MessageEvent,
    OfferButton,
    QuestionButton,
    RequestButton,
    ScheduleButton,
)
from config.live import LiveConfig
from config.settings import Settings
from core.access import members, rule, strangers
from core.commands import bare_words, buttons, permissions
from core.inbox import actions as inbox_actions
from core.questions import answers
from core.replies import notify
from core.requests import admission, late_messages
from core.runs import admission as run_admission
from core.schedules import proposals as schedule_proposals
from storage import notice_types
from storage.db.database import Database, Tx
from storage.queries import access, inbox, notices, questions, sessions
from storage.states import ButtonAction, ClickResult, EntryKind, NoticeKind, QuestionStatus
from storage.tables import InboxEntry, Question
from storage.values import Origin, RequestContent

log = structlog.get_logger()

IN_FLIGHT_SECONDS = 1
BOT_ID_SECONDS = 2

Effect = Callable[[Tx], ClickResult | None]


@dataclass(frozen=True)
class ReadMessage:
    origin: Origin
    type: str
    content: RequestContent | None
    """This is None if the message cannot be read."""
    command: parser.Command | None
    quoted: str | None
    with_ids: str = ""
    """This is the command's argument, with an open id in place of each mention's name."""
    tenant: str | None = None


class InboxWorker:
    def __init__(self, db: Database, config: LiveConfig, api: LarkApi, restored_at: float) -> None:
        self._db, self._config, self._api, self._restored_at = db, config, api, restored_at
        self._names = Names(db, api)
        self._id_call: asyncio.Task[str] | None = None
        """This is the latest call for the bot's own id."""
        self._searched: dict[str, int] = {}
        """For each chat whose inbox is blocked, this has the last entry that is known not to be a stop."""

    async def step(self, chat_id: str) -> None:
        if unread := await self._db.read(inbox.oldest, chat_id):
            # A quick answer can arrive before Lark confirms that the question was sent.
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
            except Exception as error:  # It is tried again when its turn comes.
                log.warning("entry_not_searched", chat=chat_id, entry=entry.id, error=error)
            self._searched[chat_id] = entry.id

    async def _stop_in(self, entry: InboxEntry, payload: Any) -> Effect | None:
        if entry.kind is EntryKind.RUN:
            return None
        if entry.kind is not EntryKind.MESSAGE:
            button = ClickEvent.model_validate(payload).action.value if entry.kind is EntryKind.CLICK else None
            stopping = not button or (isinstance(button, RequestButton) and button.deed is ButtonAction.STOP)
            return await self._effect(entry, payload) if stopping else None
        event = MessageEvent.model_validate(payload)
        message, mentions = event.message, event.message.mentions or []
        # Lark may be down. A bot that this chat's requests were addressed to is then taken to be this one.
        bots = [mention.open_id for mention in mentions if mention.may_be_a_bot]
        requests = await self._db.read(inbox.latest_asking, entry.chat_id) if bots else []
        earlier = {it.open_id for each in requests if each for it in MessageEvent(**each).message.mentions or []}
        bot_id = self._api.known_bot_id or next((it for it in bots if it in earlier), "")
        content = read_content(message.message_type, message.content, mentions, bot_id)
        origin = _origin(entry, event)
        if not content or not await self._db.read(_overtakes, origin, content):
            return None
        return await self._message(origin, event, age=entry.received_at - origin.sent_at, bot_id=bot_id)

    async def _bot_id(self) -> str:
        """Raise LarkError rather than wait for long. The call goes on, and a later try gets its answer."""
        if self._api.known_bot_id:
            return self._api.known_bot_id
        if not self._id_call or self._id_call.done():
            self._id_call = asyncio.create_task(self._api.bot_id())
            # Retrieve a failure that comes after the timeout, or asyncio would log it as unhandled.
            self._id_call.add_done_callback(lambda call: call.cancelled() or call.exception())
        if not (await asyncio.wait([call := self._id_call], timeout=BOT_ID_SECONDS))[0]:
            raise LarkError(None, "the bot's own id has not come yet")
        return call.result()

    async def _effect(self, entry: InboxEntry, payload: Any) -> Effect | None:
        match entry.kind:
            case EntryKind.RECALL:
                return partial(admission.recall, message_id=entry.key)
            case EntryKind.RUN:
                return partial(run_admission.admit, entry=entry, settings=await self._config.current())
            case EntryKind.CLICK if entry.offered:  # Its sender's stop has overtaken it.
                return lambda _: ClickResult.STALE
            case EntryKind.CLICK:
                click = ClickEvent.model_validate(payload)
                effect = await self._click(entry, click)
                group = entry.chat_id if await self._db.read(sessions.any_in_group, entry.chat_id) else None
                return self._as_member(click.operator.open_id, click.operator.tenant_key, group, effect)
            case EntryKind.MESSAGE:
                event = MessageEvent.model_validate(payload)
                origin = _origin(entry, event)
                age = (time.time() if entry.offered else entry.received_at) - origin.sent_at
                asked = await self._message(origin, event, age, overtaken=entry.offered)
                return asked and self._as_member(origin.sender, event.sender.tenant_key, origin.group, asked)

    def _as_member(self, person: str, tenant: str | None, group: str | None, effect: Effect) -> Effect:
        """Whoever addresses the bot in a group is noted first, since the effect may need them to be a member."""

        def noted_first(tx: Tx) -> ClickResult | None:
            if group:
                members.note(tx, self._api.app_id, person, tenant, group)
            return effect(tx)

        return noted_first

    async def _click(self, entry: InboxEntry, click: ClickEvent) -> Effect:
        sender, settings = click.operator.open_id, await self._config.current()
        match click.action.value:
            case QuestionButton(question=question, pick=pick):
                return lambda tx: answers.click(tx, question, pick, sender, entry.chat_id, settings)
            case RequestButton(request=request, deed=action):
                card = Origin(
                    entry.id, click.context.open_message_id, sender, entry.chat_id, "", False, entry.received_at
                )
                return lambda tx: buttons.press(tx, card, request, action, settings)
            case AccessButton(access=number, project=project):
                return lambda tx: strangers.click(tx, number, project, sender, settings)
            case ScheduleButton(schedule=key, save=save):
                return lambda tx: schedule_proposals.click(tx, key, save, sender, entry.chat_id, settings)
            case OfferButton(offer=message_id):
                late = await self._db.read(late_messages.message, message_id)
                if late and late[0].chat_id == entry.chat_id:
                    event = MessageEvent.model_validate(late[1])
                    origin = replace(_origin(late[0], event), sent_at=entry.received_at)
                    if effect := await self._message(origin, event, age=0):
                        return partial(late_messages.take, origin=origin, sender=sender, effect=effect)
                return lambda _: ClickResult.STALE

    async def _message(
        self, origin: Origin, event: MessageEvent, age: float, overtaken: bool = False, bot_id: str = ""
    ) -> Effect | None:
        message, mentions = event.message, event.message.mentions or []
        if message.root_id:
            origin = await self._db.read(run_admission.in_place, origin, message.root_id)
        bot_id = bot_id or (await self._bot_id() if mentions else "")
        settings = await self._config.current()
        named = not message.in_group or any(mention.open_id == bot_id for mention in mentions)
        addressed = named or await self._db.read(addressing.is_implied, event, settings, self._api.app_id)
        question = await self._db.read(questions.shown_by, message.parent_id) if message.parent_id else None
        if not message.content or not (addressed or question):  # It has no content if it was recalled on its way.
            return None
        # In a topic, Lark names either its first message or its latest as the parent. The first is its subject.
        quoted = (message.root_id if message.thread_id and not question else None) or message.parent_id
        content = read_content(message.message_type, message.content, mentions, bot_id)
        command = commands.parse(content.text) if content else None
        spec = commands.spec_of(command or (everyday.command(content.text) if content else None))
        if addressed and not (spec and spec.overtakes):  # A stop waits for nothing.
            await self._names.learn(origin.sender, message)
        restored = origin.sent_at < self._restored_at
        late = restored or overtaken or age > settings.chat.offer_after_seconds
        with_ids = _argument_with_ids(message, bot_id) if command else ""
        read = ReadMessage(origin, message.message_type, content, command, quoted, with_ids, event.sender.tenant_key)
        otherwise = partial(decide, message=read, settings=settings, late_by=age if late else None, restored=restored)
        if command or not content or not content.text or content.attachments:
            return otherwise if addressed or command or await self._db.read(_is_asked, question, origin) else None

        def answer_or_request(tx: Tx) -> None:
            if meant := _bare_command(tx, origin, content):
                otherwise(tx, message=replace(read, command=meant))
                return
            # In a topic, a message may have a card as its parent only because that card came last.
            may_allow = named or (question is not None and not message.thread_id)
            choice = everyday.choice(content.text)
            answered = answers.typed(tx, origin, content.text, choice, quoted, settings, may_allow=may_allow)
            if addressed and not answered:
                otherwise(tx)

        return answer_or_request


def _argument_with_ids(message: Message, bot_id: str) -> str:
    """A person chooses their own name, so it must not be read as a part of the command. A bot is not a person."""
    renamed = [
        it.model_copy(update={"name": f"{'bot' if it.mentioned_type == 'bot' else it.open_id}@"})
        for it in message.mentions or []
    ]
    content = read_content(message.message_type, message.content, renamed, bot_id)
    command = commands.parse(content.text) if content else None
    return re.sub(r"@([\w-]+)@", r" \1 ", command.text) if command else ""


def _bare_command(tx: Tx, origin: Origin, content: RequestContent) -> parser.Command | None:
    """Return the command that a word such as "stop" stands for just now, if any."""
    meant = None if content.attachments else everyday.command(content.text)
    return meant if meant and bare_words.is_command(tx, origin, meant.name, content.text) else None


def _overtakes(tx: Tx, origin: Origin, content: RequestContent) -> bool:
    spec = commands.spec_of(commands.parse(content.text) or _bare_command(tx, origin, content))
    return spec is not None and spec.overtakes


def _is_asked(tx: Tx, question: Question | None, origin: Origin) -> bool:
    """Say whether the sender is the one whose answer the question awaits. Their reply is then meant for the bot."""
    if not question or question.status is not QuestionStatus.OPEN:
        return False
    return questions.request_of(tx, question).owner == origin.sender


def _covers(stop: InboxEntry, stop_payload: Any, admins: Collection[str], entry: InboxEntry, payload: Any) -> bool:
    """Say whether a stop may be meant for an earlier entry. It covers its sender's own, and an admin's covers all."""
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
    """Return an empty string if the entry is not a message in a topic, or cannot be read."""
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


def decide(
    tx: Tx, message: ReadMessage, settings: Settings, late_by: float | None = None, restored: bool = False
) -> None:
    """Act on a message that answers no question.

    `restored` says that the message is from before a restore, and so may have been acted on already.
    """
    origin, content, command = message.origin, message.content, message.command
    granted = rule.granted(tx, settings, origin.sender, origin.group)
    admin_suffices = origin.sender in settings.admins and not commands.needs_grant(command)
    for_anyone = commands.is_for_anyone(command)
    if late_by is None and granted and not admin_suffices and rule.was_let_in_after(tx, settings, origin):
        late_by = time.time() - origin.sent_at
    if not (granted or admin_suffices or for_anyone):
        outsider = not access.is_own_tenant(tx, settings.lark.app_id, message.tenant)
        permissions.turn_away(tx, origin, settings, commands.is_stop(command) and late_by is None, outsider)
    elif not content:
        notify.answer(tx, origin, notice_types.Unreadable(message.type[:40]))
    elif restored and (spec := commands.spec_of(command)) and spec.read_only:
        return
    elif late_by is not None and not for_anyone:
        late_messages.make(tx, origin=origin, excerpt=content.excerpt, age=late_by, restored=restored)
    elif command:
        commands.run(tx, Invocation(command, content, origin, settings, message.quoted, granted, message.with_ids))
    elif not content.text and (origin.topic or not message.quoted):
        notify.answer(tx, origin, NoticeKind.HELP)
    else:
        admission.admit(tx, origin, replace(content, quoted=message.quoted), settings, may_join=True)
