"""Simulated judges: how often they qualify, and how well their pass rate is corrected.

With `--peer`, which needs the package ppi-python, the corrected rate is also compared with it.
"""

import random
import sys
from itertools import product
from math import comb
from statistics import fmean

from pytest_agentgate.common.settings import QualificationBar
from pytest_agentgate.judge_quality.bar import shortfalls
from pytest_agentgate.judge_quality.corrected import Graded, prediction_powered
from pytest_agentgate.judge_quality.intervals import wilson, wilson_at
from pytest_agentgate.model.judge_records import JudgeFigures

RUNS, REPEATS = 1000, 1000
# How often each is right on good runs, and on bad ones.
JUDGES = {
    "55% right": (0.55, 0.55),
    "75% right": (0.75, 0.75),
    "85% right": (0.85, 0.85),
    "95% right": (0.95, 0.95),
    "lenient": (0.98, 0.5),
    "harsh": (0.6, 0.97),
}


def chance_to_qualify(on_good: float, on_bad: float, side: int = 50) -> float:
    """Exact: a sum over every count of errors on each side."""

    def binomial(errors: int, right: float) -> float:
        return comb(side, errors) * (1 - right) ** errors * right ** (side - errors)

    total = 0.0
    for blocks, passes in product(range(side + 1), repeat=2):
        chance = binomial(blocks, on_good) * binomial(passes, on_bad)
        rates = {
            "accuracy": wilson_at(1 - (blocks + passes) / (2 * side), 2 * side),
            "false_block": wilson_at(blocks / side, side),
            "false_pass": wilson_at(passes / side, side),
        }
        figures = JudgeFigures(2 * side, rates, labels={"pass": side, "fail": side})
        if chance > 1e-9 and not shortfalls(figures, QualificationBar()):
            total += chance
    return total


def simulated(chance: random.Random, judge: str, truth: float, labels: int) -> list[Graded]:
    on_good, on_bad = JUDGES[judge]
    cases = []
    for number in range(RUNS):
        good = chance.random() < truth
        passed = chance.random() < (on_good if good else 1 - on_bad)
        cases.append(Graded(float(passed), float(good) if number < labels else None))
    return cases


def coverage() -> None:
    chance = random.Random(0)
    print("judge, labels: holds a truth of 46%, of 85%; width at 46%, and of the labels alone")
    for judge, labels in product(JUDGES, (50, 100, 300)):
        held, widths = {0.46: 0, 0.85: 0}, []
        for truth, _ in product(held, range(REPEATS)):
            cases = simulated(chance, judge, truth, labels)
            rate, alone = prediction_powered(cases), wilson([c.label for c in cases[:labels]])
            assert rate.high - rate.low <= alone.high - alone.low
            held[truth] += rate.low <= truth <= rate.high
            if truth == 0.46:
                widths.append((rate.high - rate.low, alone.high - alone.low))
        shares = [count / REPEATS for count in held.values()]
        shares += map(fmean, zip(*widths, strict=True))
        print(f"{judge}, {labels}:", *(f"{share:.1%}" for share in shares), flush=True)


def against_peer() -> None:
    import numpy as np
    from ppi_py import ppi_mean_ci

    chance = random.Random(0)
    for labels in (50, 100, 300):
        values, bounds = [], []
        for judge, _ in product(JUDGES, range(50)):
            cases = simulated(chance, judge, 0.46, labels)
            gold = np.array([case.label for case in cases[:labels]])
            judged = np.array([case.judged for case in cases])
            low, high = map(np.ndarray.item, ppi_mean_ci(gold, *np.split(judged, [labels]), 0.05))
            rate = prediction_powered(cases)
            values.append(abs(rate.value - (low + high) / 2))
            bounds += [abs(rate.low - low), abs(rate.high - high)]
        print(
            f"{labels} labels: values differ by {max(values):.1e} at most; "
            f"bounds by {fmean(bounds):.4f} on average, {max(bounds):.4f} at most"
        )


if __name__ == "__main__":
    if "--peer" in sys.argv:
        against_peer()
    else:
        print(f"92% right on each side qualifies: {chance_to_qualify(0.92, 0.92):.1%}")
        print(f"passes half of the bad runs, qualifies: {chance_to_qualify(1, 0.5):.5%}")
        coverage()
