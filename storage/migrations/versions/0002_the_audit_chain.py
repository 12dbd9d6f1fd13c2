"""The audit chain"""

import sqlalchemy as sa
from alembic import op

from storage.audit import chain

revision = "0002"
down_revision = "0001"

BATCH = 1000
_REFUSE = "BEGIN SELECT RAISE(ABORT, 'records are append-only'); END"
GUARDS = {
    "sqlite": (
        f"CREATE TRIGGER records_no_update BEFORE UPDATE ON records {_REFUSE}",
        f"CREATE TRIGGER records_no_delete BEFORE DELETE ON records {_REFUSE}",
        # INSERT OR REPLACE deletes a row without firing the trigger above.
        "CREATE TRIGGER records_no_replace BEFORE INSERT ON records "
        f"WHEN EXISTS (SELECT 1 FROM records WHERE id = NEW.id) {_REFUSE}",
    ),
    "postgresql": (
        "CREATE FUNCTION records_refuse() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE integrity_constraint_violation USING MESSAGE = 'records are append-only'; END $$",
        "CREATE TRIGGER records_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON records "
        "FOR EACH STATEMENT EXECUTE FUNCTION records_refuse()",
    ),
}


def upgrade() -> None:
    op.add_column("records", sa.Column("previous", sa.String()))
    op.add_column("records", sa.Column("sha256", sa.String()))
    _chain(op.get_bind())
    with op.batch_alter_table("records") as records:
        records.alter_column("previous", nullable=False)
        records.alter_column("sha256", nullable=False)
    for name, table, column, where in (
        ("ix_records_content", "records", "content_id", sa.text("content_id IS NOT NULL")),
        ("ix_contents_kept", "contents", "id", sa.text("salt <> ''")),
    ):
        op.create_index(name, table, [column], sqlite_where=where, postgresql_where=where)
    for statement in GUARDS[op.get_bind().dialect.name]:
        op.execute(statement)


def _chain(connection: sa.Connection) -> None:
    records = sa.Table("records", sa.MetaData(), autoload_with=connection, resolve_fks=False)
    oldest_first = sa.select(records).order_by(records.c.id).limit(BATCH)
    last, previous = 0, chain.GENESIS
    while rows := connection.execute(oldest_first.where(records.c.id > last)).all():
        links = []
        for row in rows:
            sha256 = chain.digest(row._asdict() | {"previous": previous})
            links.append({"number": row.id, "previous": previous, "sha256": sha256})
            last, previous = row.id, sha256
        connection.execute(records.update().where(records.c.id == sa.bindparam("number")), links)
