"""What `recommend` has proposed."""

from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from uuid import uuid4

from sqlalchemy import delete, insert, select

from streamcheck.store.schema import recommendations
from streamcheck.store.store import Store

KEPT_FOR = timedelta(days=90)


@dataclass(frozen=True)
class StoredRecommendation:
    id: str
    dataset: str
    first_partition: str
    last_partition: str
    created_at: datetime
    ruleset: str


_c = recommendations.c


def save_recommendation(store: Store, dataset: str, first: str, last: str, ruleset: str, now: datetime) -> str:
    recommendation = StoredRecommendation(uuid4().hex[:12], dataset, first, last, now, ruleset)
    prune_recommendations(store, now)  # there may be no worker to do it
    with store.writing() as connection:
        connection.execute(insert(recommendations), vars(recommendation))
    return recommendation.id


def list_recommendations(store: Store, dataset: str, now: datetime) -> list[StoredRecommendation]:
    """The newest first."""
    if not store.exists():
        return []
    query = select(*(_c[field.name] for field in fields(StoredRecommendation))).order_by(_c.created_at.desc())
    with store.reading() as connection:
        rows = connection.execute(query.where(_c.dataset == dataset, _c.created_at >= now - KEPT_FOR))
        return [StoredRecommendation(*row) for row in rows]


def prune_recommendations(store: Store, now: datetime) -> None:
    with store.writing() as connection:
        connection.execute(delete(recommendations).where(_c.created_at < now - KEPT_FOR))
