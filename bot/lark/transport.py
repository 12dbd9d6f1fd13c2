"""This module sends calls to Lark's API over HTTP. Each call has a timeout, and ends at once if it is cancelled."""

import asyncio
import contextlib
import io
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp
import structlog
from yarl import URL

from bot.lark import network
from bot.lark.errors import TOO_LARGE, LarkError, TimedOut, UnknownForm

log = structlog.get_logger()

CALL_SECONDS = 15
UPLOAD_SECONDS = 30
UPLOAD_BYTES_PER_SECOND = 100_000
"""An upload's timeout grows by one second for each such number of bytes in its file."""
DOWNLOAD_SECONDS = 600
SILENCE_SECONDS = 30
MAX_ANSWER_BYTES = 16_000_000
MAX_ERROR_BYTES = 16_000
CHUNK_BYTES = 256 * 1024


@dataclass(frozen=True)
class HttpCall:
    """A call is an HTTP request as the SDK builds it."""

    name: str
    method: str
    path: str
    query: list[tuple[str, str]] = field(default_factory=list)
    json: str | None = None
    form: dict[str, str | bytes] | None = None


class OverLimit(Exception):
    """A body is larger than its limit, and the rest of it was not fetched."""


class CannotSave(Exception):
    """A download could not be written to disk."""


Save = Callable[[aiohttp.ClientResponse], Awaitable[None]]


class Transport:
    def __init__(self, url: str) -> None:
        self._url = url
        self._http: aiohttp.ClientSession | None = None
        self._opening = asyncio.Lock()

    async def send(self, call: HttpCall, token: str = "", save: Save | None = None) -> dict[str, Any]:
        """Return Lark's answer, or raise LarkError. With `save`, the answer is a file, which that function reads."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        headers |= {} if call.form else {"Content-Type": "application/json; charset=utf-8"}
        seconds = DOWNLOAD_SECONDS if save else _seconds_for(call)
        silence = None if call.form else SILENCE_SECONDS  # Lark says nothing until it has stored an upload.
        try:
            async with (await self._session()).request(
                call.method,
                URL(str(URL(self._url)).rstrip("/") + call.path, encoded=True).with_query(call.query),
                data=_form(call.form) if call.form else call.json and call.json.encode(),
                headers=headers,
                timeout=aiohttp.ClientTimeout(total=seconds, connect=CALL_SECONDS, sock_read=silence),
            ) as response:
                if save and response.status == 200:
                    await save(response)
                    return {}
                return await _answer(response)
        except TimeoutError as error:
            raise TimedOut from error
        except network.FAILURES as error:
            log.info("lark_unreachable", call=call.name, cause=(cause := network.cause_of(error, self._url)))
            raise LarkError(None, cause) from error

    async def aclose(self) -> None:
        if self._http:
            await self._http.close()

    async def _session(self) -> aiohttp.ClientSession:
        async with self._opening:
            if not self._http:
                self._http = await network.open_session(self._url)
            return self._http


async def save_as(path: Path, limit: float, response: aiohttp.ClientResponse) -> None:
    """Stream a body to disk. If that fails or is cancelled, no file is left."""
    with _on_disk():
        file = path.open("wb")  # A thread could create the file after a cancellation, so this runs on the event loop.
    try:
        start = b""
        async for chunk in _chunks(response, limit):
            start += chunk[: MAX_ERROR_BYTES - len(start)]
            with _on_disk():
                await asyncio.to_thread(file.write, chunk)
        # Lark documents status 200 as a file. An error that came with it would otherwise be given to the agent.
        if response.content_type == "application/json" and not response.content_disposition:
            with contextlib.suppress(UnknownForm):
                _checked(start, response)
        with _on_disk():
            await asyncio.to_thread(file.close)
    except BaseException:
        with contextlib.suppress(OSError), file:
            path.unlink()  # noqa: ASYNC240, a second cancellation must not skip this
        raise


@contextlib.contextmanager
def _on_disk() -> Iterator[None]:
    """Raise disk errors as `CannotSave`, to distinguish them from network errors, which are retried."""
    try:
        yield
    except OSError as error:
        raise CannotSave from error


async def _chunks(response: aiohttp.ClientResponse, limit: float) -> AsyncIterator[bytes]:
    if (response.content_length or 0) > limit:
        raise OverLimit
    size = 0
    async for chunk in response.content.iter_chunked(CHUNK_BYTES):
        if (size := size + len(chunk)) > limit:
            raise OverLimit
        yield chunk


async def _answer(response: aiohttp.ClientResponse) -> dict[str, Any]:
    if response.status == TOO_LARGE:  # A gateway sends this status, without a Lark error code.
        raise LarkError(TOO_LARGE, "the request is too large")
    try:
        return _checked(b"".join([chunk async for chunk in _chunks(response, MAX_ANSWER_BYTES)]), response)
    except OverLimit:
        raise UnknownForm(response.status) from None


def _checked(body: bytes, response: aiohttp.ClientResponse) -> dict[str, Any]:
    """Return the answer in a body, or raise the error that it holds."""
    try:
        answer = json.loads(body)
    except (ValueError, RecursionError):  # The body may be a proxy's error page, for example.
        answer = None
    if not isinstance(answer, dict) or not isinstance(code := answer.get("code"), int):
        raise UnknownForm(response.status)
    if code != 0:
        log.info("lark_error", code=code, status=response.status, log_id=response.headers.get("x-tt-logid"))
        wait = response.headers.get("x-ogw-ratelimit-reset", "")
        raise LarkError(code, answer.get("msg", ""), response.status, int(wait) if wait.isdecimal() else 0)
    return answer


def _seconds_for(call: HttpCall) -> float:
    return UPLOAD_SECONDS + sum(map(len, call.form.values())) / UPLOAD_BYTES_PER_SECOND if call.form else CALL_SECONDS


def _form(fields: dict[str, str | bytes]) -> aiohttp.FormData:
    form = aiohttp.FormData()
    for name, value in fields.items():
        if isinstance(value, bytes):  # A stream is sent in pieces.
            form.add_field(name, io.BytesIO(value), filename=name)
        else:
            form.add_field(name, value)
    return form
