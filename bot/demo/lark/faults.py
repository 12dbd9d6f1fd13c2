"""The record of API calls, and the failures that can be injected into them."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from .message import Json

ApiName = Literal["token", "bot_info", "reply", "create", "get", "list", "patch", "react", "download", "upload"]


@dataclass
class Call:
    api: ApiName
    message_id: str | None
    chat: str | None
    uuid: str | None
    code: int | None = None  # None while the call waits, and if it never got an answer from Lark
    sent_bytes: int = 0  # of a download, so far


@dataclass(eq=False)
class Fault:
    """Spoils the next `times` matching calls. When several match, the one injected first applies."""

    api: ApiName | None  # None for every call
    code: int = 0  # answer with this Lark error
    status: int | None = None  # the error's HTTP status; without a code, an HTML error page
    times: int | None = 1  # None for ever
    chat: str | None = None
    message_id: str | None = None
    after: bool = False  # perform the call before waiting or failing, so that only its answer suffers
    drop: bool = False  # close the connection without answering
    gate: asyncio.Event | None = None  # wait for this first
    rewrite: Callable[[Json], None] | None = None  # alters each item that get or list returns
    answer: Json | None = None  # answer with this body, whatever its form
    bytes_per_second: float | None = None  # send a download no faster than this
    unsized: bool = False  # send a download without saying how long it is
    hits: int = field(default=0, init=False)

    def matches(self, call: Call) -> bool:
        return (
            self.api in (None, call.api)
            and self.chat in (None, call.chat)
            and self.message_id in (None, call.message_id)
            and (self.times is None or self.hits < self.times)
        )
