"""A suite's thresholds, checked against its figures."""

from collections.abc import Iterator
from math import fsum, isclose

from pytest_agentgate.common.text import counted, listed, percent
from pytest_agentgate.decision.derived import reach_checks, reached_by_marker
from pytest_agentgate.judge_quality.corrected import corrected_check
from pytest_agentgate.model.metrics import Estimate
from pytest_agentgate.model.record import Check, SuiteRecord
from pytest_agentgate.model.vocabulary import Decision
from pytest_agentgate.results.metrics import measure
from pytest_agentgate.results.outcome import SuiteResults
from pytest_agentgate.strength.tally import strength_check

_NEEDED = {
    "max_p95_latency": "a latency for every run",
    "max_mean_cost": "every run's model calls in view, and their models in `prices`",
}
_RATES = (
    *("min_pass_rate", "max_error_rate"),
    *("min_accuracy", "min_position_consistency", "max_false_pass_rate"),
)


def suite_checks(
    suite: SuiteRecord, results: SuiteResults, *, require_qualified: bool
) -> Iterator[Check]:
    thresholds, metrics, report = suite.plan.thresholds, suite.metrics, suite.judge_report
    rates = report.overall.rates if report else {}
    measured = {
        "min_pass_rate": metrics.pass_rate,
        "min_mean_score": metrics.mean_score,
        "max_error_rate": metrics.error_rate,
        "max_p95_latency": metrics.latency_p95,
        "max_mean_cost": metrics.mean_cost,
        "min_accuracy": metrics.judge_accuracy,
        "min_position_consistency": metrics.position_consistency,
        "min_kappa": report.overall.kappa if report else None,
        "max_false_pass_rate": rates["false_pass"].value if "false_pass" in rates else None,
    }
    asides = {"min_pass_rate": _plain_count(results, metrics.pass_rate)}
    bounds = [
        _bound(suite, name, value, thresholds[name], asides.get(name, ""))
        for name, value in measured.items()
        if name in thresholds
    ]
    if "min_win_rate" in thresholds:
        bounds.append(_win_rate(suite, rates["win_rate"], thresholds["min_win_rate"]))
    if "min_corrected_pass_rate" in thresholds:
        bounds.append(corrected_check(results, thresholds["min_corrected_pass_rate"]))
    # A few cases may be weak in a strong suite, so only a whole run says anything of it.
    if "min_strength" in thresholds and suite.whole:
        bounds.append(strength_check(suite.name, suite.strength, thresholds["min_strength"]))
    # Some of a suite's cases can't show that the suite meets a threshold.
    yield from (check for check in bounds if suite.whole or check.decision != "pass")
    by_score = "min_mean_score" in thresholds and "min_pass_rate" not in thresholds
    if by_score and suite.whole and metrics.pass_rate == 0 and suite.counts["tolerated"]:
        message = "no case passed; lower the rubric's min_score, or state a min_pass_rate of 0"
        yield Check("nothing_passed", "needs_review", message, suite.name)
    yield from _unseen(results)
    yield from reach_checks(results)
    yield from _derived_bounds(suite, results)
    if metrics.error_rate == 1 and thresholds.get("max_error_rate") == 1:
        yield Check("evaluated", "needs_review", "every case ended in an error", suite.name)
    if leaks := [f"{x.case} ({x.split}) and {x.twin} ({x.twin_split})" for x in suite.plan.leaks]:
        message = f"{counted(len(leaks), 'leak')} between splits: {listed(leaks)}; keep one of each"
        yield Check("splits", "needs_review", message, suite.name)
    gating = not suite.plan.grading.measures_judge
    if suite.qualifications and thresholds.get("require_qualified", require_qualified and gating):
        sound = all(status.status == "qualified" for status in suite.qualifications)
        message = "; ".join(f"the judge of {s.rubric} is {s.message}" for s in suite.qualifications)
        yield Check("require_qualified", "pass" if sound else "needs_review", message, suite.name)


def _plain_count(results: SuiteResults, pass_rate: float | None) -> str:
    """Only where the weights, or the trials, make the rate differ from the count of cases."""
    cases = results.own_cases
    passed = sum(case.decision == "pass" for case in cases)
    if not cases or percent(passed / len(cases)) == percent(pass_rate):
        return ""
    how = "by weight" if len({case.weight for case in cases}) > 1 else "of the trials"
    return f" ({how}; {passed:,} of {counted(len(cases), 'case')})"


def shard_checks(suite: SuiteRecord, results: SuiteResults) -> Iterator[Check]:
    """The thresholds that the suite misses even if every case of the other shards is perfect."""
    cases, thresholds, weight = results.own_cases, suite.plan.thresholds, suite.plan.weight
    if not (cases and weight):
        return
    share, own = fsum(case.weight for case in cases) / weight, measure(cases)
    at_best = {
        "min_pass_rate": 1 - share * (1 - (own.pass_rate or 0)),
        "min_mean_score": 1 - share * (1 - (own.mean_score or 0)),
        "max_error_rate": sum(case.decision == "error" for case in cases) / suite.plan.cases,
    }
    aside = " (at best, whatever the other shards do)"
    for name in filter(thresholds.__contains__, at_best):
        # The merge sums in another order, so a tie is left to it.
        if not isclose(at_best[name], thresholds[name], abs_tol=1e-9):
            check = _bound(suite, name, at_best[name], thresholds[name], aside)
            if check.decision != "pass":
                yield check


def _derived_bounds(suite: SuiteRecord, results: SuiteResults) -> Iterator[Check]:
    """The cases of each marker must meet the suite's floors by themselves."""
    thresholds = suite.plan.thresholds
    for marker, cases in reached_by_marker(results).items():
        metrics = measure(cases)
        measured = {
            "min_pass_rate": metrics.pass_rate,
            "min_mean_score": metrics.mean_score,
            "max_error_rate": metrics.error_rate,
        }
        for name in filter(thresholds.__contains__, measured):
            check = _bound(suite, name, measured[name], thresholds[name])
            if suite.whole or check.decision != "pass":
                check.name = f"{marker}.{name}"
                yield check


def _unseen(suite: SuiteResults) -> Iterator[Check]:
    """A rule on documents may idle in some cases. If it does in all, none were ever in view."""
    blind = {name for case in suite.outcomes.values() for name in case.blind}
    if suite.whole and (names := [name for name in suite.never_applied if name in blind]):
        message = (
            f"{listed(names)} is unknown: no case showed a retrieved document; call "
            "retrieved(...), or give `context` (even []) with the answer"
        )
        yield Check("unseen", "needs_review", message, suite.plan.name)


def _bound(
    suite: SuiteRecord, name: str, value: float | None, threshold: float, aside: str = ""
) -> Check:
    side, _, figure = name.partition("_")
    figure = figure.replace("_", " ")
    if value is None:
        needed = _NEEDED.get(name, "labels that pass and that fail")
        message = f"the {figure} cannot be measured; it takes {needed}"
        return Check(name, "needs_review", message, suite.name, None, threshold)
    holds = value >= threshold if side == "min" else value <= threshold
    # Errors say nothing about the agent.
    otherwise: Decision = "needs_review" if name == "max_error_rate" else "block"
    relation = {"min": ("below", "at least"), "max": ("above", "at most")}[side][holds]
    shown, bound = f"{value:.4g}", f"{threshold:g}"
    # Rounded to look alike, two different rates would make a riddle.
    if name in _RATES and (value == threshold or percent(value) != percent(threshold)):
        shown, bound = percent(value), percent(threshold)
    message = f"{figure} {shown}{aside} is {relation} {bound}"
    if not holds and suite.judge_report:
        message = " ".join([f"{message}.", *suite.judge_report.findings])
    return Check(name, "pass" if holds else otherwise, message, suite.name, value, threshold)


def _win_rate(suite: SuiteRecord, rate: Estimate, threshold: float) -> Check:
    """The interval decides, since a win rate on few cases is mostly chance."""
    decision: Decision = "needs_review"
    finding = "may be below {}; more cases would tell"
    if rate.low >= threshold:
        decision, finding = "pass", "is at least {}"
    elif rate.high < threshold:
        decision, finding = "block", "is below {}"
    interval = f"95% interval {percent(rate.low)} to {percent(rate.high)}"
    message = f"win rate {percent(rate.value)} ({interval}) {finding.format(percent(threshold))}"
    return Check("min_win_rate", decision, message, suite.name, rate.value, threshold)
