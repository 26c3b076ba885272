"""A made-up table of orders, with a column of each kind that `recommend` tells apart."""

import random
from datetime import date, datetime, time, timedelta

FIRST = date(2026, 1, 5)
COLUMNS = {
    "ds": "date",
    "order_id": "bigint",
    "status": "text",
    "region": "text",
    "sku": "text",
    "amount": "double",
    "Net Change": "bigint",
    "email": "text",
    "handler": "text",
    "shipped_at": "timestamp",
    "parcel": "text",
    "month": "bigint",
}
HANDLERS = ("Ada Lovelace", "Alan Turing", "Grace Hopper")


def day(number):
    return FIRST + timedelta(number)


def orders(number):
    chance, ds = random.Random(number), day(number)
    unshipped = chance.choice((0.02, 0.05, 0.3))
    rows = []
    for place in range((70 if ds.weekday() >= 5 else 110) + chance.randint(0, 6)):
        shipped = chance.random() > unshipped
        values = (
            ds,
            1000 * number + place + 1,
            chance.choice(("new", "paid", "paid", "sent")),
            ("eu", "us", "eu", "us", "eu", "us", "asia")[place % 7],
            f"{chance.choice('ABC')}X-{chance.randint(0, 9999):04}",
            round(chance.uniform(5, 200), 2),
            round(chance.gauss(0, 20)),
            f"{chance.choice(('ann', 'bob', 'cy'))}@example.com",
            chance.choice(HANDLERS),
            datetime.combine(ds, time()) + timedelta(hours=chance.randint(0, 60)) if shipped else None,
            f"P{chance.randint(0, 999999):06}" if shipped else None,
            ds.month,
        )
        rows.append(dict(zip(COLUMNS, values, strict=True)))
    return rows


def create(warehouse, days, table="t"):
    warehouse.create(table, COLUMNS, [row.values() for number in range(days) for row in orders(number)])
