"""This package upgrades a database to this release's schema.

To add a revision, change `storage/tables`, then run `python -m storage.migrations "what it adds"`.
"""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory


class NewerSchema(Exception):
    """The database was written by a later release."""


def alembic_config(connection: sa.Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def newest() -> str | None:
    """Return the schema that this release writes."""
    return ScriptDirectory.from_config(alembic_config()).get_current_head()


def is_current(engine: sa.Engine) -> bool:
    scripts = ScriptDirectory.from_config(alembic_config())
    with engine.connect() as connection:
        current = MigrationContext.configure(connection).get_current_revision()
    if current and current not in {script.revision for script in scripts.walk_revisions()}:
        raise NewerSchema(f"it has schema {current}, from a later Carryon; upgrade Carryon to open it")
    return current == scripts.get_current_head()


def upgrade(engine: sa.Engine) -> None:
    if is_current(engine):
        return
    # Other processes wait for the write lock, and then find that the upgrade is done.
    with engine.execution_options(writes=True, patient=True).begin() as connection:
        command.upgrade(alembic_config(connection), "head")
