"""False alarms and power of the regression gate, on simulated agents.

Each case passes with its own probability, drawn from Beta(0.64, 0.86), the fit to gpt-4o on
tau-bench. A drop scales every probability. Decisions come from the product's own code.

    python benchmarks/regression_power.py [--runs 2000]
"""

import argparse
from statistics import median

import numpy as np
from tabulate import tabulate

from pytest_agentgate.common.settings import Settings
from pytest_agentgate.decision.early_stop import EarlyStop
from pytest_agentgate.decision.regression import compare
from pytest_agentgate.model.plan import SuitePlan
from pytest_agentgate.results.outcome import Outcome, SuiteResults, Trial
from pytest_agentgate.store.baseline import Baseline, BaselineCase, BaselineSuite, standard_of

A, B = 0.64, 0.86
TAGS = [(f"tag{n}",) for n in range(5)]
TRIALS = {
    passed: (Trial(passed, float(passed), None, {("layer", "reasoning"): float(passed)}),)
    for passed in (True, False)
}
# cases, drop in points, runs pooled in the baseline, early stopping
ROWS = [
    *((cases, 0, 1, early) for cases in (50, 200, 1000) for early in (False, True)),
    (200, 0, 8, False),
    (200, 10, 1, False),
    (200, 10, 8, False),
    (1000, 20, 1, True),
]


def simulate(random, cases, drop, pooled, early):
    """Whether the run is blocked, and how many cases it ran."""
    chances = random.beta(A, B, cases)
    before = (random.random((cases, pooled)) < chances[:, None]).astype(int).tolist()
    after = (random.random(cases) < chances * (1 - drop / 100 * (A + B) / A)).tolist()
    results = SuiteResults(SuitePlan("suite", cases=cases))
    held = {str(n): BaselineCase("", row, row, {"reasoning": row}) for n, row in enumerate(before)}
    baseline = Baseline(1, {"suite": BaselineSuite([], None, standard_of(results), {}, [], held)})
    sequential = EarlyStop(baseline)
    for n, passed in enumerate(after):
        outcome = Outcome(str(n), "pass" if passed else "fail", TRIALS[passed], tags=TAGS[n % 5])
        results.outcomes[outcome.id] = outcome
        if early:
            sequential.observe(results, outcome)
        if sequential.certain:
            break
    stopped = sequential.pairs if sequential.certain else None
    settings = Settings(baseline="baseline.json", early_stop=early)
    _, checks = compare(baseline, [results], settings, stopped_after=stopped)
    return any(check.decision == "block" for check in checks), len(results.outcomes)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=2000)
    runs = parser.parse_args().runs
    table = []
    for seed, row in enumerate(ROWS):
        random = np.random.default_rng(seed)
        blocked, ran = zip(*(simulate(random, *row) for _ in range(runs)), strict=True)
        table.append([*row, f"{np.mean(blocked):.1%}", median(ran)])
    headers = ["cases", "drop", "baseline runs", "early stop", "blocked", "median cases run"]
    print(tabulate(table, headers, tablefmt="github"))


if __name__ == "__main__":
    main()
