"""These checks say whether the database is usable.

They create, change and upgrade nothing, so a service may be running on it.
"""

import os
import shutil
import tempfile
from pathlib import Path

import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy.exc import DatabaseError

from storage import migrations
from storage.db import database
from storage.db.database import Tx

LEAST_FREE_BYTES = 16 * 2**20
_RESTORE = (
    "Stop Carryon. Run `carryon restore --force BACKUP`, or move it and its -wal and -shm files away to start afresh."
)
_PERMIT = "Give it to the user who runs Carryon, or set data_dir to a folder that this user can write."
_FIXES = {
    "SQLITE_BUSY": "Close the program that holds a transaction open on it.",
    "SQLITE_CORRUPT": _RESTORE,
    "SQLITE_NOTADB": _RESTORE,
}


class Unhealthy(Exception):
    def __init__(self, cause: str, fix: str) -> None:
        self.cause, self.fix = cause, fix


def check(place: Path | str) -> str:
    """Return a sentence that describes the database's state, or raise `Unhealthy`."""
    return _check_file(place) if isinstance(place, Path) else _check_server(place)


def _check_server(url: str) -> str:
    name = database.name_of(url)
    try:
        engine = database.connect(url)
    except database.CannotOpen as error:
        raise Unhealthy(f"{name} cannot be used.", str(error)) from None
    try:
        with engine.connect() as connection:
            if (connection.dialect.server_version_info or ()) < (14,):
                raise Unhealthy(f"{name} is older than PostgreSQL 14.", "Upgrade the server.")
            if not connection.scalar(sa.select(sa.func.has_schema_privilege(sa.func.current_schema(), "CREATE"))):
                raise Unhealthy(f"Carryon's role cannot create tables in {name}.", "Make it the owner of the database.")
        return f"{name} can be written.{_schema(engine, name)}"
    except DatabaseError as error:
        raise Unhealthy(
            f"{name} cannot be used: {error.orig}", "Check the server, and `database` in the config."
        ) from None
    finally:
        engine.dispose()


def _check_file(path: Path) -> str:
    try:
        folder = next(folder for folder in path.parents if folder.exists())
        tempfile.TemporaryFile(dir=folder).close()
        free = shutil.disk_usage(folder).free
    except OSError as error:
        raise Unhealthy(f"{path.parent} cannot be written: {error.strerror}.", _PERMIT) from None
    if free < LEAST_FREE_BYTES:
        raise Unhealthy(f"The disk of {folder} has only {free // 1024} KiB free.", "Free some space, or move data_dir.")
    if not path.exists():
        return f"There is none yet. `carryon serve` can create {path}."
    if not os.access(path, os.R_OK | os.W_OK):
        raise Unhealthy(f"{path} cannot be written.", _PERMIT)
    engine = database.connect(path)
    try:
        return _examine(engine, path)
    except DatabaseError as error:
        kind = "_".join(getattr(error.orig, "sqlite_errorname", "").split("_")[:2])
        raise Unhealthy(f"{path} cannot be used: {error.orig}.", _FIXES.get(kind, _PERMIT)) from None
    finally:
        engine.dispose()


def _examine(engine: sa.Engine, path: Path) -> str:
    with engine.connect() as connection:
        if (verdict := connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar()) != "ok":
            raise Unhealthy(f"{path} is damaged: {verdict}", _RESTORE)
    return f"{path} is intact and can be written.{_schema(engine, str(path))}"


def _schema(engine: sa.Engine, name: str) -> str:
    with engine.connect() as connection:
        schema = MigrationContext.configure(connection).get_current_revision()
    scripts = ScriptDirectory.from_config(migrations.alembic_config())
    if schema and schema not in {script.revision for script in scripts.walk_revisions()}:
        raise Unhealthy(f"{name} has schema {schema}, from a later Carryon.", "Upgrade Carryon.")
    with engine.execution_options(writes=True).connect() as connection:
        connection.begin().rollback()  # This takes the write lock and releases it at once.
    return "" if schema == scripts.get_current_head() else " The next `carryon serve` upgrades its schema."


def touch(tx: Tx) -> None:
    """Write to the disk without changing any value. Only taking the write lock would not detect a full disk."""
    tx.connection().execute(sa.text("UPDATE alembic_version SET version_num = version_num"))
