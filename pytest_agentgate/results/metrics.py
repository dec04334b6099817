"""Rates and means over cases. Each is weighted by risk, and errors stay in its denominator."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import ceil, comb, fsum
from statistics import median

from pytest_agentgate.model.metrics import Effort, Metrics
from pytest_agentgate.results.outcome import Outcome

# Far below any threshold's last digit, and far above a float's rounding error.
DIGITS = 12


def measure(cases: Sequence[Outcome]) -> Metrics:
    if not cases:
        return Metrics()
    total = fsum(case.weight for case in cases)
    weight_by_record: defaultdict[tuple[int, int], list[float]] = defaultdict(list)
    for case in cases:
        weight_by_record[len(case.trials), case.passes].append(case.weight)

    def mean(of: Callable[[int, int], float]) -> float:
        parts = (fsum(weights) * of(n, c) for (n, c), weights in weight_by_record.items())
        return round(fsum(parts) / total, DIGITS)

    # The unbiased estimators, from c passes in n trials, for each k that every case reaches.
    ks = range(1, min(n for n, _ in weight_by_record) + 1)

    def all_pass(k: int) -> float:
        return mean(lambda n, c: comb(c, k) / comb(n, k))

    def any_pass(k: int) -> float:
        return mean(lambda n, c: 1 - comb(n - c, k) / comb(n, k))

    each = effort(cases)
    runs = sum(len(case.spent) for case in cases)
    return Metrics(
        rule_pass_rate=_rule_pass_rate(cases),
        pass_rate=all_pass(1),
        mean_score=round(fsum(case.weight * case.score for case in cases) / total, DIGITS),
        error_rate=sum(case.decision == "error" for case in cases) / len(cases),
        pass_hat_k={str(k): all_pass(k) for k in ks},
        pass_at_k={str(k): any_pass(k) for k in ks},
        latency_p50=each.latency_p50,
        latency_p95=each.latency_p95,
        mean_tokens=each.mean_tokens,
        mean_cost=each.mean_cost,
        agent_cost=None if each.mean_cost is None else round(each.mean_cost * runs, DIGITS - 3),
    )


def effort(cases: Sequence[Outcome]) -> Effort:
    """Unweighted. A figure is unknown if any run lacks it, since that one may be the largest."""
    if any(not case.spent and case.decision != "error" for case in cases):
        return Effort()
    spent = [run for case in cases for run in case.spent]

    def known(values: list[float | None]) -> list[float]:
        return [] if None in values else sorted(value for value in values if value is not None)

    found = Effort()
    if latencies := known([run.latency for run in spent]):
        found.latency_p50 = round(median(latencies), 6)
        found.latency_p95 = round(latencies[ceil(0.95 * len(latencies)) - 1], 6)
    if tokens := known([run.tokens for run in spent]):
        found.mean_tokens = round(fsum(tokens) / len(tokens), 3)
    if costs := known([run.cost for run in spent]):
        found.mean_cost = round(fsum(costs) / len(costs), DIGITS + 3)
    return found


def _rule_pass_rate(cases: Sequence[Outcome]) -> float | None:
    """The share of trials in which every hard rule holds."""
    held, weights = [], []
    for case in cases:
        states = [trial.rules_hold for trial in case.trials]
        if states.count(None) < len(states) or case.decision == "error":
            held.append(case.weight * states.count(True) / len(states))
            weights.append(case.weight)
    if not any(trial.rules_hold is not None for case in cases for trial in case.trials):
        return None
    return round(fsum(held) / fsum(weights), DIGITS)


def breakdown(cases: Sequence[Outcome]) -> dict[str, dict[str, float]]:
    """Mean scores by "criterion", "layer" and "dimension", over the trials that measured each."""
    sums: defaultdict[tuple[str, str], float] = defaultdict(float)
    weights: defaultdict[tuple[str, str], float] = defaultdict(float)
    for case in cases:
        weight = case.weight / len(case.trials)
        for trial in case.trials:
            for key, score in trial.parts.items():
                sums[key] += weight * score
                weights[key] += weight
    means: dict[str, dict[str, float]] = {"criterion": {}, "layer": {}, "dimension": {}}
    for (group, name), value in sums.items():
        means[group][name] = round(value / weights[group, name], DIGITS)
    return means
