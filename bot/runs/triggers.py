"""`POST /triggers/NAME` checks the secret, commits a run, and only then answers."""

import asyncio
import secrets
import time
from collections import Counter

import structlog
from aiohttp import web
from sqlalchemy.exc import SQLAlchemyError

from bot.runs.delivery import Delivery, NotJson
from config.live import LiveConfig
from config.settings import Trigger
from core.runs import orders
from storage.db.database import Database
from storage.states import RunKind

log = structlog.get_logger()

BODY_SECONDS = 30
WINDOW_SECONDS = 60
CALLS_IN_WINDOW = 60


class _Counts:
    """This counts calls in fixed windows, in this instance's memory. None stands for all refused callers together."""

    def __init__(self) -> None:
        self._used: Counter[str | None] = Counter()
        self._until = 0.0

    def take(self, name: str | None) -> bool:
        if (now := time.monotonic()) >= self._until:
            self._used, self._until = Counter(), now + WINDOW_SECONDS
        self._used[name] += 1
        if self._used[name] == CALLS_IN_WINDOW + 1:
            log.warning("trigger_calls_limited", trigger=name, limit=CALLS_IN_WINDOW)
        return self._used[name] <= CALLS_IN_WINDOW

    def refusal(self) -> web.Response:
        wait = {"Retry-After": str(int(self._until - time.monotonic()) + 1)}
        return web.json_response({"error": f"more than {CALLS_IN_WINDOW} calls in a minute"}, status=429, headers=wait)


class Triggers:
    def __init__(self, db: Database, config: LiveConfig) -> None:
        self._db, self._config, self._counts = db, config, _Counts()
        self._unknown_secret = secrets.token_hex(32)

    async def handle(self, request: web.Request) -> web.Response:
        try:
            async with asyncio.timeout(BODY_SECONDS):
                delivery = Delivery(request.headers, await request.read())
        except web.HTTPRequestEntityTooLarge:
            return _error(413, f"the body is larger than {request.client_max_size} bytes")
        except TimeoutError:
            return _error(408, f"the body did not arrive within {BODY_SECONDS} seconds")
        except (web.RequestPayloadError, ConnectionError):
            return _error(400, "the body is cut off, or is not encoded as its headers say")
        settings = await self._config.current()
        trigger = next((it for it in settings.triggers if it.name == request.match_info["name"]), None)
        # An unknown name takes the same work as a wrong secret, and gets the same answer.
        secret = trigger.secret.get_secret_value() if trigger and trigger.secret else self._unknown_secret
        if delivery.proves(secret) and trigger:
            return await self._accept(trigger, delivery)
        if not self._counts.take(None):
            return self._counts.refusal()
        # A name that is not ours is not logged, since it may be a secret that was put in the wrong place.
        log.warning("trigger_refused", trigger=trigger and trigger.name)
        return _error(401, "refused")

    async def _accept(self, trigger: Trigger, delivery: Delivery) -> web.Response:
        if delivery.is_ping:
            return web.json_response({"ignored": "a ping starts nothing"})
        try:
            if field := await asyncio.to_thread(delivery.failed_field, trigger.filter):
                return web.json_response({"ignored": f"{field} does not match the filter"})
        except NotJson:
            return _error(400, "this trigger has a filter, so the body must be JSON, nested at most 200 deep")
        if not self._counts.take(trigger.name):
            return self._counts.refusal()
        order = orders.Order.of(trigger, RunKind.TRIGGER, delivery.key, delivery.event, delivery.text)
        try:
            run, is_new = await self._db.write(orders.submit, order, self._config.settings)
        except SQLAlchemyError as error:
            log.error("run_not_stored", trigger=trigger.name, error=type(error).__name__)
            return _error(503, "not stored; send it again")
        return web.json_response({"id": run.id, "duplicate": not is_new, "failure": run.failure}, status=202)


def _error(status: int, why: str) -> web.Response:
    return web.json_response({"error": why}, status=status)
