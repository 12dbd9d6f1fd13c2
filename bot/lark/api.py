"""This is the async client for Lark's API. It manages the token, and raises every failure as a `LarkError`."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar
from uuid import uuid4

import structlog
from prometheus_client import Counter, Histogram
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from bot.lark.errors import LarkError, Trouble, UnknownForm
from bot.lark.events import Lenient, Mention, is_person
from bot.lark.messages import Outgoing
from bot.lark.transport import HttpCall, Save, Transport, save_as
from config.settings import Lark

if TYPE_CHECKING:
    from bot.lark.sdk import Sdk

log = structlog.get_logger()

M = TypeVar("M", bound=BaseModel)
Filled = Annotated[str, Field(pattern=r"^[!-~]+$")]

TOKEN_MARGIN_SECONDS = 300
MAX_ITEMS = 1000  # This is more than are ever passed on from a bundle of forwarded messages.

CALLS = Counter("carryon_lark_calls", "Calls to Lark's API, by its code: 0 is success.", ["call", "code"])
CALL_SECONDS = Histogram("carryon_lark_call_seconds", "How long calls to Lark's API took.", ["call"])


class ItemSender(Lenient):
    id: str = ""
    sender_type: str = ""
    tenant_key: str = ""
    sender_name: str = ""
    """Lark gives this only when it is asked for."""


class Item(Lenient):
    """An item is a message as the API returns it."""

    message_id: Filled
    chat_id: str = ""
    parent_id: str | None = None
    root_id: str | None = None
    thread_id: str | None = None
    msg_type: str = ""
    create_time: int = 0
    deleted: bool = False
    updated: bool = False
    sender: ItemSender = ItemSender()
    body: dict[str, str | None] = Field(default_factory=dict)
    mentions: list[Mention] | None = None
    raw: Any = None

    @property
    def content(self) -> str:
        return self.body.get("content") or ""


class Bot(BaseModel):
    open_id: str | None = None
    app_name: str | None = None
    activate_status: int | None = None


class _Token(BaseModel):
    tenant_access_token: Filled
    expire: float


class _Upload(BaseModel):
    key: Filled = Field(validation_alias=AliasChoices("image_key", "file_key"))


class _Page(BaseModel):
    items: list[Any] | None = None
    has_more: bool | None = None
    page_token: str | None = None


class LarkApi:
    def __init__(self, app: Lark) -> None:
        self.app_id = app.app_id
        self.known_bot_id = ""
        """This is the bot's open id. It is empty until it has been fetched from Lark."""
        self._app, self._transport = app, Transport(app.url)
        self._sdk: Sdk | None = None
        self._loading = asyncio.Lock()
        self._token, self._token_until = "", 0.0
        self._signing_in: asyncio.Task[str | LarkError] | None = None

    async def check_credentials(self) -> None:
        await self._sign_in()

    async def bot_info(self) -> Bot:
        return _parse(Bot, (await self._call(lambda sdk: sdk.bot_info())).get("bot"))

    async def bot_id(self) -> str:
        if not self.known_bot_id:
            if not (open_id := (await self.bot_info()).open_id):
                raise LarkError(None, "the answer does not have the bot's open id")
            self.known_bot_id = open_id
        return self.known_bot_id

    async def reply(self, message_id: str, message: Outgoing, uuid: str, in_thread: bool = False) -> Item:
        return await self._data(
            Item, lambda sdk: sdk.reply(message_id, message.msg_type, message.json, uuid, in_thread)
        )

    async def create(self, to: str, message: Outgoing, uuid: str) -> Item:
        """Post in a chat, or in the direct chat of the person with this open id."""
        id_type = "open_id" if is_person(to) else "chat_id"
        return await self._data(Item, lambda sdk: sdk.create(to, message.msg_type, message.json, uuid, id_type))

    async def address(self, open_id: str) -> None:
        """Send a person a message that is no valid JSON. Nobody sees it, and Lark's error says if it knows the id."""
        await self._call(lambda sdk: sdk.create(open_id, "text", "{", uuid4().hex, id_type="open_id"))

    async def patch(self, message_id: str, card: Outgoing) -> None:
        await self._call(lambda sdk: sdk.patch(message_id, card.json))

    async def get(self, message_id: str) -> Item:
        """Fetch a message. A card is returned as it was sent."""
        return _some(await self._data(_Page, lambda sdk: sdk.get(message_id, cards=True)))[0]

    async def get_with_forwarded(self, message_id: str, cards: bool = False) -> list[Item]:
        """Fetch a message, then those forwarded in it. Lark often fails on a bundle if it is asked for cards too."""
        return _some(await self._data(_Page, lambda sdk: sdk.get(message_id, cards)))

    async def get_with_sender_name(self, message_id: str) -> Item:
        return _some(await self._data(_Page, lambda sdk: sdk.get_with_sender_name(message_id)))[0]

    async def react(self, message_id: str, emoji: str) -> None:
        await self._call(lambda sdk: sdk.react(message_id, emoji))

    async def download(self, message_id: str, key: str, kind: str, to: Path, max_bytes: float) -> None:
        """Download a file completely, or leave no file. This can also raise OverLimit and CannotSave."""
        await self._call(lambda sdk: sdk.download(message_id, key, kind), partial(save_as, to, max_bytes))

    async def upload_image(self, data: bytes) -> str:
        return (await self._data(_Upload, lambda sdk: sdk.upload_image(data))).key

    async def upload_file(self, name: str, data: bytes) -> str:
        return (await self._data(_Upload, lambda sdk: sdk.upload_file(name, data))).key

    async def since(
        self, chat_id: str, topic: str, start: float, cards: bool = True, until: float | None = None
    ) -> AsyncIterator[Item]:
        """Yield the messages of a chat or topic, newest first, back to `start`. Skip any in an unknown format.

        `until` only saves calls. Some later messages may still come, and in a topic all of them do.
        """
        tokens, root_id = [""], topic if topic.startswith("om_") else None
        topic = "" if root_id else topic  # A run that could open no topic has the replies to its card instead.
        while True:
            page = await self._data(_Page, lambda sdk: sdk.list(chat_id, topic, tokens[-1], cards, until))
            for raw in page.items or []:
                try:
                    item = _item(raw)
                except UnknownForm:
                    message_id = raw.get("message_id") if isinstance(raw, dict) else None
                    log.warning("message_unreadable", chat=chat_id, message=message_id)
                    continue
                if item.create_time < start * 1000:
                    return
                if root_id in (None, item.message_id, item.root_id):
                    yield item
            if not page.has_more:
                return
            if not page.page_token or page.page_token in tokens:
                raise UnknownForm
            tokens.append(page.page_token)

    async def aclose(self) -> None:
        if self._signing_in:
            self._signing_in.cancel()
        await self._transport.aclose()

    async def _data(self, form: type[M], build: "Callable[[Sdk], HttpCall]") -> M:
        return _parse(form, (await self._call(build)).get("data"))

    async def _call(self, build: "Callable[[Sdk], HttpCall]", save: Save | None = None) -> dict[str, Any]:
        call, token = build(await self._load()), await self._sign_in()
        try:
            return await self._send(call, token, save)
        except LarkError as error:
            if error.trouble is not Trouble.TOKEN:
                raise
        return await self._send(call, await self._sign_in(stale=token), save)

    async def _sign_in(self, stale: str | None = None) -> str:
        """Return a valid token. Concurrent callers share one call and its result, so none queues behind a hung call."""
        if self._token != stale and time.time() < self._token_until:
            return self._token
        if not self._signing_in or self._signing_in.done():
            self._signing_in = asyncio.create_task(self._new_token())
        if isinstance(outcome := await asyncio.shield(self._signing_in), LarkError):
            raise outcome
        return outcome

    async def _new_token(self) -> str | LarkError:
        """Fetch a token. An error is returned, not raised, because all the waiting callers may have been cancelled."""
        try:
            granted = _parse(_Token, await self._send((await self._load()).token()))
        except LarkError as error:
            return error
        self._token = granted.tenant_access_token
        self._token_until = time.time() + granted.expire - TOKEN_MARGIN_SECONDS
        return self._token

    async def _send(self, call: HttpCall, token: str = "", save: Save | None = None) -> dict[str, Any]:
        try:
            with CALL_SECONDS.labels(call.name).time():
                answer = await self._transport.send(call, token, save)
        except LarkError as error:
            CALLS.labels(call.name, error.problem).inc()
            raise
        CALLS.labels(call.name, "0").inc()
        return answer

    async def _load(self) -> "Sdk":
        """Import the SDK on first use. The import runs in a thread, so events are acknowledged meanwhile."""
        async with self._loading:
            if not self._sdk:
                self._sdk = await asyncio.to_thread(_import_sdk, self._app)
            return self._sdk


def _import_sdk(app: Lark) -> "Sdk":
    from bot.lark.sdk import Sdk

    return Sdk(app)


def _parse(form: type[M], raw: object) -> M:
    try:
        return form.model_validate(raw)
    except ValidationError as error:
        raise UnknownForm from error


def _item(raw: object) -> Item:
    item = _parse(Item, raw)
    item.raw = raw
    return item


def _some(page: _Page) -> list[Item]:
    if not page.items:
        raise LarkError(None, "the answer lists no message")
    return [_item(raw) for raw in page.items[:MAX_ITEMS]]
