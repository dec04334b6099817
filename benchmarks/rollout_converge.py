"""How many of the Clean Set are planted winners, beside picking by the last day. Simulated data.

Usage: python benchmarks/rollout_converge.py [RUNS]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from pytest_agentgate.extras.rollout.converge import converge
from pytest_agentgate.release.rollout_plan import Plan

# Items, days, the share of winners and of losers, and the size of their effect.
SCENARIOS = {
    "usual": (1000, 14, 0.15, 0.15, 0.3),
    "large effect": (1000, 14, 0.15, 0.15, 0.5),
    "small effect": (1000, 14, 0.15, 0.15, 0.2),
    "rare winners": (2000, 14, 0.03, 0.0, 0.3),
    "few items": (60, 14, 0.2, 0.1, 0.3),
    "one week": (1000, 7, 0.15, 0.15, 0.3),
    "no winners": (1000, 14, 0.0, 0.0, 0.0),
}
ENOUGH_ORDERS = 10


def simulate(random, items, days, winners, losers, effect):
    """Long-tailed order counts, with noise in the basket and a market factor for each day."""
    orders, price = random.lognormal(1.5, 1.5, items), random.lognormal(3, 0.7, items)
    truth = random.choice([effect, -effect, 0], items, p=[winners, losers, 1 - winners - losers])
    market = random.lognormal(0, 0.15, (days, 1))
    day, item = np.indices((days, items)).reshape(2, -1)
    gmv = {
        bucket: random.poisson(orders * market * (1 + lift))
        * price
        * random.lognormal(0, 0.1, (days, items))
        for bucket, lift in (("control", 0), ("treatment", truth))
    }
    frame = pl.concat(
        pl.DataFrame({"day": day, "bucket": bucket, "item": item, "gmv": values.ravel()})
        for bucket, values in gmv.items()
    )
    return frame, truth > 0, orders >= ENOUGH_ORDERS, gmv["treatment"][-1] > gmv["control"][-1]


def main():
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 50
    print(
        f"| scenario | Clean Set size | true winners in it | winners held, of those with "
        f"{ENOUGH_ORDERS} orders a day | of those past step 1 | true winners by the last day |"
    )
    for name, scenario in SCENARIOS.items():
        random, counts = np.random.default_rng(list(name.encode())), []
        for _ in range(runs):
            frame, winner, large, last_day = simulate(random, *scenario)
            with TemporaryDirectory() as folder:
                frame.write_csv(path := Path(folder, "simulated.csv"))
                result = converge(path, Plan(metric="gmv"))
            ids = np.arange(len(winner))
            clean = np.isin(ids, [int(item) for item in result.clean_set])
            past = np.isin(ids, [int(o.item) for o in result.funnel[0].items if o.kept])
            parts = [(winner, clean), (clean, winner & large), (clean, winner & past)]
            parts.append((winner, last_day))
            counts.append([((hit & among).sum(), among.sum()) for hit, among in parts])
        totals = np.sum(counts, axis=0)
        shares = " | ".join(f"{hits / among:.1%}" if among else "-" for hits, among in totals)
        print(f"| {name} | {totals[0, 1] / runs:.1f} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
