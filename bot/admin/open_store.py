"""This module opens the store. That needs neither Lark's secrets nor a running service."""

import asyncio
import contextlib
import fcntl
import getpass
import os
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import TypeVar

from config import reader
from config.settings import Store
from storage.db.database import CannotOpen, Database, Outdated

T = TypeVar("T")


def open_for(config_file: Path) -> Database:
    """An old store is upgraded only if no service is using it, since that service would be an earlier release."""
    store = reader.read(config_file, Store)
    _refuse_if_sqlite_remains(store)
    if not store.database and not store.database_file.exists():
        raise CannotOpen(f"There are no records at {store.database_file}. Check data_dir in {config_file}.")
    try:
        return Database.open(store.place, store.here, upgrade=False)
    except Outdated:
        if store.database:  # A service on any host may be using it.
            raise
    with sole_owner(
        store.data_dir, "It is of an earlier release, whose records this one would upgrade. Stop it first."
    ):
        return Database.open(store.place)


def open_to_serve(store: Store) -> Database:
    _refuse_if_sqlite_remains(store)
    return Database.open(store.place, store.here, serving=True)


def _refuse_if_sqlite_remains(store: Store) -> None:
    if store.database and store.database_file.exists():
        raise CannotOpen(
            f"{store.database_file} still has this host's records. "
            "Move them to PostgreSQL with `carryon db copy`, or move the file away."
        )


@contextlib.contextmanager
def sole_owner(folder: Path, advice: str = "Stop it first.") -> Iterator[None]:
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
            raise CannotOpen(f"Another `carryon serve` (pid {lock.read()}) is using {folder}. {advice}") from None
        with contextlib.suppress(OSError):  # If the disk is full, the database gives a clearer error.
            lock.truncate(0)
            os.write(lock.fileno(), str(os.getpid()).encode())
        yield


def is_served(folder: Path) -> bool:
    """Return whether a service has this folder. Nothing is created or changed."""
    try:
        with (folder / "serve.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def shell_user() -> str:
    """Return the name under which a shell command is recorded."""
    return f"shell:{getpass.getuser()}"


def using(config_file: Path, work: Callable[[Database], Awaitable[T]]) -> T:
    """Open the records, do the work, and close them."""

    async def run() -> T:
        async with contextlib.aclosing(open_for(config_file)) as db:
            return await work(db)

    return asyncio.run(run())
