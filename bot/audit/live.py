"""The live check fetches our replies from Lark again, to see which were edited or recalled since the readback."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from enum import StrEnum, auto

from bot.lark import verify
from bot.lark.api import Item, LarkApi
from bot.lark.errors import LarkError, Trouble, retried
from bot.lark.messages import Outgoing
from storage.db.database import Database
from storage.integrity import shown
from storage.integrity.shown import Shown

FETCHES_PER_SECOND = 10  # Lark allows an app 1,000 a minute, and the service needs some of them.


class Change(StrEnum):
    EDITED = auto()
    RECALLED = auto()
    UNREADABLE = auto()


@dataclass(frozen=True)
class Changed:
    message_id: str
    request: str | None
    change: Change
    code: str | None = None
    """This is Lark's error code, if it refused to show the message."""


@dataclass
class LiveCheck:
    fetched: int = 0
    erased: int = 0
    """This counts the replies whose content is erased. A recall of one still shows, but an edit does not."""
    findings: list[Changed] = field(default_factory=list)
    stopped: str | None = None
    """This says why the rest were not fetched."""

    @property
    def ok(self) -> bool:
        return not self.findings and not self.stopped


async def check(db: Database, api: LarkApi, since: float) -> LiveCheck:
    result = LiveCheck()
    async for reply_id, message_id in _paced(db, since):
        try:
            fetched: Item | LarkError = await retried(api.get)(message_id)
        except LarkError as error:
            if error.passing or error.trouble is Trouble.SETUP:  # The next fetch would fail too.
                result.stopped = str(error)
                break
            fetched = error
        ours = await db.read(shown.since_reply, reply_id)
        result.fetched += 1
        result.erased += ours.sent is None
        if change := _change(fetched, ours, api.app_id):
            code = fetched.problem if isinstance(fetched, LarkError) else None
            result.findings.append(Changed(message_id, ours.notice.request_id, change, code))
    return result


async def _paced(db: Database, since: float) -> AsyncIterator[tuple[int, str]]:
    after = 0
    while page := await db.read(shown.messages, since, after):
        for reply_id, message_id in page:
            next_at = time.monotonic() + 1 / FETCHES_PER_SECOND
            yield reply_id, message_id
            await asyncio.sleep(next_at - time.monotonic())
        after = page[-1][0]


def _change(fetched: Item | LarkError, ours: Shown, app_id: str) -> Change | None:
    if isinstance(fetched, LarkError):
        return Change.RECALLED if fetched.trouble is Trouble.GONE else Change.UNREADABLE
    if fetched.deleted:
        return Change.RECALLED
    if ours.sent is None or (
        ours.read_back and _parsed_content(fetched) == _parsed_content(Item.model_validate(ours.read_back))
    ):
        return None
    # Lark sets `updated` on messages that nobody edited, so only the content can tell.
    address = verify.Address(app_id, ours.notice.chat_id, ours.notice.topic, ours.reply.parent_id)
    forms = ours.updates if ours.read_back else [ours.sent, *ours.updates]
    known = any(verify.judge(fetched, Outgoing(**form), address)[0].verified for form in forms if form)
    return None if known else Change.EDITED


def _parsed_content(item: Item) -> object:
    try:
        return json.loads(item.content)
    except ValueError:
        return item.content
