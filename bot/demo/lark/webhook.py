"""This module is Lark's side of a webhook. It encrypts, signs and posts an event."""

import base64
import hashlib
import json
import secrets
from dataclasses import dataclass
from typing import Any

import aiohttp
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7

from .message import Json

REDELIVERY_DELAYS = (15, 300, 3600, 21600)
ACK_SECONDS = 3
URL_CHECK_SECONDS = 1

Sealed = tuple[bytes, dict[str, str]]


@dataclass(frozen=True)
class Delivery:
    message_id: str | None
    status: int | None  # This is None if the receiver was unreachable or too slow.


def seal(payload: Json, encrypt_key: str, now: float, *, signed: bool) -> Sealed:
    key, iv = hashlib.sha256(encrypt_key.encode()).digest(), secrets.token_bytes(16)
    padder = PKCS7(128).padder()
    padded = padder.update(json.dumps(payload).encode()) + padder.finalize()
    encryptor = Cipher(algorithms.AES(key), modes.CBC(iv)).encryptor()
    encrypted = iv + encryptor.update(padded) + encryptor.finalize()
    body = json.dumps({"encrypt": base64.b64encode(encrypted).decode()}).encode()
    headers = {"Content-Type": "application/json; charset=utf-8"}
    if signed:
        timestamp, nonce = str(int(now)), secrets.token_hex(8)
        headers |= {
            "X-Lark-Request-Timestamp": timestamp,
            "X-Lark-Request-Nonce": nonce,
            "X-Lark-Signature": hashlib.sha256((timestamp + nonce + encrypt_key).encode() + body).hexdigest(),
        }
    return body, headers


async def send(url: str | None, sealed: Sealed, seconds: float) -> tuple[int | None, Any]:
    """POST once. Return the status and the answer, decoded if it is JSON, or two Nones if no answer came."""
    if url is None:
        return None, None
    body, headers = sealed
    timeout = aiohttp.ClientTimeout(total=seconds)
    try:
        async with aiohttp.request(
            "POST", url, data=body, headers=headers, timeout=timeout, allow_redirects=False
        ) as response:
            answer = await response.text(errors="replace")
    except (aiohttp.ClientError, TimeoutError):
        return None, None
    try:
        return response.status, json.loads(answer)
    except ValueError:
        return response.status, answer


def message_id_of(payload: Json) -> str | None:
    match payload:
        case {"event": {"message": {"message_id": str(found)}} | {"message_id": str(found)}}:
            return found
    return None
