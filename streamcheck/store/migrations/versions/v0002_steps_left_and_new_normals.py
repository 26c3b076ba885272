"""Which dates have been checked without their steps, and the levels that people have accepted as normal."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("streamcheck_partitions", sa.Column("steps_left", sa.Text))
    op.create_table(
        "streamcheck_new_normals",
        sa.Column("dataset", sa.Text, primary_key=True),
        sa.Column("partition", sa.Text, primary_key=True),
        sa.Column("accepted_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
