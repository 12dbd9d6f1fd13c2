"""The workers that talk to the chats. Of several instances, only the one that leads runs them."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping

from bot.catchup import CatchUp
from bot.desk import Desk
from bot.lark.api import LarkApi
from bot.replies import Replies
from config.live import LiveConfig
from core.pump import K, Pump
from storage import gaps, inbox, outbox
from storage.database import Database, Topic, Tx


def for_chats(
    db: Database, config: LiveConfig, api: LarkApi, catch_up: CatchUp, restored_at: float
) -> list[Coroutine[None, None, None]]:
    def pump(topic: Topic, agenda: Callable[[Tx], Mapping[K, float]], step: Callable[[K], Awaitable[None]]) -> Pump[K]:
        return Pump(db, topic, lambda tx: agenda(tx) if db.leading else {}, step)

    return [
        pump(Topic.INBOX, inbox.agenda, Desk(db, config, api, restored_at).step).run(),
        pump(Topic.REPLIES, outbox.agenda, Replies(db, config, api).step).run(),
        pump(Topic.GAPS, gaps.agenda, catch_up.step).run(),
    ]
