"""This module chooses the address and the token for `carryon audit web`, and serves until a signal comes."""

import asyncio
import ipaddress
import os
import signal
from pathlib import Path

from pydantic import ValidationError

from bot.audit.web.site import CannotServe, Site
from config import reader
from config.settings import Server, Store
from storage.db.database import Database

__all__ = ["CannotServe", "address", "given_token", "serve"]

# This variable names no setting, and no variable with its prefix ever reaches an agent.
TOKEN_VARIABLE = "CARRYON_AUDIT_TOKEN"
MIN_TOKEN_LENGTH = 16


class _Listening(Store):
    server: Server = Server()


def address(listen: str, config_file: Path) -> tuple[str, int]:
    try:
        host, port = Server(listen=listen).address
    except ValidationError:
        raise CannotServe(f"--listen: {listen!r} is not a host and a port; write it like 127.0.0.1:8765.") from None
    if port and port == reader.read(config_file, _Listening).server.address[1]:
        raise CannotServe(f"--listen: {port} is the webhook's port, which may be open to the world. Choose another.")
    return host, port


def given_token(file: Path | None) -> str | None:
    try:
        token = file.expanduser().read_text("ascii", errors="replace") if file else os.environ.get(TOKEN_VARIABLE)
    except OSError as error:
        raise CannotServe(f"--token-file: {file} cannot be read: {error.strerror}.") from None
    if token is None:
        return None
    if len(token := token.strip()) < MIN_TOKEN_LENGTH or not (token.isascii() and token.isprintable()):
        raise CannotServe(
            f"{file or TOKEN_VARIABLE}: a token is one line of at least {MIN_TOKEN_LENGTH} ASCII characters. "
            "Make one with: openssl rand -hex 24"
        )
    return token


async def serve(db: Database, address: tuple[str, int], token: str | None) -> None:
    ended = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, ended.set)
    async with Site(db, *address, token) as site:
        where = f"{site.url}, behind the token that you gave" if token else site.link
        print(f"The audit page is at {where}", flush=True)
        if not ipaddress.ip_address(site.bound_to).is_loopback:
            print("Other machines can reach it, and it speaks plain HTTP. Put TLS in front of it.", flush=True)
        await ended.wait()
