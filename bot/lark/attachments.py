"""This module fetches what came with a message: its files, its forwarded messages, and the message that it quotes."""

import asyncio
import contextlib
import re
import shutil
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from bot.lark import cards, codes, content
from bot.lark.api import Item, LarkApi
from bot.lark.errors import MISSING_SCOPE, LarkError, TimedOut, Trouble, retried, retrying
from bot.lark.messages import Outgoing
from bot.lark.transport import CannotSave, OverLimit
from storage.db.database import Database
from storage.queries import people, replies
from storage.values import Attachment, Materials, RequestContent

T = TypeVar("T")
_Retry = Callable[[Callable[..., Awaitable[T]]], Callable[..., Awaitable[T]]]

FETCH_SECONDS = 600
MAX_FILES = 30
MAX_FORWARDED = 500
MAX_CARD_CALLS = 20
MAX_NAME_BYTES = 120
KEEP_DAYS = 30
_NOT_FETCHED = {"field": "unknown", "folder": "folder"}
_IMAGE_TYPES = {b"\x89PNG": ".png", b"\xff\xd8\xff": ".jpg", b"GIF8": ".gif", b"RIFF": ".webp"}


@dataclass
class Fetch:
    """This fetches one request's attachments. Its files go in `folder`, numbered in the order they were sent."""

    db: Database
    api: LarkApi
    folder: Path
    max_bytes: float
    max_files: int = MAX_FILES
    deadline: float = field(default_factory=lambda: time.monotonic() + FETCH_SECONDS)
    images: list[str] = field(default_factory=list)
    _left_out: list[tuple[str, str]] = field(default_factory=list)
    _files: int = 0
    _card_calls: int = 0

    async def all_of(self, message_id: str, ask: RequestContent) -> Materials:
        await self.clear()
        data: dict[str, object] = {"quoted_message": await self._quoted(ask.quoted)} if ask.quoted else {}
        if ask.attachments:
            data["attached"] = [await self._attached(each.message or message_id, each) for each in ask.attachments]
        if ask.has_long_payload:
            data["whole_body"] = await self._saved_payload(ask.payload)
        return Materials(data, tuple(self.images), tuple(self._left_out))

    async def clear(self) -> None:
        await asyncio.to_thread(_clear, self.folder)

    async def save_text(self, name: str, text: str) -> Path:
        path = self.folder / safe_name(name)
        await asyncio.to_thread(self.folder.mkdir, parents=True, exist_ok=True)
        await asyncio.to_thread(path.write_text, text, "utf-8", "replace")
        return path

    async def _saved_payload(self, payload: str) -> dict[str, object]:
        try:
            return {"file": str(await self.save_text("body.txt", payload))}
        except OSError:
            return self._missing("body.txt", "disk")

    async def _quoted(self, message_id: str) -> object:
        ours = await self.db.read(replies.as_sent, message_id)
        if ours and not ours["file"]:
            return {"from": "you", "text": Outgoing(**ours).text}
        try:
            item = await self._first(message_id)
        except LarkError as error:
            return self._missing("quote", _why(error))
        if item.deleted:
            return self._missing("quote", "gone")
        name = await self.db.read(people.name_of, item.sender.id)
        return await self.describe(item) | ({"name": name} if name else {})

    async def describe(self, item: Item, bundle: str | None = None) -> dict[str, Any]:
        """Describe a message. `bundle` is the message in which it was forwarded, and which its files come from."""
        await asyncio.sleep(0)  # A bundle can have hundreds of messages, and other chats must not wait for them all.
        described: dict[str, object] = {"from": item.sender.id}
        if not (written := content.read(item.msg_type, item.content, item.mentions or [])):
            return described | self._missing(item.msg_type, "kind")
        # The messages of a bundle within a bundle are in the same list.
        attachments = [each for each in written.attachments if each.kind != "bundle" or not bundle]
        attached = [await self._attached(bundle or item.message_id, each, item) for each in attachments]
        text = content.without_paragraphs(written.text) if item.updated else written.text
        return described | {"text": text} | ({"attached": attached} if attached else {})

    async def _attached(self, message_id: str, attachment: Attachment, item: Item | None = None) -> dict[str, object]:
        """`item` is the message that has the attachment, if that was fetched."""
        name = attachment.name or attachment.kind
        try:
            if attachment.kind == "bundle":
                items = await self._forwarded_in(message_id)
                forwarded = [await self.describe(each, message_id) for each in items[:MAX_FORWARDED]]
                return {"forwarded": forwarded} | (self._missing(name, "many") if items[MAX_FORWARDED:] else {})
            if attachment.kind == "card":
                return await self._card(item or await self._first(message_id))
            if attachment.kind not in ("image", "file", "voice"):
                return self._missing(name, _NOT_FETCHED.get(attachment.kind, "kind"))
            if self._files == self.max_files:
                return self._missing(name, "many")
            if attachment.kind == "voice":
                recording = Attachment("file", attachment.key, "voice.ogg")
                return self._missing(name, "unheard") | await self._attached(message_id, recording)
            return {attachment.kind: str(await self._download(message_id, attachment))}
        except LarkError as error:
            return self._missing(name, _why(error))
        except OverLimit:
            return self._missing(name, "large")
        except (CannotSave, OSError):
            return self._missing(name, "disk")

    async def _first(self, message_id: str) -> Item:
        return (await self._in_time(self.api.get_with_forwarded, message_id))[0]

    async def _forwarded_in(self, bundle: str) -> list[Item]:
        _, *items = await self._in_time(self.api.get_with_forwarded, bundle)
        if any(item.msg_type == "interactive" for item in items):
            with contextlib.suppress(LarkError):  # This often fails for good, so it gets one try.
                return (await self.api.get_with_forwarded(bundle, cards=True))[1:] or items
        return items

    async def _card(self, item: Item) -> dict[str, object]:
        """Lark gives only a summary of a card unless it is asked for more, and of a 2.0 card only the title."""
        card = cards.read(item.content, item.mentions or [])
        if not (card and card.whole) and self._card_calls < MAX_CARD_CALLS:
            self._card_calls += 1
            with contextlib.suppress(LarkError):
                item = await self._in_time(self.api.get, item.message_id, retry=retried)
                card = cards.read(item.content, item.mentions or []) or card
        if not card:
            return self._missing("card", "refused")
        lacking = [] if card.whole else [("card", "summary")]
        lacking += [("image", "refused")] if card.has_images else []
        lacking += [(tag, "unknown") for tag in card.unknown]
        self._left_out += lacking
        return {"card": card.text} | ({"not_passed_on": [name for name, _ in lacking]} if lacking else {})

    async def _download(self, message_id: str, attachment: Attachment) -> Path:
        self._files += 1
        path = self.folder / f"{self._files}-{safe_name(attachment.name or attachment.kind)}"
        await asyncio.to_thread(self.folder.mkdir, parents=True, exist_ok=True)
        await self._in_time(self.api.download, message_id, attachment.key, attachment.kind, path, self.max_bytes)
        if attachment.kind == "image" and (image := await asyncio.to_thread(_name_as_image, path)):
            self.images.append(str(image))
            return image
        return path

    async def _in_time(self, call: Callable[..., Awaitable[T]], *args: object, retry: _Retry[T] = retrying) -> T:
        """Make a call, with retries, within the time that is left for this request's attachments."""
        with contextlib.suppress(TimeoutError):
            if (left := self.deadline - time.monotonic()) > 0:
                async with asyncio.timeout(left):
                    return await retry(call)(*args)
        raise TimedOut

    def _missing(self, name: str, why: str) -> dict[str, object]:
        self._left_out.append((name, why))
        return {"not_passed_on": name}


def safe_name(name: str) -> str:
    """Return a file name with no character that is special in a shell or a path. Letters of any script stay."""
    plain = re.sub(r"[^\w.-]", "_", re.split(r"[/\\]", name)[-1])
    return plain.encode()[-MAX_NAME_BYTES:].decode(errors="ignore") or "file"


def _name_as_image(path: Path) -> Path | None:
    """Add the extension of the file's image type. Return None if the model cannot be shown that type."""
    with path.open("rb") as file:
        head = file.read(4)
    ending = next((ending for start, ending in _IMAGE_TYPES.items() if head.startswith(start)), None)
    return path.rename(f"{path}{ending}") if ending else None


def _why(error: LarkError) -> str:
    if isinstance(error, TimedOut):
        return "slow"
    if error.problem in MISSING_SCOPE:
        return "scope"
    if error.code in codes.FILE_TOO_LARGE:
        return "large"
    return "gone" if error.trouble in (Trouble.GONE, Trouble.UNKNOWN_MESSAGE) else "refused"


def _clear(folder: Path) -> None:
    """Remove the folder of an earlier attempt, and the folders of other requests once they are old."""
    for other in folder.parent.glob("*"):
        with contextlib.suppress(OSError):  # Another request may be removing it too.
            if other == folder or time.time() - other.stat().st_mtime > KEEP_DAYS * 86400:
                shutil.rmtree(other, ignore_errors=True)
