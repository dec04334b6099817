"""Compares a run with a baseline, and tells a change from noise."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, Literal, NamedTuple

from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.text import counted, listed, percent
from pytest_agentgate.decision import early_stop
from pytest_agentgate.decision.paired_test import PairedSample, joint_p_values
from pytest_agentgate.model.record import Check
from pytest_agentgate.model.regression import CaseChange, Difference, Regression
from pytest_agentgate.results.outcome import Outcome, SuiteResults
from pytest_agentgate.store.baseline import (
    Baseline,
    BaselineCase,
    BaselineSuite,
    standard_of,
    thresholds_of,
)

# The false alarms of a whole run. What the overall test leaves goes to suites, tags and layers.
ALPHA_RUN = 0.05
ALPHA_OVERALL = 0.04
# Below this, a worse case cannot be told from noise, and a slice is not worth its share.
FEWEST_PAIRS = 10
OVERALL = "overall"


class Paired(NamedTuple):
    suite: str
    outcome: Outcome
    before: BaselineCase
    after: BaselineCase

    @property
    def change(self) -> float:
        return fmean(self.after.passed) - fmean(self.before.passed)

    @property
    def entry(self) -> CaseChange:
        return CaseChange(self.suite, self.outcome.id, self.outcome.summary)


def compare(
    baseline: Baseline,
    suites: Sequence[SuiteResults],
    settings: Settings,
    *,
    stopped_after: int | None = None,
) -> tuple[Regression, list[Check]]:
    """`stopped_after` is the number of pairs at which the sequential test ended the run."""
    report = Regression(sorted({run for suite in baseline.suites.values() for run in suite.runs}))
    checks: list[Check] = []
    pairs: list[Paired] = []
    for suite in suites:
        if suite.outcomes:
            pairs += _pair_suite(baseline.suites.get(suite.plan.name), suite, report, checks)
    for name in sorted(baseline.suites.keys() - {suite.plan.name for suite in suites}):
        report.callouts.append(f"{name} is in the baseline and was not collected")
    report.newly_failing = [pair.entry for pair in pairs if _turned(pair, to=False)]
    report.newly_fixed = [pair.entry for pair in pairs if _turned(pair, to=True)]
    if not pairs:
        message = (
            "no case could be paired with the baseline; check its suites and ids, or save it anew"
        )
        return report, checks or [Check("regression", "needs_review", message)]

    samples = _samples(pairs)
    report.detectable_drop = samples[0].detectable_drop(ALPHA_OVERALL)
    report.differences = _differences(OVERALL, samples, ALPHA_OVERALL)
    spare = ALPHA_RUN - ALPHA_OVERALL - (early_stop.ALPHA if settings.early_stop else 0)
    report.differences += _slice_differences(pairs, spare)
    checks.append(_regression_check(report, pairs, stopped_after))
    if settings.max_drop is not None:
        checks.append(_drop_check(None, samples, settings.max_drop))
    return report, checks


def _turned(pair: Paired, *, to: bool) -> bool:
    """Whether a case that mostly did the opposite now passes (`to`), or now fails."""
    usually_passed = fmean(pair.before.passed) > 0.5
    if to:
        return not usually_passed and pair.outcome.decision == "pass" and pair.change > 0
    return usually_passed and pair.outcome.decision != "pass" and pair.change < 0


def _pair_suite(
    held: BaselineSuite | None, suite: SuiteResults, report: Regression, checks: list[Check]
) -> list[Paired]:
    name = suite.plan.name
    graded = [case for case in suite.cases if case.decision != "error"]
    known = held.cases if held else {}
    report.new += [CaseChange(name, case.id) for case in graded if case.id not in known]
    if held is None and "max_drop" in suite.plan.thresholds:
        message = "no drop can be ruled out, since the baseline lacks this suite; save it anew"
        checks.append(Check("max_drop", "needs_review", message, name))
    if held is None or not graded:
        return []
    report.callouts += [f"{name}: {text}" for text in _loosenings(held, suite)]
    if suite.whole and (removed := sorted(known.keys() - suite.outcomes.keys())):
        report.removed += [CaseChange(name, case_id) for case_id in removed]
        report.callouts.append(
            f"{name}: {counted(len(removed), 'case')} deleted: {listed(removed)}"
        )
    if held.standard != standard_of(suite):
        message = (
            "changed standard: the rubric or judge is not the baseline's, so nothing was compared; "
            "grade the old agent by the new standard and save that with --gate-save-baseline"
        )
        checks.append(Check("standard", "needs_review", message, name))
        return []

    pairs = []
    for case in graded:
        if (before := known.get(case.id)) and before.content != case.content:
            report.edited.append(CaseChange(name, case.id))
        elif before:
            pairs.append(Paired(name, case, before, BaselineCase.of(case)))
    if suite.whole and len(pairs) < len(known) / 2:
        message = (
            f"too few pairs: {len(pairs)} of the baseline's {counted(len(known), 'case')} are "
            "unchanged and graded; review the dataset's changes and save the baseline anew"
        )
        checks.append(Check("pairs", "needs_review", message, name))
    if held.deterministic and (lost := [p.outcome.id for p in pairs if _turned(p, to=False)]):
        message = f"the baseline's trials never disagree, and now these fail: {listed(lost)}"
        checks.append(Check("deterministic", "block", message, name))
    if pairs and (max_drop := suite.plan.thresholds.get("max_drop")) is not None:
        checks.append(_drop_check(name, _samples(pairs), max_drop))
    return pairs


def _loosenings(held: BaselineSuite, suite: SuiteResults) -> Iterator[str]:
    now: dict[str, Any] = thresholds_of(suite)
    for name, old in ({"max_error_rate": 0} | held.thresholds).items():
        new = now.get(name)
        if new is None and old and name not in ("max_error_rate", "min_passes"):
            yield f"{name} was dropped; it was {old}"
        elif isinstance(new, int | float) and (new > old if name.startswith("max_") else new < old):
            yield f"{name} was loosened from {old} to {new}"
    for name in sorted(set(held.rules) - {rule.name for rule in suite.plan.rules}):
        yield f"the hard rule {name} was dropped or changed"


def _samples(pairs: Sequence[Paired]) -> tuple[PairedSample, PairedSample]:
    return (
        PairedSample.of([(p.outcome.weight, p.before.passed, p.after.passed) for p in pairs]),
        PairedSample.of([(p.outcome.weight, p.before.scores, p.after.scores) for p in pairs]),
    )


def _difference(
    scope: str, metric: Literal["pass_rate", "score"], sample: PairedSample, p: float, alpha: float
) -> Difference:
    pairs = len(sample.changes)
    return Difference(scope, metric, pairs, sample.baseline, sample.change, p, alpha, p < alpha)


def _differences(
    scope: str, samples: tuple[PairedSample, PairedSample], alpha: float
) -> list[Difference]:
    of_passes, of_scores = joint_p_values(*samples)
    return [
        _difference(scope, "pass_rate", samples[0], of_passes, alpha),
        _difference(scope, "score", samples[1], of_scores, alpha),
    ]


def _slice_differences(pairs: Sequence[Paired], alpha: float) -> list[Difference]:
    groups, layers = defaultdict(list), defaultdict(list)
    for pair in pairs:
        for scope in (f"suite {pair.suite}", *(f"tag {tag}" for tag in pair.outcome.tags)):
            groups[scope].append(pair)
        for name in pair.before.layers.keys() & pair.after.layers.keys():
            trials = pair.before.layers[name], pair.after.layers[name]
            layers[f"layer {name}"].append((pair.outcome.weight, *trials))
    scopes = sorted(s for s, members in groups.items() if FEWEST_PAIRS <= len(members) < len(pairs))
    layer_scopes = sorted(s for s, members in layers.items() if len(members) >= FEWEST_PAIRS)
    each = alpha / max(1, len(scopes) + len(layer_scopes))
    found = [d for scope in scopes for d in _differences(scope, _samples(groups[scope]), each)]
    for scope in layer_scopes:
        sample = PairedSample.of(layers[scope])
        found.append(_difference(scope, "score", sample, sample.p_value, each))
    return found


def describe(difference: Difference) -> str:
    change = difference.change
    return (
        f"{difference.scope} {difference.metric.replace('_', ' ')} "
        f"{100 * change.value:+.1f} points "
        f"(95% interval {100 * change.low:+.1f} to {100 * change.high:+.1f}; "
        f"p = {difference.p_value:.2g}; {counted(difference.pairs, 'pair')})"
    )


def _regression_check(report: Regression, pairs: Sequence[Paired], stopped: int | None) -> Check:
    overall = report.differences[0]
    value = overall.change.value
    if stopped is not None:
        message = f"certain after {counted(stopped, 'case')}, so the run ended: {describe(overall)}"
        return Check("regression", "block", message, value=value)
    if regressed := [describe(d) for d in report.differences if d.regressed]:
        return Check("regression", "block", listed(regressed, 3), value=value)
    if len(pairs) < FEWEST_PAIRS and any(pair.change < 0 for pair in pairs):
        message = (
            f"too few pairs to tell a change from noise, and a case got worse: "
            f"{describe(overall)}; it takes {FEWEST_PAIRS} or more"
        )
        return Check("regression", "needs_review", message, value=value)
    reach = percent(report.detectable_drop)
    message = f"within noise: {describe(overall)}; these cases would catch a drop of {reach}"
    return Check("regression", "pass", message, value=value)


def _drop_check(suite: str | None, samples: Sequence[PairedSample], max_drop: float) -> Check:
    worst = min(samples, key=lambda sample: sample.change.low)
    low = worst.change.low
    if low >= -max_drop:
        message = f"the interval rules out a drop of {percent(max_drop)}"
        return Check("max_drop", "pass", message, suite, -low, max_drop)
    needed = worst.cases_needed(max_drop)
    remedy = f"it would take about {needed:,} cases" if needed else "the measured drop is as large"
    message = f"a drop of {percent(-low)} is not ruled out, and max_drop is {percent(max_drop)}; "
    return Check("max_drop", "needs_review", message + remedy, suite, -low, max_drop)
