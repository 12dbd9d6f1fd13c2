"""The desk: reads each chat's inbox in order, and decides what each entry does. The deed is one transaction."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from bot import commands
from bot.commands import Command
from bot.lark import content
from bot.lark.api import LarkApi
from bot.lark.events import ClickEvent, MessageEvent
from config.live import LiveConfig
from config.settings import Settings
from storage import answers, errands, inbox, notices, orders, questions
from storage.database import Database, Tx
from storage.states import Choice, EntryKind, NoticeKind, Response
from storage.tables import Entry
from storage.values import Origin

Effect = Callable[[Tx], Response | None]

IN_FLIGHT_SECONDS = 1
_START_TURNS = ("continue", "resume")


class Desk:
    def __init__(self, db: Database, config: LiveConfig, api: LarkApi) -> None:
        self._db, self._config, self._api = db, config, api

    async def step(self, chat_id: str) -> None:
        if unread := await self._db.read(inbox.oldest, chat_id):
            # A quick answer can overtake Lark's word that the question was sent.
            until = unread[0].received_at + IN_FLIGHT_SECONDS
            while time.time() < until and await self._db.read(notices.question_in_flight, chat_id):
                await asyncio.sleep(0.02)
            await self._db.write(inbox.consume, unread[0].id, await self._effect(*unread))

    async def _effect(self, entry: Entry, payload: Any) -> Effect | None:
        match entry.kind:
            case EntryKind.RECALL:
                return partial(orders.recall, message_id=entry.key)
            case EntryKind.CLICK:
                click, settings = ClickEvent.model_validate(payload), await self._config.current()
                button, sender = click.action.value, click.operator.open_id
                return lambda tx: answers.click(tx, button.question, button.pick, sender, entry.chat_id, settings)
            case EntryKind.MESSAGE:
                return await self._message(entry, MessageEvent.model_validate(payload))

    async def _message(self, entry: Entry, event: MessageEvent) -> Effect | None:
        message, mentions = event.message, event.message.mentions or []
        bot_id = await self._api.bot_id() if mentions else ""
        addressed = not message.in_group or any(mention.open_id == bot_id for mention in mentions)
        if not message.content:  # it was recalled before Lark delivered it
            return None
        quoted = await self._db.read(questions.shown_by, message.parent_id) if message.parent_id else None
        if not addressed and not quoted:
            return None
        origin = Origin(
            entry.id,
            message.message_id,
            event.sender.sender_id.open_id or "",
            message.chat_id,
            message.thread_id or "",
            message.in_group,
            sent_at=message.create_time / 1000 or entry.received_at,
        )
        written = content.read(message.message_type, message.content, mentions, bot_id)
        settings, text = await self._config.current(), written.ask.text if written else ""
        command = commands.parse(text)
        otherwise = _decide(origin, message.message_type, written, command, message.parent_id, settings)
        if command or not text:
            return otherwise if addressed or command else None

        def answer_or_ask(tx: Tx) -> None:
            if not answers.typed(tx, origin, text, commands.choice(text), message.parent_id, settings) and addressed:
                otherwise(tx)

        return answer_or_ask


def _decide(
    origin: Origin,
    message_type: str,
    written: content.Written | None,
    command: Command | None,
    quoted: str | None,
    settings: Settings,
) -> Effect:
    granted = list(settings.granted(origin.sender, origin.group))
    admin = origin.sender in settings.admins
    if not granted and not (admin and command and command.name not in _START_TURNS):
        stopping = command is not None and command.name == "stop"
        return partial(orders.turn_away, origin=origin, project=next(iter(settings.projects), "app"), stopping=stopping)
    if not written:
        return partial(notices.answer, origin=origin, kind=NoticeKind.UNREADABLE, type=message_type[:40])
    if command:
        typed = f"/{command.name[:40]}" + (" …" if command.argument else "")
        return (
            _about_requests(origin, command, admin, project=granted[0] if granted else "-")
            or _about_approvals(origin, command, quoted, settings)
            or _about_codex(origin, command, admin)
            or partial(notices.answer, origin=origin, kind=NoticeKind.UNKNOWN_COMMAND, command=typed)
        )
    if not written.ask.text:
        return partial(notices.answer, origin=origin, kind=NoticeKind.HELP)
    return partial(orders.admit, origin=origin, ask=written.ask, granted=granted, left_out=written.left_out)


def _about_requests(origin: Origin, command: Command, admin: bool, project: str) -> Effect | None:
    match command.name, command.argument:
        case "stop", "all" if not admin:
            return partial(notices.answer, origin=origin, kind=NoticeKind.NEEDS_ADMIN)
        case "stop", argument:  # whatever else follows it: a stop is never the wrong side to err on
            return partial(orders.stop, origin=origin, everyone=argument == "all")
        case "pause", _:
            return partial(orders.pause, origin=origin)
        case "resume", _ if command.numbered:
            return partial(orders.resume, origin=origin, number=command.number)
        case "continue", _ if command.numbered:
            return partial(orders.carry_on, origin=origin, number=command.number)
        case "new", "":
            return partial(orders.start_afresh, origin=origin, admin=admin)
        case "status", "":
            return partial(orders.status, origin=origin, project=project)
        case "help", _:
            return partial(notices.answer, origin=origin, kind=NoticeKind.HELP)
    return None


def _about_approvals(origin: Origin, command: Command, quoted: str | None, settings: Settings) -> Effect | None:
    choices = {
        Command("approve", ""): Choice.ALLOW,
        Command("approve", "session"): Choice.ALLOW_FOR_SESSION,
        Command("deny", command.argument): Choice.DECLINE,
    }
    if command not in choices:
        return None
    return partial(answers.decide, origin=origin, choice=choices[command], quoted=quoted, settings=settings)


def _about_codex(origin: Origin, command: Command, admin: bool) -> Effect | None:
    match command.name, command.argument:
        case "ps", "":
            return partial(errands.list_terminals, origin=origin)
        case "kill", _ if command.numbered:
            return partial(errands.kill, origin=origin, number=command.number)
        case "restart", _ if not admin:
            return partial(notices.answer, origin=origin, kind=NoticeKind.NEEDS_ADMIN)
        case "restart", ("" | "force") as argument:
            return partial(errands.restart, origin=origin, force=bool(argument))
    return None
