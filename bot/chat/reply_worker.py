"""The reply worker renders each notice, sends it, reads it back and stores the verdict, in order for each lane.

A failed send is retried under the same uuid. A reply that reads back wrong is never sent again.
"""

import asyncio
import time
from collections import defaultdict
from typing import Any

import structlog

from bot.chat import retry_waits
from bot.chat.retry_waits import Waits
from bot.lark import advice, clicks, fallback, messages
from bot.lark.api import LarkApi
from bot.lark.codes import Fix
from bot.lark.errors import MISSING_SCOPE, LarkError, Trouble
from bot.lark.messages import Outgoing
from bot.lark.sender import ReplySender, StaleReply
from bot.render import render
from bot.words import Words
from config.live import LiveConfig
from core import retry
from core.give_up import Job, Task, chats
from core.replies import outbox
from storage.db.database import Database
from storage.db.retries import Cause
from storage.queries import replies
from storage.queries.replies import Delivery
from storage.states import NoticeKind, ReplyStatus, Verdict
from storage.tables import Notice

log = structlog.get_logger()

UUID_SECONDS = 50 * 60  # Lark remembers a uuid for an hour.
ASIDE_SECONDS = 300  # After that, a receipt or a progress report is out of date.
LOOKS_FOR_NEW_MESSAGE = 5
_CHAT_IS_CLOSED = (Fix.MEMBERSHIP, Fix.POSTING, Fix.EXTERNAL, Fix.AVAILABILITY, Fix.PERMISSION)


class ReplyWorker:
    def __init__(self, db: Database, config: LiveConfig, api: LarkApi) -> None:
        self._db, self._config, self._api, self._sender = db, config, api, ReplySender(db, api)

    async def step(self, lane: str) -> None:
        if isinstance(delivery := await self._db.read(replies.due, lane), list):
            delivery = await self._db.write(outbox.rendered, lane, await self._render(lane, delivery))
        if not delivery:
            return
        structlog.contextvars.bind_contextvars(request=delivery.notice.request_id)
        message = Outgoing(**delivery.content)
        try:
            if delivery.reply.status is ReplyStatus.SENT:
                await self._read_back(delivery, message)
            elif delivery.notice.kind.aside:
                await self._send_aside(delivery, message)
            else:
                await self._send(delivery, message)
        except StaleReply:
            await self._db.write(outbox.dismiss, delivery.reply, "overtaken")

    @property
    def _say(self) -> Words:
        return Words.of(self._config.settings.language)

    async def _render(self, lane: str, due: list[tuple[Notice, Any]]) -> dict[int, list[Outgoing]]:
        """Render up to the first notice that fails. That one is given up once it is first in its lane."""
        parts: dict[int, list[Outgoing]] = {}
        for (notice, params), *merged in _groups(due):
            try:
                parts[notice.id] = await asyncio.to_thread(render, notice, params, self._say, count=1 + len(merged))
            except Exception as error:
                if retry.cause_of(error) is Cause.OUTAGE:
                    raise
                if not parts:
                    await self._not_rendered(lane, notice, params, error)
                break
            parts |= {other.id: [] for other, _ in merged}
        return parts

    async def _not_rendered(self, lane: str, notice: Notice, params: Any, error: Exception) -> None:
        """Rendering would fail in the same way again, so the chat's later replies do not wait for more tries."""
        log.error("notice_not_rendered", kind=notice.kind, request=notice.request_id, exc_info=error)
        policy, job = chats.for_replies(_placeholder(notice, params)), Job(Task.RENDER, notice.id, notice.request_id)
        await self._db.write(policy.apply, policy.ways[0], lane, job, type(error).__name__)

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
        except OSError as error:  # The copy of a file cannot be read.
            if retry.cause_of(error) is Cause.OUTAGE:
                raise
            problem = "file_gone" if isinstance(error, FileNotFoundError) else "file_unreadable"
            await self._db.write(outbox.close, reply, Verdict.MISSING, problem)
        except LarkError as error:
            await self._not_sent(delivery, message, error, looking)
        else:
            await self._db.write(outbox.sent, reply, *placed)
        return None

    async def _not_sent(self, delivery: Delivery, message: Outgoing, error: LarkError, looking: bool) -> None:
        reply, answer = delivery.reply, delivery.notice.kind is NoticeKind.ANSWER
        log.warning("reply_not_sent", uuid=reply.uuid, error=str(error), fix=advice.on(error))
        if answer and error.problem in fallback.SCREENED:
            await self._db.write(outbox.withhold_copy, delivery.notice.turn_id)
        waits = _waits_after(error, message.msg_type == "upload", answer, looking)
        if delivery.notice.kind is NoticeKind.RUN and error.fix in _CHAT_IS_CLOSED:
            waits = retry_waits.NEVER  # The run fails and its owner is told, rather than wait for a day in silence.
        if await self._postpone(delivery, waits, error):
            return
        verdict = Verdict.UNREADABLE if looking else Verdict.MISSING
        if waits in (retry_waits.OUTAGE, retry_waits.SETUP):
            log.error("reply_given_up", uuid=reply.uuid, error=str(error))
            await self._db.write(outbox.give_up, reply, verdict, error.problem)
        elif not looking and (step := fallback.next_step(message, error.problem, reply.degraded, answer, self._say)):
            await self._db.write(outbox.revise, reply, step[1], degraded=step[0])
        else:  # A reply that was being looked for may have arrived, so it is not sent again.
            await self._db.write(outbox.close, reply, verdict, error.problem)

    async def _send_aside(self, delivery: Delivery, message: Outgoing) -> None:
        """Nothing depends on a receipt or a progress report, so it is dropped after a few tries."""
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
            if not (error.passing and await self._postpone(delivery, retry_waits.ASIDE, error)):
                await self._db.write(outbox.dismiss, reply, error.problem)

    async def _read_back(self, delivery: Delivery, message: Outgoing) -> None:
        reply = delivery.reply
        assert reply.message_id
        if not await self._outlast_clicks(delivery, message):
            return
        if delivery.notice.kind.aside and delivery.replaces:  # This is an update of the progress card.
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
        verdict, problem = await self._sender.judge(item, delivery, message, reply.parent_id)
        if item.message_id != reply.message_id:
            verdict, problem = Verdict.DIFFERENT, "id"
        await self._db.write(outbox.close, reply, verdict, problem, item.raw)

    async def _outlast_clicks(self, delivery: Delivery, card: Outgoing) -> bool:
        """Repeat an update that the response to a click may have undone. Return False if that has to wait."""
        reply, earlier = delivery.reply, delivery.replaces
        if not (reply.message_id and earlier and earlier.message_id == reply.message_id and earlier.id < reply.id):
            return True
        if (safe_at := await self._db.read(clicks.safe_from, delivery.notice, reply)) is None:
            return True
        if safe_at > time.time():
            await self._db.write(outbox.defer, reply, safe_at)
            return False
        try:
            await self._api.patch(reply.message_id, card)
        except LarkError as error:  # The first update has most likely stayed, and the readback will tell.
            log.info("card_not_updated_again", uuid=reply.uuid, error=str(error))
            return not (error.passing and await self._postpone(delivery, retry_waits.ASIDE, error))
        return True

    async def _not_read(self, delivery: Delivery, error: LarkError) -> None:
        reply = delivery.reply
        in_time = time.time() - (reply.trying_since or 0) < self._config.settings.continuation.patience_seconds
        not_yet = error.trouble is Trouble.UNKNOWN_MESSAGE and reply.attempts < LOOKS_FOR_NEW_MESSAGE
        may_come = not_yet or (error.passing and (in_time or not reply.attempts))
        if not (may_come and await self._postpone(delivery, retry_waits.OUTAGE, error)):
            log.warning("reply_not_read_back", uuid=reply.uuid, error=str(error), fix=advice.on(error))
            absent = error.trouble in (Trouble.GONE, Trouble.UNKNOWN_MESSAGE)
            await self._db.write(outbox.close, reply, Verdict.MISSING if absent else Verdict.UNREADABLE, error.problem)

    async def _postpone(self, delivery: Delivery, waits: Waits, error: LarkError) -> bool:
        """Return False if the part has no try left."""
        age = time.time() - delivery.notice.at
        if (seconds := retry_waits.next_wait(waits, delivery.reply.attempts, age, error)) is not None:
            await self._db.write(outbox.postpone, delivery.reply, seconds, error.problem)
        return seconds is not None


def _waits_after(error: LarkError, uploading: bool, answer: bool, looking: bool) -> Waits:
    """A failed upload must not delay other replies for long. Nor must a scope that only the search for one needs."""
    if error.trouble is Trouble.PASSING and uploading:
        return retry_waits.ANSWER_FILE if answer else retry_waits.FILE
    if error.trouble is Trouble.PASSING:
        return retry_waits.OUTAGE
    if ((uploading or looking) and error.problem in MISSING_SCOPE) or (uploading and error.fix is Fix.STORAGE):
        return retry_waits.NEVER
    return retry_waits.SETUP if error.fix or error.trouble is Trouble.TOKEN else retry_waits.NEVER


def _groups(due: list[tuple[Notice, Any]]) -> list[list[tuple[Notice, Any]]]:
    """One person's refusals for a full queue in one place are sent as one. Any other notice stands alone."""
    alike: defaultdict[object, list[tuple[Notice, Any]]] = defaultdict(list)
    for notice, params in due:
        user = notice.kind is NoticeKind.QUEUE_FULL and params and params.get("user")
        alike[(notice.topic, user) if user else notice.id].append((notice, params))
    return list(alike.values())


def _placeholder(notice: Notice, params: Any) -> Outgoing:
    """This is stored and never sent. It holds an answer's text, so that the audit can show it."""
    text = params.get("text") if isinstance(params, dict) else None
    return messages.plain(f"[{notice.kind}]", text if isinstance(text, str) else "")
