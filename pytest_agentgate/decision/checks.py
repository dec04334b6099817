"""A suite's thresholds, checked against its figures."""

from collections.abc import Iterator

from pytest_agentgate.common.text import counted, listed, percent
from pytest_agentgate.model.metrics import Estimate
from pytest_agentgate.model.record import Check, SuiteRecord
from pytest_agentgate.model.vocabulary import Decision


def suite_checks(suite: SuiteRecord, *, require_qualified: bool) -> Iterator[Check]:
    thresholds, metrics, report = suite.plan.thresholds, suite.metrics, suite.judge_report
    rates = report.overall.rates if report else {}
    measured = {
        "min_pass_rate": metrics.pass_rate,
        "min_mean_score": metrics.mean_score,
        "max_error_rate": metrics.error_rate,
        "min_accuracy": metrics.judge_accuracy,
        "min_position_consistency": metrics.position_consistency,
        "min_kappa": report.overall.kappa if report else None,
        "max_false_pass_rate": rates["false_pass"].value if "false_pass" in rates else None,
    }
    for name, value in measured.items():
        if name in thresholds:
            yield _bound(suite, name, value, thresholds[name])
    if "min_win_rate" in thresholds:
        yield _win_rate(suite, rates["win_rate"], thresholds["min_win_rate"])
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


def _bound(suite: SuiteRecord, name: str, value: float | None, threshold: float) -> Check:
    side, _, measure = name.partition("_")
    measure = measure.replace("_", " ")
    if value is None:
        message = f"the {measure} cannot be measured; it takes labels that pass and that fail"
        return Check(name, "needs_review", message, suite.name, None, threshold)
    holds = value >= threshold if side == "min" else value <= threshold
    # Errors say nothing about the agent.
    otherwise: Decision = "needs_review" if name == "max_error_rate" else "block"
    relation = {"min": ("below", "at least"), "max": ("above", "at most")}[side][holds]
    message = f"{measure} {value:.4g} is {relation} {threshold:g}"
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
