"""Lark's API for the rest of the bot: async, with the token looked after, and every failure a `LarkError`."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import structlog
from prometheus_client import Counter, Histogram
from pydantic import BaseModel, ValidationError

from bot.lark.errors import TOO_LARGE, LarkError, Trouble
from bot.lark.events import Mention
from bot.lark.shapes import Outgoing
from config.settings import Lark

if TYPE_CHECKING:
    from bot.lark.sdk import Response, Sdk

log = structlog.get_logger()

THREADS = 8
TOKEN_MARGIN_SECONDS = 300

CALLS = Counter("carryon_lark_calls", "Calls to Lark's API, by its code: 0 is success.", ["call", "code"])
CALL_SECONDS = Histogram("carryon_lark_call_seconds", "How long calls to Lark's API took.", ["call"])


class ItemSender(BaseModel):
    id: str = ""
    sender_type: str = ""


class Item(BaseModel):
    """A message as the API returns it."""

    message_id: str
    chat_id: str = ""
    parent_id: str | None = None
    thread_id: str | None = None
    msg_type: str = ""
    create_time: int = 0
    deleted: bool = False
    sender: ItemSender = ItemSender()
    body: dict[str, str] = {}
    mentions: list[Mention] | None = None
    raw: Any = None

    @property
    def content(self) -> str:
        return self.body.get("content", "")


class LarkApi:
    def __init__(self, app: Lark) -> None:
        self.app_id = app.app_id
        self._app = app
        self._threads = ThreadPoolExecutor(THREADS, "lark")
        self._sdk: Sdk | None = None
        self._token, self._token_until = "", 0.0
        self._signing_in = asyncio.Lock()
        self._bot_id = ""

    async def check_credentials(self) -> None:
        await self._sign_in()

    async def bot_info(self) -> Any:
        return (await self._call("bot_info", lambda sdk, token: sdk.bot_info(token)))["bot"]

    async def bot_id(self) -> str:
        if not self._bot_id:
            self._bot_id = (await self.bot_info())["open_id"]
        return self._bot_id

    async def reply(self, message_id: str, message: Outgoing, uuid: str, in_thread: bool = False) -> Item:
        sent = await self._call(
            "reply", lambda sdk, token: sdk.reply(token, message_id, message.msg_type, message.json, uuid, in_thread)
        )
        return Item.model_validate(sent["data"])

    async def create(self, chat_id: str, message: Outgoing, uuid: str) -> Item:
        sent = await self._call(
            "create", lambda sdk, token: sdk.create(token, chat_id, message.msg_type, message.json, uuid)
        )
        return Item.model_validate(sent["data"])

    async def patch(self, message_id: str, card: Outgoing) -> None:
        await self._call("patch", lambda sdk, token: sdk.patch(token, message_id, card.json))

    async def get(self, message_id: str) -> Item:
        """A card comes back as it was sent."""
        return _some(await self._call("get", lambda sdk, token: sdk.get(token, message_id, cards=True)))[0]

    async def get_with_forwarded(self, message_id: str) -> list[Item]:
        """A message, then those forwarded in it. Lark often fails on a bundle if it is asked for cards too."""
        return _some(await self._call("get", lambda sdk, token: sdk.get(token, message_id, cards=False)))

    async def react(self, message_id: str, emoji: str) -> None:
        await self._call("react", lambda sdk, token: sdk.react(token, message_id, emoji))

    async def download(self, message_id: str, key: str, kind: str) -> bytes:
        return bytes(await self._call("download", lambda sdk, token: sdk.download(token, message_id, key, kind)))

    async def upload_image(self, data: bytes) -> str:
        return str(
            (await self._call("upload_image", lambda sdk, token: sdk.upload_image(token, data)))["data"]["image_key"]
        )

    async def upload_file(self, name: str, data: bytes) -> str:
        return str(
            (await self._call("upload_file", lambda sdk, token: sdk.upload_file(token, name, data)))["data"]["file_key"]
        )

    async def since(self, chat_id: str, topic: str, start: float, cards: bool = True) -> AsyncIterator[Item]:
        """The messages of a chat or topic, newest first, back to a time."""
        page = ""
        while True:
            listed = await self._call("list", lambda sdk, token: sdk.list(token, chat_id, topic, page, cards))  # noqa: B023
            for item in _items(listed):
                if item.create_time < start * 1000:
                    return
                yield item
            if not listed["data"].get("has_more"):
                return
            page = listed["data"]["page_token"]

    async def aclose(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _call(self, name: str, request: "Callable[[Sdk, str], Response]") -> Any:
        token = await self._sign_in()
        try:
            return await self._run(name, lambda sdk: request(sdk, token))
        except LarkError as error:
            if error.trouble is not Trouble.TOKEN:
                raise
        fresh = await self._sign_in(stale=token)
        return await self._run(name, lambda sdk: request(sdk, fresh))

    async def _sign_in(self, stale: str | None = None) -> str:
        async with self._signing_in:
            if self._token == stale or time.time() > self._token_until:
                granted = await self._run("token", lambda sdk: sdk.token())
                self._token = granted["tenant_access_token"]
                self._token_until = time.time() + granted["expire"] - TOKEN_MARGIN_SECONDS
            return self._token

    async def _run(self, name: str, request: "Callable[[Sdk], Response]") -> Any:
        try:
            with CALL_SECONDS.labels(name).time():
                answer = await self._exchange(request)
        except LarkError as error:
            CALLS.labels(name, error.problem).inc()
            raise
        CALLS.labels(name, "0").inc()
        return answer

    async def _exchange(self, request: "Callable[[Sdk], Response]") -> Any:
        try:
            response = await asyncio.get_running_loop().run_in_executor(self._threads, lambda: request(self._load()))
            if response.is_file:
                return response.body
            if response.status == TOO_LARGE:  # a gateway says so, without a code of Lark's
                raise LarkError(TOO_LARGE, "the request is too large")
            answer = json.loads(response.body)
            code = answer["code"]
        except (OSError, ValueError, LookupError, TypeError) as error:  # no answer, or a proxy's error page
            raise LarkError(None, type(error).__name__) from error
        if code != 0:
            log.info("lark_error", code=code, status=response.status, log_id=response.headers.get("x-tt-logid"))
            wait = response.headers.get("x-ogw-ratelimit-reset", "")
            raise LarkError(code, answer.get("msg", ""), response.status, int(wait) if wait.isdecimal() else 0)
        return answer

    def _load(self) -> "Sdk":
        """On first use, and in a thread: events are acknowledged while the SDK is still being imported."""
        if not self._sdk:
            from bot.lark.sdk import Sdk

            self._sdk = Sdk(self._app)
        return self._sdk


def _some(answer: Any) -> list[Item]:
    if not (items := _items(answer)):
        raise LarkError(None, "the answer lists no message")
    return items


def _items(answer: Any) -> list[Item]:
    try:
        return [Item.model_validate(raw | {"raw": raw}) for raw in answer["data"].get("items") or []]
    except (ValidationError, LookupError, TypeError) as error:
        raise LarkError(None, "the answer is not in the known form") from error
