"""The webhook verifies that an event is from Lark, commits it, and only then acknowledges it.

The timestamp's age is not checked. Lark retries for seven hours, perhaps with the first signature, and the inbox makes
any replay harmless.
"""

import base64
import hashlib
import hmac
from collections.abc import Mapping
from typing import Literal

import structlog
from aiohttp import web
from cryptography.hazmat.primitives import ciphers, padding
from pydantic import BaseModel, TypeAdapter
from sqlalchemy.exc import SQLAlchemyError

from bot.lark.events import Envelope
from bot.lark.intake import Intake
from bot.words import Words
from config.live import LiveConfig

log = structlog.get_logger()


class _Sealed(BaseModel):
    encrypt: str


class _UrlCheck(BaseModel):
    type: Literal["url_verification"]
    token: str
    challenge: str


_Payload: TypeAdapter[Envelope | _UrlCheck] = TypeAdapter(Envelope | _UrlCheck)


class _Forged(ValueError):
    pass


class Webhook:
    def __init__(self, intake: Intake, config: LiveConfig) -> None:
        self._intake, self._config, self._app = intake, config, config.settings.lark
        assert self._app.encrypt_key and self._app.verification_token
        self._key = self._app.encrypt_key.get_secret_value().encode()
        self._aes = ciphers.algorithms.AES(hashlib.sha256(self._key).digest())
        self._token = self._app.verification_token.get_secret_value()

    async def handle(self, request: web.Request) -> web.Response:
        try:
            body = await request.read()
        except (web.RequestPayloadError, ConnectionError):
            log.warning("event_refused", cause="the body is cut off, or is not encoded as its headers say")
            return web.json_response({"error": "refused"}, status=400)
        try:
            return web.json_response(await self._accept(request.headers, body))
        except ValueError as error:
            # Every cause gets the same answer, so that a forger learns nothing. The log may say more.
            cause = str(error) if isinstance(error, _Forged) else "not an event encrypted with lark.encrypt_key"
            log.warning("event_refused", cause=cause)
            return web.json_response({"error": "refused"}, status=400)
        except SQLAlchemyError as error:
            log.error("event_not_stored", error=str(error))
            return web.json_response({"error": "not stored"}, status=503)

    async def _accept(self, headers: Mapping[str, str], body: bytes) -> Mapping[str, object]:
        if signature := headers.get("X-Lark-Signature"):
            stamp = headers.get("X-Lark-Request-Timestamp", "") + headers.get("X-Lark-Request-Nonce", "")
            expected = hashlib.sha256(stamp.encode() + self._key + body).hexdigest()
            _require(signature, expected, "the signature does not match lark.encrypt_key")
        plain = self._decrypt(_Sealed.model_validate_json(body).encrypt)
        payload = _Payload.validate_json(plain)
        if isinstance(payload, _UrlCheck):  # This is the only payload that Lark sends unsigned.
            _require(payload.token, self._token, "the token is not lark.verification_token")
            return {"challenge": payload.challenge}
        if not signature:
            raise _Forged("the event is not signed")
        _require(payload.header.token, self._token, "the token is not lark.verification_token")
        _require(payload.header.app_id, self._app.app_id, "the event is for another app than lark.app_id")
        return await self._intake.take_in(payload, Words.of(self._config.settings.language))

    def _decrypt(self, sealed: str) -> bytes:
        data = base64.b64decode(sealed, validate=True)
        decryptor = ciphers.Cipher(self._aes, ciphers.modes.CBC(data[:16])).decryptor()
        unpadder = padding.PKCS7(128).unpadder()
        return unpadder.update(decryptor.update(data[16:]) + decryptor.finalize()) + unpadder.finalize()


def _require(given: str, expected: str, otherwise: str) -> None:
    if not hmac.compare_digest(given.encode(), expected.encode()):
        raise _Forged(otherwise)
