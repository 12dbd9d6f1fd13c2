"""Opening the records, which takes no secret of Lark's and no running service."""

import asyncio
import contextlib
import fcntl
import os
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import TypeVar

from config import reader
from config.settings import Store
from storage.database import CannotOpen, Database

T = TypeVar("T")


def open_for(config_file: Path) -> Database:
    store = reader.read(config_file, Store)
    if not store.database and not store.database_file.exists():
        raise CannotOpen(f"There are no records at {store.database_file}. Check data_dir in {config_file}.")
    return Database.open(store.place, store.here)


def open_to_serve(store: Store) -> Database:
    if store.database and store.database_file.exists():
        raise CannotOpen(
            f"{store.database_file} has this host's records, and without them old messages could run again. "
            "Move them to PostgreSQL with `carryon db copy`, or move the file away."
        )
    return Database.open(store.place, store.here, serving=True)


@contextlib.contextmanager
def sole_owner(folder: Path) -> Iterator[None]:
    """The kernel drops the lock with the process, so a crash leaves nothing to clean up."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "serve.lock").open("a+")
    except OSError as error:
        raise CannotOpen(
            f"Cannot use {folder}: {error.strerror}. Set data_dir to a folder that Carryon can write."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
            raise CannotOpen(
                f"Another `carryon serve` (pid {lock.read()}) is using {folder}. Stop it, or set another data_dir."
            ) from None
        with contextlib.suppress(OSError):  # on a full disk, the database says so better
            lock.truncate(0)
            os.write(lock.fileno(), str(os.getpid()).encode())
        yield


def using(config_file: Path, work: Callable[[Database], Awaitable[T]]) -> T:
    """Open the records, do the work, and close them."""

    async def run() -> T:
        async with contextlib.aclosing(open_for(config_file)) as db:
            return await work(db)

    return asyncio.run(run())
