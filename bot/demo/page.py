"""This module serves a chat page in the browser, through which one person talks in the simulated Lark."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from aiohttp import web
from aiohttp.typedefs import Handler

from bot.demo import bubbles
from bot.demo.lark import LarkSimulator, Message
from bot.demo.lark.message import card_buttons

_STATIC = Path(__file__).with_name("static")
_TEXT_LIMIT = 150 * 1024  # Lark has the same limit, in bytes.
_FILE_LIMIT = 30 * 1000 * 1000
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",  # The URL holds the token.
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass
class ChatPage:
    """This serves the page at `url` inside an `async with` block.

    Anyone who can use the page can run the agent, so every route is under a random token.
    """

    sim: LarkSimulator
    sender: str
    chat: str
    banner: str
    suggestions: Sequence[str] = ()
    files: Callable[[], dict[str, str]] | None = None
    port: int = 0
    audit: str | None = None
    """This is the address of the audit page."""

    async def __aenter__(self) -> Self:
        self._token = secrets.token_urlsafe(24)
        application = web.Application(middlewares=[self._require_token], client_max_size=_FILE_LIMIT)
        application.on_response_prepare.append(_add_headers)
        application.add_routes(
            [
                web.get(r"/{token}/{name:|chat\.js|chat\.css}", _static),
                web.get("/{token}/setup", self._setup),
                web.get("/{token}/files", self._files),
                web.get("/{token}/messages", self._messages),
                web.post("/{token}/messages", self._send),
                web.put("/{token}/messages/{id}", self._edit),
                web.delete("/{token}/messages/{id}", self._recall),
                web.post("/{token}/messages/{id}/click", self._click),
                web.post("/{token}/attachments", self._attach),
                web.get("/{token}/attachments/{key}", self._attachment),
            ]
        )
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/{self._token}/"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    @web.middleware
    async def _require_token(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        offered = request.match_info.get("token", "")
        if not (offered.isascii() and secrets.compare_digest(offered, self._token)):
            raise web.HTTPNotFound(text="Open the whole address that the demo printed.")
        return await handler(request)

    async def _setup(self, _request: web.Request) -> web.Response:
        return web.json_response(
            {
                "banner": self.banner,
                "suggestions": list(self.suggestions),
                "workspace": self.files is not None,
                "audit": self.audit,
            }
        )

    async def _files(self, _request: web.Request) -> web.Response:
        files = await asyncio.to_thread(self.files) if self.files else {}
        return web.json_response(list(files.items()))

    async def _messages(self, _request: web.Request) -> web.Response:
        messages = self.sim.messages(self.chat)
        return web.json_response([bubbles.of(it, self.sim.by_id, self._can_change(it)) for it in messages])

    async def _send(self, request: web.Request) -> web.Response:
        message = await self.sim.say(await _text_of(request), sender=self.sender, chat=self.chat)
        return web.json_response({"id": message.id}, status=201)

    async def _edit(self, request: web.Request) -> web.Response:
        text = await _text_of(request)
        self.sim.edit(self._own(request).id, text)
        return web.Response(status=204)

    async def _recall(self, request: web.Request) -> web.Response:
        await self.sim.recall(self._own(request).id)
        return web.Response(status=204)

    async def _attach(self, request: web.Request) -> web.Response:
        name, data = request.query.get("name", "file"), await request.read()
        if request.content_type in ("image/png", "image/jpeg", "image/gif", "image/webp"):
            kind, content = "image", {"image_key": self.sim.upload("img", data, name)}
        else:
            kind, content = "file", {"file_key": self.sim.upload("file", data, name), "file_name": name}
        message = await self.sim.post(kind, content, sender=self.sender, chat=self.chat)
        return web.json_response({"id": message.id}, status=201)

    async def _attachment(self, request: web.Request) -> web.Response:
        """Serve a file as raw bytes, so that it is never shown as a page."""
        if not (found := self.sim.resources.get(request.match_info["key"])):
            raise web.HTTPNotFound(text="There is no such file.")
        return web.Response(body=found[1], headers={"Content-Disposition": "attachment"})

    async def _click(self, request: web.Request) -> web.Response:
        label, card = await _text_of(request), self.sim.by_id.get(request.match_info["id"])
        if card is None or card.chat != self.chat or label not in card_buttons(card.content):
            raise web.HTTPBadRequest(text="That button is no longer on the card.")
        return web.json_response(await self.sim.click(card.id, label, sender=self.sender) or {})

    def _own(self, request: web.Request) -> Message:
        message = self.sim.by_id.get(request.match_info["id"])
        if message is None or not self._can_change(message):
            raise web.HTTPBadRequest(text="Only your own messages can be changed, until they are recalled.")
        return message

    def _can_change(self, message: Message) -> bool:
        mine = (message.sender, message.chat) == (self.sender, self.chat)
        return mine and message.msg_type in ("text", "post") and not message.recalled


async def _static(request: web.Request) -> web.FileResponse:
    return web.FileResponse(_STATIC / (request.match_info["name"] or "index.html"))


async def _add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


async def _text_of(request: web.Request) -> str:
    try:
        match await request.json():
            case {"text": str(text)} if text.strip() and len(text.encode()) <= _TEXT_LIMIT:
                return text
    except ValueError:  # The body is not JSON, or the text cannot be encoded as UTF-8.
        pass
    raise web.HTTPBadRequest(text="A message needs some text, and at most 150 KB of it.")
