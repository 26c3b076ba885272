"""Which dates have been checked without their steps, and the levels that people have accepted as normal."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_NO_STEPS = """%"steps":[],%"""  # quotes are escaped inside JSON text, so only the run's own key matches
_HAS_STEPS = """%"steps":[{%"""

# Runs did not say whether they were checks-only. These are the dates whose latest run was asked for by a command and
# lists no steps, and on which no earlier run with steps passed.
_WITHOUT_STEPS = sa.text("""
    SELECT p.dataset, p.partition, p.sequence, r.trigger, r.status, EXISTS (
        SELECT 1 FROM streamcheck_runs e
        WHERE e.dataset = p.dataset AND e.partition = p.partition AND e.body LIKE :has_steps
    ) AS ran_some
    FROM streamcheck_partitions p JOIN streamcheck_runs r ON r.dataset = p.dataset AND r.sequence = p.sequence
    WHERE r.trigger IN ('manual', 'backfill') AND r.body LIKE :no_steps AND NOT EXISTS (
        SELECT 1 FROM streamcheck_runs e
        WHERE e.dataset = p.dataset AND e.partition = p.partition AND e.status IN ('pass', 'warn')
        AND e.body LIKE :has_steps
    )
""").bindparams(no_steps=_NO_STEPS, has_steps=_HAS_STEPS)
_FIRST_WITH_STEPS = sa.text("""
    SELECT MIN(sequence) FROM streamcheck_runs
    WHERE dataset = :dataset AND status IN ('pass', 'warn') AND body LIKE :has_steps
""").bindparams(has_steps=_HAS_STEPS)
_MARK = sa.text(
    "UPDATE streamcheck_partitions SET steps_left = :steps_left WHERE dataset = :dataset AND partition = :partition"
)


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
    _mark_checks_only(op.get_bind())


def _mark_checks_only(connection: sa.Connection) -> None:
    """A run left its steps out if its backfill says so, or if its dataset was already running steps by then."""
    dates = connection.execute(_WITHOUT_STEPS).all()
    backfills = connection.execute(sa.text("SELECT * FROM streamcheck_backfills ORDER BY after_sequence DESC")).all()
    first_with_steps = {
        name: connection.scalar(_FIRST_WITH_STEPS, {"dataset": name}) for name in {date.dataset for date in dates}
    }
    marks = []
    for date in dates:
        its_backfills = (
            json.loads(each.options)
            for each in backfills
            if (date.trigger, date.dataset) == ("backfill", each.dataset)
            and each.first_partition <= date.partition <= each.last_partition
            and each.after_sequence < date.sequence
        )
        had_steps = (
            date.status in ("pass", "warn") and (first_with_steps[date.dataset] or date.sequence) < date.sequence
        )
        if next(its_backfills, {"checks_only": had_steps})["checks_only"]:
            left = "some" if date.ran_some else "all"
            marks.append({"dataset": date.dataset, "partition": date.partition, "steps_left": left})
    if marks:
        connection.execute(_MARK, marks)
