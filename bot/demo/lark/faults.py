"""These types record API calls, and describe the failures that can be injected into them."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from .message import Json

ApiName = Literal["token", "bot_info", "reply", "create", "get", "name", "list", "patch", "react", "download", "upload"]
"""A "name" is a "get" that asks for the name of the message's sender."""


@dataclass
class Call:
    api: ApiName
    message_id: str | None
    chat: str | None
    uuid: str | None
    code: int | None = None  # This is None while the call waits, and if it never got an answer from Lark.
    sent_bytes: int = 0  # This counts the bytes of a download that have been sent so far.
    msg_type: str | None = None


@dataclass(eq=False)
class Fault:
    """A fault affects the next `times` matching calls. When several match, the one injected first applies."""

    api: ApiName | None  # None matches every call.
    code: int = 0  # Answer with this Lark error.
    status: int | None = None  # Use this HTTP status. Without a code, answer with an HTML error page.
    times: int | None = 1  # None means no limit.
    chat: str | None = None
    message_id: str | None = None
    after: bool = False  # Perform the call before waiting or failing, so that only its answer is affected.
    drop: bool = False  # Close the connection without answering.
    gate: asyncio.Event | None = None  # Wait for this event first.
    rewrite: Callable[[Json], None] | None = None  # This alters each item that get or list returns.
    answer: Json | None = None  # Answer with this body, whatever its form.
    bytes_per_second: float | None = None  # Send a download no faster than this.
    unsized: bool = False  # Send a download without its length.
    msg_type: str | None = None  # Match only the sends of this type.
    hits: int = field(default=0, init=False)

    def matches(self, call: Call) -> bool:
        return (
            self.api in (None, call.api)
            and self.chat in (None, call.chat)
            and self.message_id in (None, call.message_id)
            and self.msg_type in (None, call.msg_type)
            and (self.times is None or self.hits < self.times)
        )
