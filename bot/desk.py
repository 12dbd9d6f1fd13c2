"""The desk: reads each chat's inbox in order, and decides what each entry does. The deed is one transaction."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bot import commands
from bot.lark import content
from bot.lark.api import LarkApi
from bot.lark.events import MessageEvent
from config.live import LiveConfig
from config.settings import Settings
from storage import inbox, notices, orders
from storage.database import Database, Tx
from storage.states import EntryKind, NoticeKind
from storage.tables import Entry
from storage.values import Origin

Effect = Callable[[Tx], None]


class Desk:
    def __init__(self, db: Database, config: LiveConfig, api: LarkApi) -> None:
        self._db, self._config, self._api = db, config, api

    async def step(self, chat_id: str) -> None:
        if unread := await self._db.read(inbox.oldest, chat_id):
            await self._db.write(inbox.consume, unread[0].id, await self._effect(*unread))

    async def _effect(self, entry: Entry, payload: Any) -> Effect | None:
        if entry.kind is EntryKind.RECALL:
            return partial(orders.recall, message_id=entry.key)
        event = MessageEvent.model_validate(payload)
        message, mentions = event.message, event.message.mentions or []
        bot_id = await self._api.bot_id() if mentions else ""
        if message.in_group and all(mention.open_id != bot_id for mention in mentions):
            return None
        if not message.content:  # it was recalled before Lark delivered it
            return None
        sender = event.sender.sender_id.open_id or ""
        origin = Origin(
            entry.id, message.message_id, sender, message.chat_id, message.thread_id or "", message.in_group
        )
        written = content.read(message.message_type, message.content, mentions, bot_id)
        return _decide(origin, message.message_type, written, await self._config.current())


def _decide(origin: Origin, message_type: str, written: content.Written | None, settings: Settings) -> Effect:
    granted = list(settings.granted(origin.sender, origin.group))
    admin = origin.sender in settings.admins
    command = commands.parse(written.ask.text) if written else None
    if not granted and not (admin and command and command.name != "continue"):
        stopping = command is not None and command.name == "stop"
        return partial(orders.turn_away, origin=origin, project=next(iter(settings.projects), "app"), stopping=stopping)
    if not written:
        return partial(notices.answer, origin=origin, kind=NoticeKind.UNREADABLE, type=message_type[:40])
    if command:
        return _command(origin, command, admin, project=granted[0] if granted else "-")
    if not written.ask.text:
        return partial(notices.answer, origin=origin, kind=NoticeKind.HELP)
    return partial(orders.admit, origin=origin, ask=written.ask, granted=granted, left_out=written.left_out)


def _command(origin: Origin, command: commands.Command, admin: bool, project: str) -> Effect:
    match command.name, command.argument:
        case "stop", "all" if not admin:
            return partial(notices.answer, origin=origin, kind=NoticeKind.NEEDS_ADMIN)
        case "stop", argument:  # whatever else follows it: a stop is never the wrong side to err on
            return partial(orders.stop, origin=origin, everyone=argument == "all")
        case "continue", argument if not argument or (argument.isdecimal() and len(argument) < 5):
            return partial(orders.carry_on, origin=origin, number=int(argument) if argument else None)
        case "new", "":
            return partial(orders.start_afresh, origin=origin, admin=admin)
        case "status", "":
            return partial(orders.status, origin=origin, project=project)
        case "help", _:
            return partial(notices.answer, origin=origin, kind=NoticeKind.HELP)
        case name, argument:
            typed = f"/{name[:40]}" + (" …" if argument else "")
            return partial(notices.answer, origin=origin, kind=NoticeKind.UNKNOWN_COMMAND, command=typed)
