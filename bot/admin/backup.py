"""`carryon backup`, `restore` and `db copy` each verify the audit chain of the copy they make, and give its head."""

import asyncio
import contextlib
import functools
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field
from sqlalchemy.exc import DatabaseError

from bot.admin import open_store
from config import reader
from config.settings import Store
from core.requests import after_restore
from storage.db import copy
from storage.db.database import CannotOpen, Database, name_of
from storage.integrity import verification
from storage.integrity.verification import Verification

_SQLITE_SUFFIXES = ("", "-wal", "-shm")


class _Hosts(Store):
    projects: dict[str, dict[str, object]] = Field(default_factory=dict)


class NotDone(Exception):
    """The message says why. Nothing was changed."""


async def back_up(config_file: Path, file: Path) -> Verification:
    """A chain that is not intact is still backed up, because it is the evidence."""
    if await asyncio.to_thread(os.path.lexists, file):
        raise NotDone(f"{file} exists already. Name a new file.")
    await open_store.open_for(config_file).aclose()
    with _temporary_file(file) as draft:
        began = time.time()
        copy.snapshot(reader.read(config_file, Store).place, draft)
        async with contextlib.aclosing(Database.open(draft)) as db:
            await db.write(after_restore.mark, began)
            result = await db.read(verification.run)
        _move_into_place(draft, file)
    return result


async def restore(config_file: Path, file: Path, force: bool) -> tuple[Verification, Path | None]:
    """Return the verification, and the new path of the store that was replaced."""
    store, aside = reader.read(config_file, Store), None
    with open_store.sole_owner(store.data_dir), _temporary_file(store.database_file) as draft:
        if not store.database and store.database_file.exists() and not force:
            raise NotDone(f"{store.database_file} exists. With --force it is moved aside, not deleted.")
        shutil.copyfile(file, draft)
        result = await _verify_backup(draft, file)
        if store.database:
            copy.copy(draft, store.database, rehome=lambda host: host or _host_name(config_file))
        else:
            copy.copy(draft, single := draft.with_name("single"), rehome=lambda _: "")
            aside = _move_aside(store.database_file, "replaced")
            _move_into_place(single, store.database_file)
    return result, aside


async def to_postgres(config_file: Path) -> tuple[Verification, Path | None]:
    """Return the verification, and the new path of the SQLite file. It is moved so that no service goes on using it."""
    store = reader.read(config_file, Store)
    if not store.database:
        raise NotDone(f'Set database = "postgresql://…" in {config_file} first, and give each project its host.')
    if not store.database_file.exists():
        raise NotDone(f"There is no SQLite store at {store.database_file}. Check data_dir in {config_file}.")
    with open_store.sole_owner(store.data_dir):
        before = await _verified(store.database_file)
        if before.count:
            raise NotDone(_not_intact(store.database_file, before))
        with _explained():
            copy.copy(store.database_file, store.database, rehome=lambda _: _host_name(config_file))
        after = await _verified(store.database)
        if after != before:
            raise NotDone(f"The copy in {name_of(store.database)} differs from its source, which is kept. Drop it.")
        return after, _move_aside(store.database_file, "copied")


@functools.cache
def _host_name(config_file: Path) -> str:
    """Return this host's name if a project uses it. Sessions given to an unknown host would wait for ever."""
    store = reader.read(config_file, _Hosts)
    if store.here not in (project.get("host") for project in store.projects.values()):
        raise NotDone(
            f'No project has host = "{store.here}", which is this machine\'s name. Set CARRYON_HOST to theirs.'
        )
    return store.here


async def _verify_backup(draft: Path, file: Path) -> Verification:
    try:
        async with contextlib.aclosing(Database.open(draft)) as db:
            if not await db.read(after_restore.pending):
                raise NotDone(f"{file} was not made by `carryon backup`.")
            result = await db.read(verification.run)
    except CannotOpen as error:
        raise NotDone(str(error).replace(str(draft), str(file))) from None
    if result.count:
        raise NotDone(_not_intact(file, result))
    return result


async def _verified(place: Path | str) -> Verification:
    async with contextlib.aclosing(Database.open(place)) as db:
        return await db.read(verification.run)


def _not_intact(file: Path, result: Verification) -> str:
    first = result.findings[0]
    return f"{file} is not intact, first at record {first.record} ({first.problem}), so nothing was done."


@contextlib.contextmanager
def _temporary_file(beside: Path) -> Iterator[Path]:
    with _explained(), tempfile.TemporaryDirectory(prefix=".carryon-", dir=beside.parent) as folder:
        yield Path(folder, "draft")


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NotDone(f"{error.filename or 'A file'} cannot be used: {error.strerror}.") from None
    except (copy.NotEmpty, sqlite3.Error, DatabaseError) as error:
        raise NotDone(f"Nothing was copied: {getattr(error, 'orig', error)}") from None


def _move_into_place(draft: Path, file: Path) -> None:
    draft.chmod(0o600)
    _fsync(draft)
    draft.replace(file)
    _fsync(file.parent)


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _move_aside(file: Path, why: str) -> Path | None:
    aside = file.with_name(f"{file.name}.{why}-{time.time_ns()}")
    for suffix in _SQLITE_SUFFIXES:
        with contextlib.suppress(FileNotFoundError):
            Path(f"{file}{suffix}").rename(f"{aside}{suffix}")
    return aside if aside.exists() else None
