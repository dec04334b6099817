"""Writes the simulated exports in this folder. No shop and no judge produced them."""

import csv
from datetime import date, timedelta
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
START = date(2026, 3, 2)
MANUAL_RATE = 0.05


def catalogue(random, count):
    """Long-tailed items. The agent's higher subsidy pays off only on the price-sensitive ones."""
    return [
        {
            "item_id": f"sku-{number:03}",
            "visitors": random.lognormal(7.5, 1.2),
            "price": round(random.lognormal(3.3, 0.4), 1),
            "rate": round(random.uniform(0.08, 0.12), 2),
            "lift": random.choice([0.35, 0.0, -0.2], p=[0.7, 0.2, 0.1]),
        }
        for number in range(1, count + 1)
    ]


def row(random, day, bucket, item, visitors, factor=1.0, rate=None):
    agent = bucket == "treatment"
    rate = rate or (item["rate"] if agent else MANUAL_RATE)
    orders = random.poisson(visitors * 0.05 * factor * (1 + item["lift"] * agent))
    gmv = orders * item["price"]
    return {
        "day": START + timedelta(day),
        "bucket": bucket,
        "item_id": item["item_id"],
        "visitors": visitors,
        "orders": orders,
        "gmv": round(gmv),
        "spend": round(gmv * rate),
        "subsidy_rate": rate,
    }


def canary(random, items, shares, *, outage=1.0, runaway_rate=None):
    """Each item's visitors are split three ways; trouble, if any, starts on the third day."""
    for day, share in enumerate(shares):
        for item in items:
            visitors = random.multinomial(round(item["visitors"]), [0.9 - share, share, 0.1])
            for bucket, count in zip(("control", "treatment", "stability"), visitors, strict=True):
                late = day >= 2
                factor = outage if late and bucket != "control" else 1.0
                rate = runaway_rate if late and bucket == "treatment" else None
                made = row(random, day, bucket, item, count, factor, rate)
                calls = 0 if bucket == "control" else 8
                yield made | {
                    "refunds": random.binomial(made["orders"], 0.03),
                    "tool_calls": calls,
                    "tool_errors": random.binomial(calls, 0.004),
                }


def pilot(random, items):
    """Half of each item's visitors see each strategy. The score stands in for a middling judge."""
    for item in items:
        for bucket in ("control", "treatment"):
            agent = bucket == "treatment"
            score = np.clip(random.normal(0.6 + 0.5 * item["lift"] * agent, 0.1), 0, 1)
            for day in range(14):
                made = row(random, day, bucket, item, round(item["visitors"] / 2))
                budget = round(item["visitors"] * 0.05 * item["price"] * made["subsidy_rate"])
                yield made | {"daily_budget": budget, "judge_score": round(score, 2)}


def write(name, rows):
    rows = list(rows)
    with (HERE / f"simulated-{name}.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    random = np.random.default_rng(7)
    items = catalogue(random, 30)
    write("pilot", pilot(random, items))
    write("canary", canary(random, items, [0.1] * 4 + [0.25] * 4))
    write("outage", canary(random, items, [0.1] * 5, outage=0.3))
    write("overspend", canary(random, items, [0.1] * 4, runaway_rate=0.6))
