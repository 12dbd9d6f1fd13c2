"""This module simulates Lark's app registration by QR scan. It is a device flow, served separately from the API."""

import base64
import gzip
import json
from dataclasses import dataclass
from typing import Literal, Self
from urllib.parse import parse_qs, urlsplit

from aiohttp import web

from .message import Json
from .tenant import Tenant, new_id

Brand = Literal["feishu", "lark"]


@dataclass
class _Ticket:
    device_code: str
    wants_open_id: bool
    declined: bool = False
    scanner: str | None = None
    confirmed: bool = False


class RegistrationSimulator:
    """This hands out `tenant`'s app, inside an `async with` block. Each brand serves its tenants at its own URL."""

    def __init__(self, tenant: Tenant, brand: Brand = "feishu") -> None:
        self.tenant, self.brand = tenant, brand
        self.urls: dict[Brand, str] = {}
        self.expires_in = 600
        self.addons: Json = {}
        """These are the add-ons that the most recently opened link asked for."""
        self._tickets: dict[str, _Ticket] = {}
        application = web.Application()
        application.router.add_post("/oauth/v1/app/registration", self._serve)
        self._runner = web.AppRunner(application, access_log=None)

    async def __aenter__(self) -> Self:
        await self._runner.setup()
        for brand in ("feishu", "lark"):
            await web.TCPSite(self._runner, "127.0.0.1", 0).start()
            self.urls[brand] = f"http://127.0.0.1:{self._runner.addresses[-1][1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    def confirm(self, link: str, scanner: str | None = "ou_a") -> None:
        """Act as a person who opens the link and agrees. Without `scanner`, Lark does not say who it was."""
        ticket = self._open(link)
        ticket.confirmed, ticket.scanner = True, scanner
        self.tenant.scopes = set(self.addons.get("scopes", {}).get("tenant", []))

    def decline(self, link: str) -> None:
        self._open(link).declined = True

    def _open(self, link: str) -> _Ticket:
        query = parse_qs(urlsplit(link).query)
        packed = query.get("addons", [""])[0]
        self.addons = json.loads(gzip.decompress(base64.urlsafe_b64decode(packed + "=="))) if packed else {}
        return self._tickets[query["user_code"][0]]

    async def _serve(self, request: web.Request) -> web.Response:
        here = str(request.url.origin())
        match dict(await request.post()):
            case {"action": "init"}:
                answer: Json = {"supported_auth_methods": ["client_secret"]}
            case {"action": "begin", "auth_method": "client_secret", **rest}:
                answer = self._begin(here, rest.get("request_user_info") == "open_id")
            case {"action": "poll", "device_code": str(code)}:
                answer = self._poll(here, code)
            case _:
                answer = {"error": "invalid_request"}
        return web.json_response(answer, status=400 if "error" in answer else 200)

    def _begin(self, here: str, wants_open_id: bool) -> Json:
        user_code = new_id("")[:8]
        ticket = self._tickets[user_code] = _Ticket(new_id(""), wants_open_id)
        return {
            "device_code": ticket.device_code,
            "verification_uri_complete": f"{here}/page/launcher?user_code={user_code}",
            "interval": 0.05,
            "expires_in": self.expires_in,
        }

    def _poll(self, here: str, code: str) -> Json:
        ticket = next((ticket for ticket in self._tickets.values() if ticket.device_code == code), None)
        if not ticket:
            return {"error": "invalid_grant", "error_description": "no such device code"}
        if ticket.declined:
            return {"error": "access_denied"}
        if not ticket.confirmed:
            return {"error": "authorization_pending"}
        person: Json = {"tenant_brand": self.brand}
        if here != self.urls[self.brand]:
            return {"error": "authorization_pending", "user_info": person}
        if ticket.wants_open_id and ticket.scanner:
            person["open_id"] = ticket.scanner
        return {"client_id": self.tenant.app_id, "client_secret": self.tenant.app_secret, "user_info": person}
