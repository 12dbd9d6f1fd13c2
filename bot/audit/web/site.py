"""This module has the page's listener and its routes."""

import asyncio
import re
import secrets
from typing import Self

from aiohttp import web
from aiohttp.typedefs import Handler
from sqlalchemy.exc import OperationalError, ProgrammingError
from yarl import URL

from bot.audit import filters, lookup
from bot.audit.web import guard, pages, views
from storage.db.database import Database


class CannotServe(Exception):
    pass


class Site:
    """The site is served at `url` inside an `async with` block. Opening `link` also signs in."""

    def __init__(self, db: Database, host: str = "127.0.0.1", port: int = 0, token: str | None = None) -> None:
        self._db, self._host, self._port = db, host, port
        self._token = token or secrets.token_urlsafe(24)

    async def __aenter__(self) -> Self:
        signed_in = guard.requiring(self._token, lambda wrong: views.render("sign_in.html", 401, wrong=wrong))
        application = web.Application(middlewares=[signed_in, _explain], client_max_size=4096)
        application.on_response_prepare.append(_add_headers)
        routes = {"/": self._list, "/show": self._story, "/needs": self._needs, "/refused": self._refused}
        application.add_routes(web.get(path, handler) for path, handler in routes.items())
        # An access log would hold the token.
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, self._host, self._port).start()
        except (OSError, UnicodeError) as error:
            await self._runner.cleanup()
            cause = getattr(error, "strerror", error)
            raise CannotServe(
                f"Cannot listen on {self._host}:{self._port}: {cause}. Choose another --listen."
            ) from None
        self.bound_to, port = self._runner.addresses[0][:2]
        self.url = URL.build(scheme="http", host=self._host, port=port, path="/")
        self.link = str(self.url.with_query(token=self._token))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    async def _list(self, request: web.Request) -> web.Response:
        typed = {name: text for name in (*filters.NAMES, "q") if (text := request.query.get(name, "").strip())}
        before = request.query.get("before")
        if "q" in typed and not before and await self._db.read(lookup.is_id, typed["q"]):
            raise web.HTTPSeeOther(URL("/show").with_query(id=typed["q"]))
        try:
            values = await self._db.read(pages.requests, typed, before)
        except (filters.BadFilter, lookup.NotOnRecord) as error:
            return views.render("list.html", 400, typed=typed, problem=str(error))
        return await _render("list.html", values | {"typed": typed, "problem": None, "before": before})

    async def _story(self, request: web.Request) -> web.Response:
        if not (key := request.query.get("id", "").strip()):
            raise web.HTTPSeeOther("/")
        return await _render("story.html", await self._db.read(pages.story, key))

    async def _needs(self, request: web.Request) -> web.Response:
        return await _render("needs.html", await self._db.read(pages.needs, _number(request, "start") or 0))

    async def _refused(self, request: web.Request) -> web.Response:
        return await _render("refused.html", await self._db.read(pages.refused, _number(request, "before")))


async def _render(template: str, values: pages.Values) -> web.Response:
    return await asyncio.to_thread(views.render, template, 200, **values)


def _number(request: web.Request, name: str) -> int | None:
    if (text := request.query.get(name)) and not re.fullmatch("[0-9]{1,15}", text):
        raise filters.BadFilter(f"{name}: {text!r} is not a whole number.")
    return int(text) if text else None


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except filters.BadFilter as error:
        return views.render("problem.html", 400, problem=str(error))
    except lookup.NotOnRecord as error:
        return views.render("problem.html", 404, problem=str(error))
    except web.HTTPNotFound:
        return views.render("problem.html", 404, problem="There is no such page.")
    except (OperationalError, ProgrammingError) as error:
        return views.render("problem.html", 503, problem=f"The database cannot be read: {error.orig}.")


async def _add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(guard.headers(views.STYLE_SHA256))
