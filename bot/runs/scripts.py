"""The service takes the requests of `carryon send` on a Unix socket in `data_dir`.

Only the service's own user can open that folder, and the sandbox hides it from commands. So no secret is needed.
"""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Annotated

import structlog
from aiohttp import web
from pydantic import BaseModel, StringConstraints, ValidationError
from sqlalchemy.exc import SQLAlchemyError

from config.live import LiveConfig
from config.settings import ChatId, PromptText, Settings, Store, UserId
from core.access import rule
from core.runs import orders
from storage.db.database import Database, Tx
from storage.queries import runs
from storage.states import RunKind

log = structlog.get_logger()

MAX_ADDRESS_BYTES = 103
MAX_DATA_CHARACTERS = 1024 * 1024
MAX_BODY_BYTES = 16 * 1024 * 1024


class Submission(BaseModel):
    prompt: PromptText
    project: str | None = None
    chat: ChatId | None = None
    owner: UserId | None = None
    goal: bool = False
    key: Annotated[str, StringConstraints(min_length=1, max_length=1000)] | None = None
    data: Annotated[str, StringConstraints(max_length=MAX_DATA_CHARACTERS)] = ""


class Unclear(Exception):
    """The message names the option that is missing or wrong."""


@contextlib.contextmanager
def address(store: Store) -> Iterator[str]:
    """Yield the socket's path. If that is too long for a socket, it leads through a descriptor of the folder."""
    if len(bytes(path := store.data_dir / "send.sock")) <= MAX_ADDRESS_BYTES:
        yield str(path)
        return
    folder = os.open(store.data_dir, os.O_RDONLY)
    try:
        yield f"/dev/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


@contextlib.asynccontextmanager
async def listening(db: Database, config: LiveConfig) -> AsyncIterator[None]:
    async def handle(request: web.Request) -> web.Response:
        try:
            submission, settings = Submission.model_validate_json(await request.read()), await config.current()
            order = await db.read(_order, submission, settings)
            run, is_new = await db.write(orders.submit, order, settings)
        except ValidationError as error:
            return web.json_response({"error": explain(error)}, status=400)
        except Unclear as error:
            return web.json_response({"error": str(error)}, status=400)
        except SQLAlchemyError:
            return web.json_response({"error": "The service could not store the request. See its log."}, status=503)
        return web.json_response({"id": run.id, "duplicate": not is_new}, status=202)

    app = web.Application(client_max_size=MAX_BODY_BYTES)
    app.router.add_post("/runs", handle)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=3)
    await runner.setup()
    try:
        await _bind(runner, config.settings)
        yield
    finally:
        await runner.cleanup()


async def _bind(runner: web.AppRunner, store: Store) -> None:
    """The chat must not go without the service only because scripts cannot reach it."""
    try:
        with address(store) as path:
            await web.UnixSite(runner, path).start()
            await asyncio.to_thread(Path(path).chmod, 0o600)
    except OSError as error:
        log.error("send_socket_not_made", error=str(error), effect="`carryon send` does not work")


def explain(error: ValidationError) -> str:
    """Name each option and its fault, without quoting the prompt."""
    lines = []
    for fault in error.errors():
        name = "".join(map(str, fault["loc"]))
        why = "is empty" if fault["type"] == "string_too_short" else fault["msg"].removeprefix("Value error, ")
        lines.append(f"{'The prompt' if name == 'prompt' else f'--{name}'}: {why}")
    return "\n".join(lines)


def _order(tx: Tx, sent: Submission, settings: Settings) -> orders.Order:
    """What the script left out is filled in only where there is exactly one choice."""
    project = sent.project or _only(set(settings.projects))
    if not project or project not in settings.projects:
        raise Unclear(f"Name one of these projects with --project: {', '.join(settings.projects) or 'none yet'}.")
    if not (owner := sent.owner or _only(rule.named_in_config(settings, project))):
        raise Unclear("Name the request's owner with --owner ou_…. The bot tells a person's id if they send /whoami.")
    if not (chat := sent.chat or runs.direct_chat_of(tx, owner)):
        raise Unclear("Name a chat with --chat oc_…. The bot tells its id if you send /whoami there.")
    return orders.Order(RunKind.SCRIPT, "", project, chat, owner, sent.prompt, sent.goal, sent.key, payload=sent.data)


def _only(choices: set[str]) -> str | None:
    return min(choices) if len(choices) == 1 else None
