"""The pass rate corrected for the judge's errors, by labels on a random sample of the runs.

The estimate is prediction-powered inference with power tuning (PPI++, by Angelopoulos, Duchi and
Zrnic). The interval is Wilson's, at the number of labels that would be as precise without a judge.
"""

from collections.abc import Sequence
from math import fsum, sqrt
from statistics import fmean
from typing import NamedTuple

from pytest_agentgate.common.text import counted, percent
from pytest_agentgate.judge_quality.intervals import wilson_at
from pytest_agentgate.model.grades import Agreement
from pytest_agentgate.model.metrics import Estimate
from pytest_agentgate.model.record import Check
from pytest_agentgate.model.vocabulary import Decision
from pytest_agentgate.results.metrics import DIGITS
from pytest_agentgate.results.outcome import Outcome, SuiteResults

THRESHOLD = "min_corrected_pass_rate"
# A random sample differs this many standard errors from the whole once in about 15,000 times.
_NOT_BY_CHANCE = 4


class Graded(NamedTuple):
    """One case. Both rates are shares of its trials."""

    judged: float
    label: float | None = None
    weight: float = 1.0


class _NoEstimate(Exception):
    """Says why, and what to do."""


def corrected_pass_rate(suites: Sequence[SuiteResults]) -> Estimate | None:
    """Over the suites that grade an agent; None unless each has labels that can be used."""
    suites = [suite for suite in suites if suite.plan.grading.scores_agent and suite.outcomes]
    try:
        rates = [prediction_powered(_graded(suite.own_cases)) for suite in suites]
    except _NoEstimate:
        return None
    if not rates:
        return None
    # Each suite has its own sample. The mean of their bounds errs on the wide side.
    weights = [fsum(c.weight for c in suite.own_cases) for suite in suites]
    columns = zip(*((rate.value, rate.low, rate.high) for rate in rates), strict=True)
    return Estimate(*(round(fmean(column, weights), DIGITS) for column in columns))


def corrected_or_why_not(suite: SuiteResults) -> Estimate | str:
    try:
        return prediction_powered(_graded(suite.own_cases))
    except _NoEstimate as why:
        return str(why)


def corrected_check(suite: SuiteResults, threshold: float) -> Check:
    """The interval decides, since a rate from few labels is partly chance."""
    name = suite.plan.name
    rate = corrected_or_why_not(suite)
    if isinstance(rate, str):
        message = f"the pass rate cannot be corrected: {rate}"
        return Check(THRESHOLD, "needs_review", message, name, None, threshold)
    decision: Decision = "needs_review"
    finding = f"may be below {percent(threshold)}; more labels would tell"
    if rate.low >= threshold:
        decision, finding = "pass", f"is at least {percent(threshold)}"
    elif rate.high < threshold:
        decision, finding = "block", f"is below {percent(threshold)}"
    interval = f"95% interval {percent(rate.low)} to {percent(rate.high)}"
    message = f"corrected pass rate {percent(rate.value)} ({interval}) {finding}"
    return Check(THRESHOLD, decision, message, name, rate.value, threshold)


def prediction_powered(cases: Sequence[Graded]) -> Estimate:
    labelled = [case for case in cases if case.label is not None]
    rest = [case for case in cases if case.label is None]
    labels = [case.label or 0.0 for case in labelled]
    judged = [case.judged for case in labelled]
    weights = [case.weight for case in labelled]
    label_rate, size = fmean(labels, weights), _effective_size(weights)
    alone = wilson_at(label_rate, size)
    if not rest:
        return alone

    rest_judged, rest_weights = [case.judged for case in rest], [case.weight for case in rest]
    rest_size = _effective_size(rest_weights)
    everyone = judged + rest_judged
    spread = _covariance(everyone, everyone, weights + rest_weights)
    spread *= len(cases) / (len(cases) - 1) * (1 + size / rest_size)
    # How far the judge is relied on: 0 for one that tells nothing about the labels.
    trust = min(1.0, _covariance(labels, judged, weights) / spread) if spread > 1e-12 else 0.0
    if trust <= 0:
        return alone
    value = label_rate + trust * (fmean(rest_judged, rest_weights) - fmean(judged, weights))
    value = min(1.0, max(0.0, value))

    # A good judge may make no error on a small sample. Half a case of each of the four kinds is
    # added, as in Agresti and Min's interval for paired rates, so that it is not taken as perfect.
    errors = [label - trust * verdict for label, verdict in zip(labels, judged, strict=True)]
    errors += [0, 1, -trust, 1 - trust]
    padded = weights + [fsum(weights) / size / 2] * 4
    variance = _covariance(errors, errors, padded) / size
    variance += trust**2 * _covariance(rest_judged, rest_judged, rest_weights) / rest_size
    both = wilson_at(value, max(size, value * (1 - value) / variance))
    return both if both.high - both.low <= alone.high - alone.low else _narrowed(both, alone)


def _narrowed(rate: Estimate, to: Estimate) -> Estimate:
    """The judge moved the value towards a half, where Wilson's interval is wider."""
    scale = (to.high - to.low) / (rate.high - rate.low) - 1e-9
    low, high = (rate.value + scale * (bound - rate.value) for bound in (rate.low, rate.high))
    return Estimate(rate.value, round(low, DIGITS), round(high, DIGITS))


def _effective_size(weights: Sequence[float]) -> float:
    return fsum(weights) ** 2 / fsum(weight**2 for weight in weights)


def _covariance(xs: Sequence[float], ys: Sequence[float], weights: Sequence[float]) -> float:
    x_mean, y_mean = fmean(xs, weights), fmean(ys, weights)
    return fmean([(x - x_mean) * (y - y_mean) for x, y in zip(xs, ys, strict=True)], weights)


def _graded(cases: Sequence[Outcome]) -> list[Graded]:
    """The cases with the labels that may speak for all of them."""
    found = [trial.agreement for case in cases for trial in case.trials if trial.agreement]
    if not found:
        raise _NoEstimate(
            "no run has a label that counts; label the random sample in `agentgate view`, in its "
            "order, or give a random sample of recorded rows a `label` (a label says nothing of "
            "a live agent's new run)"
        )
    if unread := sum(label.gold_pass is None for label in found):
        raise _NoEstimate(f"{counted(unread, 'label')} imply neither pass nor fail")
    doubted = [case.decision == "needs_review" for case in cases]
    ways = {label.drawn for label in found}
    if ways == {"doubtful"} or ("spot_check" in ways and ("doubtful" in ways or any(doubted))):
        raise _NoEstimate(
            "the labelled runs were picked by whether they were in doubt; label a sample that is "
            "drawn at random from all runs"
        )
    graded = [_one(case) for case in cases]
    sampled = [case.label is not None for case in graded]
    if _differs([case.judged for case in graded], sampled) or _differs(doubted, sampled):
        raise _NoEstimate(
            "the judge's verdicts on the labelled runs are too unlike those on the rest for a "
            "random sample; label a sample that is drawn at random from all runs"
        )
    return graded


def _one(case: Outcome) -> Graded:
    labels: list[Agreement] = [
        trial.agreement
        for trial in case.trials
        if trial.agreement and trial.agreement.drawn != "doubtful"
    ]
    if not labels:
        return Graded(case.passes / len(case.trials), None, case.weight)
    judged = fmean(label.judged == "pass" for label in labels)
    return Graded(judged, fmean(bool(label.gold_pass) for label in labels), case.weight)


def _differs(values: Sequence[float], sampled: Sequence[bool]) -> bool:
    """Whether the sample's sum is out of reach of a draw without replacement."""
    total, size, mean = len(values), sum(sampled), fmean(values)
    if size == total:
        return False
    variance = fmean((value - mean) ** 2 for value in values)
    error = sqrt(size * variance * (total - size) / (total - 1))
    gap = fsum(value for value, taken in zip(values, sampled, strict=True) if taken) - size * mean
    # Two cases more are allowed, since the count of a rare verdict is far from normal.
    return abs(gap) > _NOT_BY_CHANCE * error + 2
