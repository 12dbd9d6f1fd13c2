"""This module serves a chat page in the browser, through which one person talks in the simulated Lark."""

import asyncio
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from aiohttp import web
from aiohttp.typedefs import Handler

from bot.demo import suggestions, words
from bot.demo.chats import Chat, Person, Place
from bot.demo.lark import Message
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
    A route's query may name a `chat` and a `topic`. Without them it means the direct chat.
    """

    person: Person
    chats: Mapping[str, Chat]
    """The keys are "direct" and "group"."""
    banner: Callable[[str], str]
    """This says in a given language what is simulated."""
    language: str
    on_language: Callable[[str], None]
    port: int = 0
    audit: str | None = None
    """This is the address of the audit page."""

    async def __aenter__(self) -> Self:
        self._token, self._sim = secrets.token_urlsafe(24), self.person.sim
        application = web.Application(middlewares=[self._require_token], client_max_size=_FILE_LIMIT + 1)
        application.on_response_prepare.append(_add_headers)
        application.add_routes(
            [
                web.get("/{token}/setup", self._setup),
                web.put("/{token}/language", self._set_language),
                web.get("/{token}/files", self._files),
                web.get("/{token}/messages", self._messages),
                web.post("/{token}/messages", self._send),
                web.put("/{token}/messages/{id}", self._edit),
                web.delete("/{token}/messages/{id}", self._recall),
                web.post("/{token}/messages/{id}/click", self._click),
                web.post("/{token}/suggestions", self._suggest),
                web.delete("/{token}/suggestions/{id}", self._cancel),
                web.post("/{token}/attachments", self._attach),
                web.get("/{token}/attachments/{key}", self._attachment),
                web.get(r"/{token}/{name:|[a-z]+\.(?:js|css)}", _static),
            ]
        )
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/{self._token}/"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()
        self.person.leave()

    @web.middleware
    async def _require_token(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        offered = request.match_info.get("token", "")
        if not (offered.isascii() and secrets.compare_digest(offered, self._token)):
            raise web.HTTPNotFound(text="Open the whole address that the demo printed.")
        return await handler(request)

    async def _setup(self, _request: web.Request) -> web.Response:
        return web.json_response(
            {
                "language": self.language,
                "words": words.of(self.language)["page"],
                "banner": self.banner(self.language),
                "menus": {key: suggestions.worded(chat.menu, self.language) for key, chat in self.chats.items()},
                "workspace": any(chat.files for chat in self.chats.values()),
                "file_limit": _FILE_LIMIT,
                "audit": self.audit,
            }
        )

    async def _set_language(self, request: web.Request) -> web.Response:
        if (language := await self._text(request)) not in words.LANGUAGES:
            raise self._refusal("language")
        self.language = language
        self.on_language(language)
        return web.Response(status=204)

    async def _files(self, request: web.Request) -> web.Response:
        files = self._place(request).chat.files
        return web.json_response(await asyncio.to_thread(files) if files else [])

    async def _messages(self, request: web.Request) -> web.Response:
        return web.json_response(self.person.view(self._place(request)) | {"language": self.language})

    async def _send(self, request: web.Request) -> web.Response:
        content, mention = {"text": await self._text(request)}, request.query.get("mention") != "false"
        return _created(await self.person.post(self._place(request), "text", content, mention))

    async def _suggest(self, request: web.Request) -> web.Response:
        message = await self.person.suggest(self._place(request), await self._text(request))
        return _created(message) if message else web.json_response({}, status=202)

    async def _cancel(self, request: web.Request) -> web.Response:
        self.person.cancel(request.match_info["id"])
        return web.Response(status=204)

    async def _edit(self, request: web.Request) -> web.Response:
        text = await self._text(request)
        self._sim.edit(self._own(request).id, text)
        return web.Response(status=204)

    async def _recall(self, request: web.Request) -> web.Response:
        await self._sim.recall(self._own(request).id)
        return web.Response(status=204)

    async def _attach(self, request: web.Request) -> web.Response:
        place, name = self._place(request), request.query.get("name", "file")
        said = words.of(self.language)["page"]
        if (size := request.content_length or 0) > _FILE_LIMIT:
            raise web.HTTPRequestEntityTooLarge(_FILE_LIMIT, size, text=said["too_large"].format(name=name))
        if not (data := await request.read()):
            raise web.HTTPBadRequest(text=said["empty_file"].format(name=name))
        if request.content_type in ("image/png", "image/jpeg", "image/gif", "image/webp"):
            kind, content = "image", {"image_key": self._sim.upload("img", data, name)}
        else:
            kind, content = "file", {"file_key": self._sim.upload("file", data, name), "file_name": name}
        return _created(await self.person.post(place, kind, content))

    async def _attachment(self, request: web.Request) -> web.Response:
        """Serve a file as raw bytes, so that it is never shown as a page."""
        if not (found := self._sim.resources.get(request.match_info["key"])):
            raise self._refusal("file", web.HTTPNotFound)
        return web.Response(body=found[1], headers={"Content-Disposition": "attachment"})

    async def _click(self, request: web.Request) -> web.Response:
        label, card = await self._text(request), self._shown(request)
        if card is None or label not in card_buttons(card.content):
            raise self._refusal("button")
        return web.json_response(await self._sim.click(card.id, label, sender=self.person.id) or {})

    def _place(self, request: web.Request) -> Place:
        chat, topic = self.chats.get(request.query.get("chat", "direct")), request.query.get("topic") or None
        if not chat or (topic and not any(message.chat == chat.id for message in self._sim.thread(topic))):
            raise self._refusal("place", web.HTTPNotFound)
        return Place(chat, topic)

    def _shown(self, request: web.Request) -> Message | None:
        message = self._sim.by_id.get(request.match_info["id"])
        return message if message and any(chat.id == message.chat for chat in self.chats.values()) else None

    def _own(self, request: web.Request) -> Message:
        message = self._shown(request)
        if not message or message.sender != self.person.id or message.msg_type != "text" or message.recalled:
            raise self._refusal("not_yours")
        return message

    async def _text(self, request: web.Request) -> str:
        try:
            match await request.json():
                case {"text": str(text)} if text.strip() and len(text.encode()) <= _TEXT_LIMIT:
                    return text
        except ValueError:  # The body is not JSON, or the text cannot be encoded as UTF-8.
            pass
        raise self._refusal("text")

    def _refusal(self, problem: str, kind: type[web.HTTPClientError] = web.HTTPBadRequest) -> web.HTTPClientError:
        return kind(text=words.of(self.language)["problem"][problem])


def _created(message: Message) -> web.Response:
    return web.json_response({"id": message.id, "topic": message.thread_id}, status=201)


async def _static(request: web.Request) -> web.FileResponse:
    return web.FileResponse(_STATIC / (request.match_info["name"] or "index.html"))


async def _add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
