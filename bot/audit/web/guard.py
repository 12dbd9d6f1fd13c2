"""This module decides who may see the page, and what a browser may do with it."""

import hashlib
import secrets
from collections.abc import Callable
from urllib.parse import parse_qsl

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

SIGN_OUT = "/sign-out"


def headers(style_sha256: str) -> dict[str, str]:
    """No script runs, nothing is loaded, and only the page's own style applies."""
    return {
        "Content-Security-Policy": (
            f"default-src 'none'; style-src 'sha256-{style_sha256}'; img-src data:; "
            "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        ),
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Cache-Control": "no-store",
    }


def requiring(token: str, refusal: Callable[[bool], web.Response]) -> Middleware:
    """The token is shown once, in the address or the sign-in form, and exchanged for a cookie.

    A browser sends a host's cookies to all its ports. So the cookie is not the token, is worthless after this run,
    and has a name that another run will not overwrite. Each sign-in gets its own, which signing out makes worthless.
    """
    name, tickets = f"carryon_audit_{secrets.token_hex(4)}", set[bytes]()

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        ticket = _digest(request.cookies.get(name, ""))
        if (request.method, request.path) == ("POST", SIGN_OUT):
            response = web.Response(status=303, headers={"Location": "/"})
            if ticket in tickets:
                tickets.remove(ticket)
                response.del_cookie(name)
            return response
        form = dict(parse_qsl((await request.read()).decode(errors="replace"))) if request.method == "POST" else {}
        offered = form.get("token", request.query.get("token"))
        if offered is None:
            return await handler(request) if ticket in tickets else refusal(False)
        if not secrets.compare_digest(_digest(offered), _digest(token)):
            return refusal(True)
        # The path starts with one slash, since two would name another host.
        onward = "/" + str(request.rel_url.without_query_params("token")).lstrip("/")
        response = web.Response(status=303, headers={"Location": onward})
        # Strict would withhold the cookie after a link from elsewhere, such as a chat. Nothing here writes.
        secure = request.headers.get("X-Forwarded-Proto") == "https"
        tickets.discard(ticket)
        tickets.add(_digest(cookie := secrets.token_urlsafe(32)))
        response.set_cookie(name, cookie, httponly=True, samesite="Lax", secure=secure)
        return response

    return guard


def _digest(secret: str) -> bytes:
    """The time that a comparison of digests takes says nothing about the secret."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()
