"""Several agents"""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    for table in ("errands", "notices", "provider_outages", "runtimes", "sessions"):
        op.add_column(table, sa.Column("agent", sa.String(), server_default="codex", nullable=False))
    with op.batch_alter_table("provider_outages") as outages:
        outages.drop_constraint("pk_provider_outages", type_="primary")
        outages.create_primary_key("pk_provider_outages", ["host", "agent"])
