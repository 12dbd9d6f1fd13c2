"""The reply worker: render, send, read back, and store the verdict, in order for each lane.

A failed send is retried under the same uuid. A reply that reads back wrong is never sent again.
"""

import time

import structlog

from bot.lark import degrade, verify
from bot.lark.api import LarkApi
from bot.lark.errors import MAX_WAIT_SECONDS, MISSING_SCOPE, LarkError, Trouble
from bot.lark.shapes import Outgoing
from bot.render import render
from bot.sender import Sender
from bot.words import Words
from config.live import LiveConfig
from core.pump import backoff
from storage import outbox
from storage.database import Database
from storage.outbox import Delivery
from storage.states import NoticeKind, ReplyStatus, Verdict

log = structlog.get_logger()

UUID_SECONDS = 50 * 60  # Lark remembers a uuid for an hour
GIVE_UP_SECONDS = 7 * 24 * 3600
ASIDE_SECONDS = 300  # after that a receipt or a progress report is no news
LOOKS_FOR_NEW_MESSAGE = 5
UPLOAD_RETRIES = 1


class Replies:
    def __init__(self, db: Database, config: LiveConfig, api: LarkApi) -> None:
        self._db, self._config, self._api, self._sender = db, config, api, Sender(db, api)

    async def step(self, lane: str) -> None:
        if isinstance(delivery := await self._db.glance(outbox.due, lane), list):
            parts = {notice.id: render(notice, params, self._say) for notice, params in delivery}
            delivery = await self._db.write(outbox.rendered, lane, parts)
        if not delivery:
            return
        structlog.contextvars.bind_contextvars(request=delivery.notice.request_id)
        message = Outgoing(**delivery.content)
        if delivery.reply.status is ReplyStatus.SENT:
            await self._read_back(delivery, message)
        elif delivery.notice.kind.aside:
            await self._send_aside(delivery, message)
        else:
            await self._send(delivery, message)

    @property
    def _say(self) -> Words:
        return Words.of(self._config.settings.language)

    async def _send(self, delivery: Delivery, message: Outgoing) -> None:
        reply = delivery.reply
        old = reply.trying_since is not None and time.time() - reply.trying_since > UUID_SECONDS
        looking = forgotten = old or delivery.notice.doubtful
        try:
            if message.msg_type == "upload":
                return await self._db.write(outbox.revise, reply, await self._sender.upload(delivery, message))
            placed = await self._sender.find(delivery, message) if forgotten else None
            looking = False
            if not placed:
                if forgotten or reply.status is ReplyStatus.UNSENT:
                    await self._db.write(outbox.sending, reply)
                placed = await self._sender.place(delivery, message)
        except FileNotFoundError:
            await self._db.write(outbox.close, reply, Verdict.MISSING, "file_gone")
        except LarkError as error:
            await self._not_sent(delivery, message, error, looking)
        else:
            await self._db.write(outbox.sent, reply, *placed)
        return None

    async def _not_sent(self, delivery: Delivery, message: Outgoing, error: LarkError, looking: bool) -> None:
        reply, answer = delivery.reply, delivery.notice.kind is NoticeKind.ANSWER
        log.warning("reply_not_sent", uuid=reply.uuid, error=str(error))
        if answer and error.problem in degrade.SCREENED:
            await self._db.write(outbox.withhold_copy, delivery.notice.turn_id)
        # Neither an upload nor a scope that only looking needs may hold up the chat's other replies for long.
        if message.msg_type == "upload":
            may_mend = error.passing and reply.attempts < UPLOAD_RETRIES
        else:
            may_mend = error.passing or (
                error.trouble is Trouble.SETUP and not (looking and error.problem in MISSING_SCOPE)
            )
        if may_mend and time.time() - delivery.notice.at < GIVE_UP_SECONDS:
            await self._postpone(delivery, error)
        elif looking:  # it may be there, so it is not sent again
            await self._db.write(outbox.close, reply, Verdict.UNREADABLE, error.problem)
        elif step := degrade.next_step(message, error.problem, reply.degraded, answer, self._say):
            await self._db.write(outbox.revise, reply, step[1], degraded=step[0])
        else:
            await self._db.write(outbox.close, reply, Verdict.MISSING, error.problem)

    async def _send_aside(self, delivery: Delivery, message: Outgoing) -> None:
        """Nothing rests on a receipt or a progress report, so it is dropped rather than insisted on."""
        reply, notice = delivery.reply, delivery.notice
        if (delivery.overtaken and delivery.replaces) or time.time() - notice.at > ASIDE_SECONDS:
            await self._db.write(outbox.dismiss, reply, "overtaken")
            return
        try:
            if message.msg_type == "reaction":
                await self._api.react(notice.reply_to, message.content["emoji"])
                await self._db.write(outbox.dismiss, reply)
            else:
                await self._db.write(outbox.sent, reply, *await self._sender.place(delivery, message))
        except LarkError as error:
            log.info("aside_not_sent", uuid=reply.uuid, error=str(error))
            if error.passing:
                await self._postpone(delivery, error)
            else:
                await self._db.write(outbox.dismiss, reply, error.problem)

    async def _read_back(self, delivery: Delivery, message: Outgoing) -> None:
        reply = delivery.reply
        assert reply.message_id
        if delivery.notice.kind.aside and delivery.replaces:  # an update of the progress card
            await self._db.write(outbox.dismiss, reply)
            return
        if delivery.replaces and delivery.replaces.id > reply.id:
            await self._db.write(outbox.close, reply, Verdict.UNREADABLE, "replaced")
            return
        try:
            item = await self._api.get(reply.message_id)
        except LarkError as error:
            await self._not_read(delivery, error)
            return
        verdict, problem = verify.judge(item, message, self._sender.address(delivery, reply.parent_id))
        if item.message_id != reply.message_id:
            verdict, problem = Verdict.DIFFERENT, "id"
        await self._db.write(outbox.close, reply, verdict, problem, item.raw)

    async def _not_read(self, delivery: Delivery, error: LarkError) -> None:
        reply = delivery.reply
        patient = time.time() - (reply.trying_since or 0) < self._config.settings.continuation.patience_seconds
        not_yet = error.trouble is Trouble.UNKNOWN_MESSAGE and reply.attempts < LOOKS_FOR_NEW_MESSAGE
        if not_yet or (error.passing and (patient or not reply.attempts)):
            await self._postpone(delivery, error)
        else:
            log.warning("reply_not_read_back", uuid=reply.uuid, error=str(error))
            absent = error.trouble in (Trouble.GONE, Trouble.UNKNOWN_MESSAGE)
            await self._db.write(outbox.close, reply, Verdict.MISSING if absent else Verdict.UNREADABLE, error.problem)

    async def _postpone(self, delivery: Delivery, error: LarkError) -> None:
        seconds = max(error.retry_after, backoff(delivery.reply.attempts, MAX_WAIT_SECONDS))
        await self._db.write(outbox.postpone, delivery.reply, seconds, error.problem)
