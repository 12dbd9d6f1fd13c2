"""The reply worker: render, send, read back, and store the verdict, in order for each chat.

A failed send is retried under the same uuid. A reply that reads back wrong is never sent again.
"""

import time

import structlog
import tenacity

from bot.lark import verify
from bot.lark.api import Item, LarkApi
from bot.lark.errors import MISSING_SCOPE, LarkError, Trouble
from bot.lark.shapes import Outgoing
from bot.render import render
from bot.words import Words
from config.live import LiveConfig
from core.pump import backoff
from storage import outbox
from storage.database import Database
from storage.outbox import Delivery
from storage.states import ReplyStatus, Verdict

log = structlog.get_logger()

UUID_SECONDS = 50 * 60  # Lark remembers a uuid for an hour
CLOCK_SKEW_SECONDS = 300
GIVE_UP_SECONDS = 7 * 24 * 3600
MAX_WAIT_SECONDS = 60
LOOKS_FOR_NEW_MESSAGE = 5


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.retry_after if isinstance(error, LarkError) else 0
    return min(max(asked, backoff(state.attempt_number)), MAX_WAIT_SECONDS)


_retried = tenacity.retry(
    retry=tenacity.retry_if_exception(lambda error: isinstance(error, LarkError) and error.passing),
    wait=_pause,
    stop=tenacity.stop_after_attempt(4),
    reraise=True,
)


Placed = tuple[str, float | None, str | None]
"""A message's id, when Lark created it, and the id of the message that it answers."""


def _placed(item: Item, parent_id: str | None) -> Placed:
    return item.message_id, item.create_time / 1000, parent_id


class Replies:
    def __init__(self, db: Database, config: LiveConfig, api: LarkApi) -> None:
        self._db, self._config, self._api = db, config, api

    async def step(self, chat_id: str) -> None:
        for notice, params in await self._db.read(outbox.due_notices, chat_id):
            parts = render(notice, params, Words.of(self._config.settings.language))
            await self._db.write(outbox.rendered, notice.id, parts)
        if delivery := await self._db.read(outbox.next_delivery, chat_id):
            with structlog.contextvars.bound_contextvars(request=delivery.notice.request_id):
                step = self._read_back if delivery.reply.status is ReplyStatus.SENT else self._send
                await step(delivery, Outgoing(**delivery.content))

    async def _send(self, delivery: Delivery, message: Outgoing) -> None:
        reply = delivery.reply
        looking = forgotten = reply.trying_since is not None and time.time() - reply.trying_since > UUID_SECONDS
        try:
            placed = await self._find(delivery, message) if forgotten else None
            looking = False
            if not placed:
                if forgotten or reply.status is ReplyStatus.UNSENT:
                    await self._db.write(outbox.sending, reply.id)
                placed = await self._place(delivery, message)
        except LarkError as error:
            log.warning("reply_not_sent", uuid=reply.uuid, error=str(error))
            may_mend = error.passing or error.trouble is Trouble.SETUP
            if looking and (error.trouble is Trouble.REFUSED or error.problem in MISSING_SCOPE):
                # It may be there, so it is not sent again. Nor may it hold up the chat's other replies.
                await self._db.write(outbox.close, reply.id, Verdict.UNREADABLE, error.problem)
            elif may_mend and time.time() - delivery.notice.at < GIVE_UP_SECONDS:
                await self._postpone(delivery, error)
            else:
                await self._db.write(outbox.close, reply.id, Verdict.MISSING, error.problem)
        else:
            await self._db.write(outbox.sent, reply.id, *placed)

    @_retried
    async def _place(self, delivery: Delivery, message: Outgoing) -> Placed:
        notice, card = delivery.notice, delivery.replaces
        if card and card.message_id:
            try:
                await self._api.patch(card.message_id, message)
                return card.message_id, card.shown_at, card.parent_id
            except LarkError as error:  # a card that is too old to change, or was removed, gets a successor
                if error.passing:
                    raise
        try:
            return _placed(await self._api.reply(notice.reply_to, message, delivery.reply.uuid), notice.reply_to)
        except LarkError as error:
            if error.trouble not in (Trouble.GONE, Trouble.UNKNOWN_MESSAGE):
                raise
        return _placed(await self._api.create(notice.chat_id, message, delivery.reply.uuid), None)

    async def _find(self, delivery: Delivery, message: Outgoing) -> Placed | None:
        """Once Lark has forgotten the uuid, only the chat can say whether a send in doubt arrived."""
        notice = delivery.notice
        start = (delivery.reply.trying_since or 0) - CLOCK_SKEW_SECONDS
        for topic in {notice.topic, ""}:
            async for item in self._api.since(notice.chat_id, topic, start):
                for parent_id in (notice.reply_to, None):
                    verdict, _ = verify.judge(item, message, self._address(delivery, parent_id))
                    if verdict.verified and not await self._db.read(outbox.is_known, item.message_id):
                        return _placed(item, parent_id)
        return None

    async def _read_back(self, delivery: Delivery, message: Outgoing) -> None:
        reply = delivery.reply
        assert reply.message_id
        if delivery.replaces and delivery.replaces.id > reply.id:
            await self._db.write(outbox.close, reply.id, Verdict.UNREADABLE, "replaced")
            return
        try:
            item = await self._api.get(reply.message_id)
        except LarkError as error:
            await self._not_read(delivery, error)
            return
        verdict, problem = verify.judge(item, message, self._address(delivery, reply.parent_id))
        if item.message_id != reply.message_id:
            verdict, problem = Verdict.DIFFERENT, "id"
        await self._db.write(outbox.close, reply.id, verdict, problem, item.raw)

    async def _not_read(self, delivery: Delivery, error: LarkError) -> None:
        reply = delivery.reply
        patient = time.time() - (reply.trying_since or 0) < self._config.settings.continuation.patience_seconds
        not_yet = error.trouble is Trouble.UNKNOWN_MESSAGE and reply.attempts < LOOKS_FOR_NEW_MESSAGE
        if not_yet or (error.passing and (patient or not reply.attempts)):
            await self._postpone(delivery, error)
        else:
            log.warning("reply_not_read_back", uuid=reply.uuid, error=str(error))
            absent = error.trouble in (Trouble.GONE, Trouble.UNKNOWN_MESSAGE)
            await self._db.write(
                outbox.close, reply.id, Verdict.MISSING if absent else Verdict.UNREADABLE, error.problem
            )

    async def _postpone(self, delivery: Delivery, error: LarkError) -> None:
        seconds = max(error.retry_after, backoff(delivery.reply.attempts, MAX_WAIT_SECONDS))
        await self._db.write(outbox.postpone, delivery.reply.id, seconds, error.problem)

    def _address(self, delivery: Delivery, parent_id: str | None) -> verify.Address:
        return verify.Address(self._api.app_id, delivery.notice.chat_id, delivery.notice.topic, parent_id)
