"""Draft the next revision from the difference between the tables and the revisions so far."""

import sys

import sqlalchemy as sa
from alembic import command
from alembic.script import ScriptDirectory

from storage.migrations import alembic_config

with sa.create_engine("sqlite://").begin() as connection:
    config = alembic_config(connection)
    command.upgrade(config, "head")
    number = int(ScriptDirectory.from_config(config).get_current_head() or 0) + 1
    command.revision(config, sys.argv[1], autogenerate=True, rev_id=f"{number:04}")
