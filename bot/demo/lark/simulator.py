"""The tests and the demo use this class. It serves a tenant, and lets them act as the people in it."""

import asyncio
import copy
import ssl
from collections.abc import Coroutine, Sequence
from typing import Any, Self

from aiohttp import web

from . import people, shapes, webhook
from .auth import Auth
from .connection import LongConnection
from .console import Console
from .content import card_in_response, read_back
from .faults import Fault
from .gateway import Gateway
from .message import Json, Message, card_buttons
from .tenant import DIRECT_SCOPE, GROUP_MENTION_SCOPE, GROUP_SCOPE, Tenant, new_id
from .webhook import Delivery, Sealed


class LarkSimulator(Tenant):
    """This serves Lark's API at `url` inside an `async with` block. Events go to `webhook`, or a long connection."""

    url: str

    def __init__(self) -> None:
        super().__init__()
        self._auth = Auth(self)
        gateway = Gateway(self, self._auth)
        self.console = Console(self)
        self.calls = gateway.calls
        self.faults = gateway.faults
        self.webhook: str | None = None
        self.deliveries: list[Delivery] = []
        self.redelivery_delays: Sequence[float] = webhook.REDELIVERY_DELAYS
        self._events: dict[str, Json] = {}
        self._background: set[asyncio.Task[None]] = set()
        self.connection, application = LongConnection(self), gateway.application()
        application.add_routes(self.connection.routes())
        # A call may be waiting at a gate that never opens.
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.05)

    async def __aenter__(self) -> Self:
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        await self._runner.cleanup()

    async def serve_tls(self, certificate: ssl.SSLContext) -> str:
        """Also serve over HTTPS, and return that URL."""
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=certificate).start()
        return f"https://127.0.0.1:{self._runner.addresses[-1][1]}"

    # The next methods act as people. With notify=False the action happens, but its event is lost.

    async def say(self, text: str, **how: Any) -> Message:
        """Send a text message. The keywords are those of `post`."""
        return await self.post("text", {"text": text}, **how)

    async def post(
        self,
        msg_type: str,
        content: Json,
        *,
        sender: str = "ou_a",
        chat: str = "oc_a",
        group: bool = False,
        mention_bot: bool = False,
        thread_id: str | None = None,
        quoting: str | None = None,
        sender_type: str = "user",
        forwarding: Sequence[Message] = (),
        notify: bool = True,
    ) -> Message:
        """Send any message, and return after the first attempt to deliver it.

        A new `thread_id` starts a topic; a known one answers that thread's latest message.
        """
        if not group and chat not in self.is_group:
            self.direct_chats.setdefault(sender, chat)
        self.is_group[chat] = group or self.is_group.get(chat, False)
        content, mentions = people.compose(msg_type, content, self.bot_open_id if mention_bot else None)
        thread = self.thread(thread_id) if thread_id else []
        answering = self.by_id[quoting] if quoting else next(reversed(thread), None)
        message = self.add(
            msg_type,
            content,
            mentions,
            chat=chat,
            sender=sender,
            sender_type=sender_type,
            answering=answering,
        )
        message.thread_id, message.forwarded = message.thread_id or thread_id, list(forwarding)
        self._events[message.id] = shapes.message_event(self, message)
        if notify and self._bot_receives(message):
            await self._deliver(self.event(message.id))
        return message

    def edit(self, message_id: str, text: str) -> None:
        message = self.by_id[message_id]
        content, message.mentions = people.retype(message, text, self.bot_open_id)
        self.revise(message, content)
        if self.quirks.edit_events:
            event = shapes.message_event(self, message)
            self._spawn(self._deliver(shapes.envelope(self, "im.message.updated_v1", event)))

    async def recall(self, message_id: str, *, notify: bool = True) -> None:
        message = self.by_id[message_id]
        message.recalled = True
        if notify:
            event = shapes.recall_event(self, message)
            await self._deliver(shapes.envelope(self, "im.message.recalled_v1", event))

    async def click(self, message_id: str, label: str, *, sender: str = "ou_a", version: int = -1) -> Any:
        """Press a card's button, and return the answer. Lark never sends a click again.

        A client may still show an earlier `version` of the card. Once the answer arrives, the card is the one in that
        answer, or else the one from before the click. So an update that came in between is undone.
        """
        message = self.by_id[message_id]
        event = shapes.click_event(self, message, sender, card_buttons(message.versions[version])[label])
        before = message.content
        status, answer = await self.push(shapes.envelope(self, "card.action.trigger", event))
        if status == 200:
            await asyncio.sleep(self.quirks.click_response_seconds)
            card = card_in_response(answer) or before
            if card != message.content:
                self.revise(message, card)
                message.mentions = read_back("interactive", card, self.quirks)[1]
        return answer

    # The next methods deliver events.

    def event(self, message_id: str) -> Json:
        """Return the payload that announces a person's message as it was first sent, under a new event id."""
        event = copy.deepcopy(self._events[message_id])
        if self.by_id[message_id].recalled and self.quirks.recalled_events_are_empty:
            event["message"]["content"] = ""
        return shapes.envelope(self, "im.message.receive_v1", event)

    def seal(self, payload: Json, *, signed: bool = True) -> Sealed:
        """Return the body and headers with which Lark would post a payload."""
        return webhook.seal(payload, self.encrypt_key, self.now(), signed=signed)

    async def push(self, payload: Json, *, signed: bool = True) -> tuple[int | None, Any]:
        """Post any payload once. Return the status and the answer, decoded if it is JSON."""
        return await self._attempt(payload, self.seal(payload, signed=signed))

    async def redeliver(self, message_id: str) -> int | None:
        status, _ = await self.push(self.event(message_id))
        return status

    async def check_url(self) -> bool:
        challenge = {"challenge": new_id("")}
        payload = {"type": "url_verification", "token": self.verification_token} | challenge
        answer = await self._attempt(payload, self.seal(payload, signed=False), webhook.URL_CHECK_SECONDS)
        return answer == (200, challenge)

    # The next methods inject failures.

    def inject(self, fault: Fault) -> Fault:
        self.faults.append(fault)
        return fault

    def expire_tokens(self) -> None:
        self._auth.expire_all()

    def _bot_receives(self, message: Message) -> bool:
        if not self.is_group[message.chat]:
            return DIRECT_SCOPE in self.scopes
        mentioned = any(mention.id == self.bot_open_id for mention in message.mentions)
        return GROUP_SCOPE in self.scopes or (mentioned and GROUP_MENTION_SCOPE in self.scopes)

    async def _deliver(self, payload: Json) -> None:
        sealed = self.seal(payload)
        status, _ = await self._attempt(payload, sealed)
        if status != 200:
            self._spawn(self._retry(payload, sealed))

    async def _retry(self, payload: Json, first: Sealed) -> None:
        for delay in self.redelivery_delays:
            await asyncio.sleep(delay)
            sealed = self.seal(payload) if self.quirks.retries_signed_afresh else first
            status, _ = await self._attempt(payload, sealed)
            if status == 200:
                return

    async def _attempt(
        self, payload: Json, sealed: Sealed, timeout: float = webhook.ACK_SECONDS
    ) -> tuple[int | None, Any]:
        by_socket = self.connection.is_open and not self.webhook
        if by_socket and self.connection.deaf:
            return 200, {}
        status, answer = await (
            self.connection.send(payload) if by_socket else webhook.send(self.webhook, sealed, timeout)
        )
        self.deliveries.append(Delivery(webhook.message_id_of(payload), status))
        return status, answer

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
