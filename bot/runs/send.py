"""`carryon send` hands a request to the running service, and can wait for its end.

It waits by reading the store, so the service may be restarted meanwhile.
"""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import aiohttp
from sqlalchemy.exc import OperationalError

from bot.admin import open_store
from bot.audit import runs as run_documents
from bot.audit.document import Json
from bot.runs import scripts
from config import reader
from config.settings import Store
from storage.db.database import Database
from storage.states import RunStatus

POLL_SECONDS = 0.25
TIMED_OUT = 5
_SUBMIT = aiohttp.ClientTimeout(total=60)
_EXIT_CODES = {RunStatus.FAILED: 1, RunStatus.HELD: 3, RunStatus.STOPPED: 4}


class NotSent(Exception):
    """The message says why, and what to do."""


async def send(
    config_file: Path, submission: scripts.Submission, wait: float | None, remark: Callable[[str], None]
) -> Json:
    """Return how the run stands after at most `wait` seconds. None sets no limit."""
    store = reader.read(config_file, Store)
    accepted = await _submit(store, submission)
    if accepted["duplicate"]:
        remark(f"This key was used before, so nothing new has started. Its run is {accepted['id']}.")
    async with contextlib.aclosing(open_store.open_for(config_file)) as db:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(_wait(db, store, accepted["id"], remark), wait)
        return await db.read(run_documents.result, accepted["id"]) | {"duplicate": accepted["duplicate"]}


def exit_code(result: Json, waited: bool) -> int:
    status = RunStatus(result["status"])
    return TIMED_OUT if waited and status.under_way else _EXIT_CODES.get(status, 0)


def in_words(result: Json) -> str | None:
    """Say why there is no final answer, or None if there is one."""
    why = f" ({result['reason']})" if result["reason"] else ""
    if result["status"] == RunStatus.FAILED:
        return f"{result['id']} has failed{why}. {run_documents.advice(result)}"
    return {
        RunStatus.DONE: None,
        RunStatus.UNVERIFIED: f"{result['id']} is done, but its answer could not be verified in the chat.",
        RunStatus.HELD: f"{result['id']} is held{why}. Its owner can continue it in the chat.",
        RunStatus.STOPPED: f"{result['id']} was stopped{why}.",
    }.get(result["status"], f"{result['id']} has not ended in time. It goes on, and will answer in the chat.")


async def _submit(store: Store, submission: scripts.Submission) -> Any:
    if error := await _not_listening(store):
        if isinstance(error, PermissionError):
            raise NotSent(f"Only the service's own user may open {store.data_dir}, so nothing was sent.")
        raise NotSent(f"No service is running on {store.data_dir}, so nothing was sent. Start it with `carryon serve`.")
    try:
        with scripts.address(store) as path:
            async with (
                aiohttp.ClientSession(connector=aiohttp.UnixConnector(path), timeout=_SUBMIT) as client,
                client.post("http://carryon/runs", json=submission.model_dump()) as response,
            ):
                answer = await response.json()
    except (aiohttp.ClientError, TimeoutError):
        raise NotSent(
            "The service did not answer, and may or may not have the request. With --key it is safe to send it again."
        ) from None
    if "error" in answer:
        raise NotSent(answer["error"])
    return answer


async def _wait(db: Database, store: Store, run_id: str, remark: Callable[[str], None]) -> None:
    told = False
    while True:
        with contextlib.suppress(OperationalError):
            if not (await db.read(run_documents.status, run_id)).under_way:
                return
        if not told and (told := bool(await _not_listening(store))):
            remark(f"The service has stopped. {run_id} is stored, and goes on when the service is back.")
        await asyncio.sleep(POLL_SECONDS)


async def _not_listening(store: Store) -> OSError | None:
    """Testing the service's lock instead could make a service that is just starting give up."""
    try:
        with scripts.address(store) as path:
            _, writer = await asyncio.open_unix_connection(path)
    except OSError as error:
        return error
    writer.close()
    return None
