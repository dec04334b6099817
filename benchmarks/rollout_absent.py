"""How often the canary ramps on simulated exports that have no row for a day without a sale.

Each run is looked at daily, with default settings, until it ramps or rolls back or 14 days pass.
Usage: python benchmarks/rollout_absent.py [RUNS [EFFECT or DESIGN...]]
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from rollout_canary import DAYS
from scipy.optimize import brentq

from pytest_agentgate.extras.rollout.canary import decide
from pytest_agentgate.extras.rollout.cells import Day
from pytest_agentgate.extras.rollout.experiment import Experiment, Metric
from pytest_agentgate.release.audit_log import State
from pytest_agentgate.release.rollout_plan import BUCKETS, Plan

ITEMS = {"paired": 800, "split": 1500}
# What the treatment does to the number of orders, and to their price.
EFFECTS = {
    "loss": (0.7, 0.9 / 0.7),
    "gain": (1.15, 1),
    "gain-at-lower-price": (1.3, 1.15 / 1.3),
    "null": (1, 1),
}


def simulate(
    design: str, absent: float, effect: tuple[float, float], random: np.random.Generator
) -> Experiment:
    """Orders are Poisson, and items differ in their rate and price. `absent` is control's share."""
    count, frames = ITEMS[design], []
    rates, prices = random.lognormal(0, 0.6, (2, count)), random.lognormal(4, 0.4, (2, count))
    rates *= brentq(lambda scale: np.exp(-scale * rates).mean() - absent, 0.01, 100)
    for bucket, (orders, price) in enumerate([(1, 1), effect]):
        own = bucket if design == "split" else 0
        gmv = random.poisson(rates[own] * orders, (DAYS, count)) * prices[own] * price
        day, item = np.nonzero(gmv)
        # Discounts make no two days' sales the same.
        sold = gmv[day, item] * random.lognormal(0, 0.05, len(day))
        frame = pl.DataFrame({"day": day, "item": item + own * count, "gmv": sold})
        frames.append(frame.with_columns(bucket=pl.lit(bucket, pl.Int64), line=pl.lit(1)))
    return Experiment(
        Path("simulated"),
        pl.concat(frames).sort("day"),
        [Day(day, str(day)) for day in range(1, DAYS + 1)],
        BUCKETS,
        pl.Series(range(2 * count)).cast(pl.String),
        {"gmv": Metric("gmv")},
    )


def ending(experiment: Experiment) -> str:
    for day in range(1, DAYS + 1):
        decision = decide(experiment.between(1, day), Plan(metric="gmv"), State()).decision
        if decision in ("ramp", "rollback"):
            break
    return decision


def main() -> None:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    print("| treatment | design | absent | ramps | rolls back |")
    designs = [word for word in sys.argv[2:] if word in ITEMS]
    effects = [word for word in sys.argv[2:] if word not in ITEMS]
    for name, design, absent in product(effects or EFFECTS, designs or ITEMS, (0.3, 0.5, 0.7)):
        random = np.random.default_rng(list(f"{design} {name} {absent}".encode()))
        ends = [ending(simulate(design, absent, EFFECTS[name], random)) for _ in range(runs)]
        shares = " | ".join(f"{ends.count(end) / runs:.1%}" for end in ("ramp", "rollback"))
        print(f"| {name} | {design} | {absent:.0%} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
