"""This module builds the workers that talk to the chats. Of several instances, only the leader runs them."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import asdict
from functools import partial

from bot.chat.catch_up_worker import CatchUpWorker
from bot.chat.inbox_worker import InboxWorker, topic_of
from bot.chat.reply_worker import ReplyWorker
from bot.lark import messages
from bot.lark.api import LarkApi
from bot.lark.errors import LarkError
from bot.render import render
from bot.words import Words
from config.live import LiveConfig
from core.give_up import chats
from core.give_up.schedules import SCHEDULES
from core.replies import outbox
from core.schedules import firing
from core.worker import K, Worker
from storage.db.database import Database, Topic, Tx
from storage.queries import catch_up_ranges, inbox, replies


def for_chats(
    db: Database, config: LiveConfig, api: LarkApi, catch_up: CatchUpWorker, restored_at: float
) -> list[Coroutine[None, None, None]]:
    def if_leading(due_keys: Callable[[Tx], Mapping[K, float]]) -> Callable[[Tx], Mapping[K, float]]:
        return lambda tx: due_keys(tx) if db.leading else {}

    async def render_first_alone(lane: str) -> None:
        """Find which of a lane's notices fails, so that no other is given up. Usually they are stored together."""
        match await db.read(replies.due, lane):
            case [(notice, params), _, *_]:
                parts = await asyncio.to_thread(render, notice, params, Words.of(config.settings.language))
                await db.write(outbox.rendered, lane, {notice.id: parts})

    def due_schedules(tx: Tx) -> Mapping[str, float]:
        return firing.due_keys(tx, config.settings, config.broken)

    async def advance_schedule(name: str) -> None:
        await db.write(firing.advance, name, await config.current(), config.broken)

    reader, sender = InboxWorker(db, config, api, restored_at), ReplyWorker(db, config, api)
    skip, close = chats.for_inbox(topic_of), chats.for_replies(asdict(messages.note("…")))
    worker = partial(Worker, db, outages=(LarkError,))
    return [
        worker(Topic.INBOX, if_leading(inbox.due_keys), reader.step, skip, meanwhile=reader.pass_stops).run(),
        worker(Topic.REPLIES, if_leading(replies.due_keys), sender.step, close, meanwhile=render_first_alone).run(),
        worker(Topic.GAPS, if_leading(catch_up_ranges.due_keys), catch_up.step, chats.for_gaps()).run(),
        worker(Topic.SCHEDULES, if_leading(due_schedules), advance_schedule, SCHEDULES).run(),
    ]
