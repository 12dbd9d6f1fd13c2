"""This module holds what the probes of `doctor --live` share: the chat that they write in, and their outcome."""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from bot.lark import verify
from bot.lark.api import Item, LarkApi
from bot.lark.errors import LarkError, Trouble
from bot.lark.messages import Outgoing
from bot.setup.findings import Status
from bot.words import Words
from config.settings import Lark
from storage.states import Verdict

T = TypeVar("T")

RETRY_SECONDS = 6  # The reply worker looks for a new message a little longer than this.
PACE_SECONDS = 0.21  # A chat accepts five messages a second, from all its bots together.
REPORT = "Nothing in the app's set-up mends this. Send Carryon's maintainers the file from `--save FILE`."


@dataclass(frozen=True)
class Sent:
    id: str
    message: Outgoing
    parent_id: str | None
    uuid: str


@dataclass(frozen=True)
class Outcome:
    found: str
    meaning: str
    status: Status = Status.OK
    fix: str | None = None


@dataclass(frozen=True)
class Setting:
    app: Lark
    people: Sequence[str]
    """These open ids are in the config, with the admins first."""
    click_seconds: float
    why_no_click: str | None
    """This says why no click can be waited for, if none can."""
    say: Words


class Chat:
    def __init__(self, api: LarkApi, chat_id: str, setting: Setting) -> None:
        self.api, self.id, self.setting = api, chat_id, setting
        self.reads = 0
        self._sent_at = 0.0

    def say(self, key: str) -> str:
        """Return a test message in the language of the chat."""
        return self.setting.say(f"doctor.{key}")

    async def send(self, message: Outgoing, to: Sent | None = None, in_thread: bool = False) -> Sent:
        key = uuid.uuid4().hex
        await asyncio.sleep(self._sent_at + PACE_SECONDS - time.monotonic())
        placed = await with_retries(
            lambda: self.api.reply(to.id, message, key, in_thread) if to else self.api.create(self.id, message, key)
        )
        self._sent_at = time.monotonic()
        return Sent(placed.message_id, message, to.id if to else None, key)

    async def read(self, sent: Sent) -> Item:
        def fetch() -> Awaitable[Item]:
            self.reads += 1
            return self.api.get(sent.id)

        return await with_retries(fetch)

    async def patch(self, sent: Sent, card: Outgoing) -> Sent:
        await asyncio.sleep(PACE_SECONDS)
        await with_retries(lambda: self.api.patch(sent.id, card))
        return replace(sent, message=card)

    def judge(self, item: Item, sent: Sent, topic: str = "") -> tuple[Verdict, str | None]:
        return verify.judge(item, sent.message, verify.Address(self.api.app_id, self.id, topic, sent.parent_id))


def unverified(what: str, verdict: Verdict, wrong: str | None) -> Outcome:
    meaning = "Such replies are delivered, but cannot be recorded as verified."
    return Outcome(f"{what} reads back as {verdict} (its {wrong}).", meaning, Status.FAULT, REPORT)


async def with_retries(call: Callable[[], Awaitable[T]]) -> T:
    """Retry during a rate limit, or while Lark does not yet know its newest message."""
    deadline, pause = time.monotonic() + RETRY_SECONDS, 0.1
    while True:
        try:
            return await call()
        except LarkError as error:
            if not (error.passing or error.trouble is Trouble.UNKNOWN_MESSAGE) or time.monotonic() > deadline:
                raise
            await asyncio.sleep(min(max(pause, error.retry_after), RETRY_SECONDS))
            pause = min(2 * pause, 1)
