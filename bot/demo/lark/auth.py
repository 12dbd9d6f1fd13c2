"""This module issues tenant access tokens, and checks the scopes that each call needs."""

from .api import Request
from .errors import Code, LarkError
from .faults import ApiName
from .message import Json
from .tenant import Tenant, new_id

_LIFETIME = 7200
_RENEWAL = 1800  # With fewer seconds than this left, a new token is issued, and both are valid for a while.

_SEND = ["im:message", "im:message:send_as_bot"]
_READ = ["im:message", "im:message:readonly"]
_ANY_OF = {
    "reply": _SEND,
    "create": _SEND,
    "patch": [*_SEND, "im:message:update"],
    "get": _READ,
    "list": _READ,
    "download": _READ,
    "react": ["im:message", "im:message.reactions:write_only"],
    "upload": ["im:resource"],
}


class Auth:
    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._expiries: dict[str, float] = {}
        self._newest = ""

    def issue(self, request: Request) -> Json:
        tenant = self._tenant
        if (request.field("app_id"), request.field("app_secret")) != (tenant.app_id, tenant.app_secret):
            raise LarkError(Code.BAD_SECRET, "the app id or secret is wrong")
        if self._remaining(self._newest) < _RENEWAL:
            self._newest = new_id("t-")
            self._expiries[self._newest] = tenant.now() + _LIFETIME
        return {"tenant_access_token": self._newest, "expire": round(self._remaining(self._newest))}

    def check(self, api: ApiName, authorization: str | None) -> None:
        if api == "token":
            return
        if not authorization:
            raise LarkError(Code.TOKEN_MISSING, "the Authorization header is missing")
        if not authorization.startswith("Bearer t-"):
            raise LarkError(Code.TOKEN_MALFORMED, "the Authorization header holds no tenant token")
        if self._remaining(authorization.removeprefix("Bearer ")) <= 0:
            raise LarkError(Code.TOKEN_INVALID, "the token is invalid or has expired")
        if not self._tenant.enabled:
            raise LarkError(Code.APP_DISABLED, "the app is not in use")
        if not self._tenant.has_bot:
            raise LarkError(Code.NO_BOT, "the app has no bot")
        if api in _ANY_OF and self._tenant.scopes.isdisjoint(_ANY_OF[api]):
            raise LarkError(Code.SCOPE_MISSING, f"one of these scopes is needed: {', '.join(_ANY_OF[api])}")

    def expire_all(self) -> None:
        self._expiries.clear()

    def _remaining(self, token: str) -> float:
        return self._expiries.get(token, 0) - self._tenant.now()
