"""How often, and how soon, the canary decides rightly on simulated experiments.

Each run is looked at on each of 14 days.
Usage: python benchmarks/rollout_canary.py [RUNS [NAME...]]
"""

import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from pytest_agentgate.extras.rollout.canary import decide
from pytest_agentgate.extras.rollout.cells import Day
from pytest_agentgate.extras.rollout.experiment import Experiment, Metric
from pytest_agentgate.release.audit_log import State
from pytest_agentgate.release.rollout_plan import BUCKETS, Plan

DAYS = 14
SIZES = {
    "lognormal 1": lambda random, n: random.lognormal(3, 1, n),
    "lognormal 1.5": lambda random, n: random.lognormal(3, 1.5, n),
    "pareto 1.5": lambda random, n: 10 * (1 + random.pareto(1.5, n)),
}


@dataclass
class Scenario:
    # Each bucket's multiplier, from day `start` on.
    effects: tuple[float, ...]
    tail: str = "lognormal 1"
    items: tuple[int, ...] = (800, 800, 800)
    start: int = 1
    paired: bool = False


SCENARIOS = {
    "null": Scenario((1, 1, 1)),
    "null-two-buckets": Scenario((1, 1)),
    "null-pareto": Scenario((1, 1), "pareto 1.5"),
    "null-small-canary": Scenario((1, 1), "lognormal 1.5", (1520, 80)),
    "null-paired": Scenario((1, 1), "lognormal 1.5", paired=True),
    "shock": Scenario((1, 0.75, 0.75)),
    "shock-15": Scenario((1, 0.85, 0.85)),
    "shock-late": Scenario((1, 0.75, 0.75), start=8),
    "harm": Scenario((1, 0.85, 1)),
    "harm-two-buckets": Scenario((1, 0.85)),
    "harm-pareto": Scenario((1, 0.85, 1), "pareto 1.5"),
    "harm-lognormal-1.5": Scenario((1, 0.85, 1), "lognormal 1.5"),
    "harm-paired": Scenario((1, 0.85), "lognormal 1.5", paired=True),
    "harm-late": Scenario((1, 0.85, 1), start=8),
    "harm-in-shock": Scenario((1, 0.6, 0.8)),
    "gain": Scenario((1, 1.25, 1)),
}


def simulate(scenario: Scenario, random: np.random.Generator) -> Experiment:
    """An item keeps its size; each day has a market factor, and each row its own noise."""
    market = random.lognormal(0, 0.1, (DAYS, 1))
    shared = SIZES[scenario.tail](random, scenario.items[0])
    frames, first = [], 0
    for bucket, (effect, count) in enumerate(zip(scenario.effects, scenario.items, strict=False)):
        size = shared if scenario.paired else SIZES[scenario.tail](random, count)
        gmv = size * market * random.lognormal(0, 0.3, (DAYS, count))
        gmv[scenario.start - 1 :] *= effect
        day, item = np.indices(gmv.shape).reshape(2, -1)
        frame = pl.DataFrame({"day": day, "item": item + first, "gmv": gmv.ravel()})
        frames.append(frame.with_columns(bucket=pl.lit(bucket, pl.Int64)))
        first += 0 if scenario.paired else count
    return Experiment(
        Path("simulated"),
        pl.concat(frames).sort("day"),
        [Day(day, str(day)) for day in range(1, DAYS + 1)],
        BUCKETS,
        pl.Series(range(sum(scenario.items))).cast(pl.String),
        {"gmv": Metric("gmv")},
    )


def daily_decisions(experiment: Experiment) -> list[str]:
    plan = Plan(metric="gmv")
    decisions = []
    # A rollback ends the experiment.
    while len(decisions) < DAYS and "rollback" not in decisions:
        decisions.append(decide(experiment.between(1, len(decisions) + 1), plan, State()).decision)
    return decisions


def main() -> None:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print("| scenario | ever rollback | ever ramp | environment on day 14, never rollback "
          "| first day: median, 90th percentile |")  # fmt: skip
    for name in sys.argv[2:] or SCENARIOS:
        random = np.random.default_rng(list(name.encode()))
        seen, waits = Counter[str](), []
        right = {"shock": "environment", "harm": "rollback", "gain": "ramp"}.get(name.split("-")[0])
        for _ in range(runs):
            decisions = daily_decisions(simulate(SCENARIOS[name], random))
            seen.update({"rollback", "ramp"}.intersection(decisions))
            seen["environment"] += decisions[-1] == "environment" and "rollback" not in decisions
            if right in decisions:
                waits.append(decisions.index(right) + 1)
        rates = " | ".join(f"{seen[key] / runs:.1%}" for key in ("rollback", "ramp", "environment"))
        days = "{:.0f}, {:.0f}".format(*np.percentile(waits, [50, 90])) if waits else "-"
        print(f"| {name} | {rates} | {days} |", flush=True)


if __name__ == "__main__":
    main()
