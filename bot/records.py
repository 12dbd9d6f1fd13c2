"""Opening the records for a command other than `serve`, which needs no secret and no running service."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from pathlib import Path
from typing import TypeVar

from config import reader
from config.settings import Store
from storage.database import CannotOpen, Database

T = TypeVar("T")


def open_for(config_file: Path) -> Database:
    path = reader.read(config_file, Store).database_file
    if not path.exists():
        raise CannotOpen(f"There are no records at {path}. Check data_dir in {config_file}.")
    return Database.open(path)


def using(config_file: Path, work: Callable[[Database], Awaitable[T]]) -> T:
    """Open the records, do the work, and close them."""

    async def run() -> T:
        async with aclosing(open_for(config_file)) as db:
            return await work(db)

    return asyncio.run(run())
