"""Sending a copy of the agent's file to the chat. Carryon is outside the sandbox, so it must not be led astray."""

import asyncio
import hashlib
import os
import threading
from collections.abc import Iterable
from pathlib import Path

from core.replies import notify
from core.sandbox import untrusted_files
from storage import notice_types
from storage.db.database import Database, Tx
from storage.queries import notices, outgoing_files, requests
from storage.tables import Request, Turn

MAX_BYTES = 30 * 1000 * 1000  # This is Lark's limit.


class NotSendable(Exception):
    pass


async def send(
    db: Database, turn: Turn, key: str, folder: Path, path: str, hidden: Iterable[Path], data_dir: Path
) -> None:
    """Send a file from inside `folder`, once for each key, however often the agent repeats its call."""
    file = await asyncio.to_thread(copy, folder, path, hidden, data_dir / "outgoing", MAX_BYTES)
    data = await asyncio.to_thread(Path(file["path"]).read_bytes) if db.host else None
    await db.write(_post_once, turn, card(turn, key), file, data)


def card(turn: Turn, key: str) -> str:
    return f"file/{turn.id}/{key}"


def post(tx: Tx, turn: Turn, card: str, file: dict[str, str], data: bytes | None) -> None:
    """`data` is for an instance that cannot read this host's copy of the file."""
    notify.tell(tx, tx.get_one(Request, turn.request_id), notice_types.File(file), turn_id=turn.id, card=card)
    if data:
        outgoing_files.send(tx, card, data)


def _post_once(tx: Tx, seen: Turn, card: str, file: dict[str, str], data: bytes | None) -> None:
    if requests.still_live(tx, seen) and not notices.was_posted(tx, card):
        post(tx, seen, card, file, data)


def copy(project: Path, path: str, hidden: Iterable[Path], store: Path, most: int = MAX_BYTES) -> dict[str, str]:
    """Return the file's name, and where the copy is. The copy is named by its digest, and stays for the audit."""
    try:
        real = (project / path).resolve()
        if not real.is_relative_to(project) or any(real.is_relative_to(secret) for secret in hidden):
            raise NotSendable("only files inside the project can be sent")
        data = untrusted_files.read(real, most + 1)
        if not 0 < len(data) <= most:
            raise NotSendable(f"the file is larger than {most // 10**6} MB" if data else "the file is empty")
        store.mkdir(exist_ok=True)
        kept = store / hashlib.sha256(data).hexdigest()
        draft = kept.with_suffix(f".{threading.get_ident()}.part")  # Another thread may be copying the same bytes.
        with draft.open("wb") as part:
            part.write(data)
            part.flush()
            os.fsync(part.fileno())
        draft.replace(kept)
    except (OSError, ValueError, RuntimeError) as error:
        raise NotSendable(getattr(error, "strerror", None) or str(error)) from None
    return {"name": os.fsencode(real.name).decode(errors="replace"), "path": str(kept)}
