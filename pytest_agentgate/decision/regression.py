"""Turns the comparison with a baseline into its record and its checks."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import now
from pytest_agentgate.common.text import counted, listed, percent
from pytest_agentgate.decision.case_test import only_errs
from pytest_agentgate.decision.comparison import Comparison
from pytest_agentgate.decision.paired_test import PairedSample
from pytest_agentgate.decision.pairs import PASSED, SCORE, Paired, clearly_rose
from pytest_agentgate.decision.slices import OVERALL, WEIGHTED
from pytest_agentgate.inputs.identity import id_without_words
from pytest_agentgate.model.plan import RunPlan
from pytest_agentgate.model.record import Check, RunEvents
from pytest_agentgate.model.regression import (
    CaseChange,
    Difference,
    EffortChange,
    Level,
    Loss,
    Regression,
    Retried,
)
from pytest_agentgate.results.metrics import effort
from pytest_agentgate.results.outcome import SuiteResults
from pytest_agentgate.store.accepted import Acceptance
from pytest_agentgate.store.baseline import Baseline

_MOST_ACCEPTED_TRIALS = 8
ACCEPT = "if that is meant, run `agentgate accept --reason TEXT` and commit its file"


def compare(
    baseline: Baseline,
    suites: Sequence[SuiteResults],
    settings: Settings,
    events: RunEvents | None = None,
) -> tuple[Regression, list[Check]]:
    events = events or RunEvents()
    return conclude(Comparison(baseline, suites, settings, events), settings, events)


def conclude(
    comparison: Comparison, settings: Settings, events: RunEvents
) -> tuple[Regression, list[Check]]:
    confirmed = _in_natural_order(comparison.confirmed())
    report = _report(comparison, [pair for pair in confirmed if not _is_undecided(pair)])
    checks = list(_coverage_checks(comparison))
    if crashing := [pair.outcome.id for pair in comparison.errors.persistent()]:
        message = (
            f"these passed before, and every trial now ends in an error: {listed(crashing)}; "
            "mend that, or skip those cases and accept their loss"
        )
        checks.append(Check("new_errors", "needs_review", message))
    if comparison.pairs:
        checks.append(_regression_check(comparison, report, confirmed, events))
    elif comparison.unreached:
        message = "every case got the baseline's own model replies, with the same result"
        checks.append(Check("regression", "pass", message, value=0))
    elif not (checks or comparison.accepted_losses):
        message = "no case could be paired with the baseline; check its suites and ids"
        message += ", or save it anew"
        if all(c.decision == "error" for suite in comparison.suites for c in suite.results.cases):
            message = "nothing was compared with the baseline, since every case ended in an error"
        checks.append(Check("regression", "needs_review", message))
    failed = any(check.name == "regression" and check.decision != "pass" for check in checks)
    report.levels = _levels(comparison, report, confirmed, failed=failed)
    checks += _drop_checks(comparison, settings)
    return report, checks


def _is_undecided(pair: Paired) -> bool:
    """Such a case does not pass, but the judge or the gate's view may be what changed."""
    return pair.outcome.decision == "needs_review"


def without_baseline(
    plan: RunPlan, accepted: Sequence[Acceptance]
) -> tuple[Regression, list[Check]]:
    """For a baseline that was named and is not there. Accepting that covers this code alone."""
    loss = Loss("", "missing_baseline", plan.code or "", f"the baseline {plan.baseline} is missing")
    if any(meant.key == loss.key for entry in accepted for meant in entry.changes):
        return Regression([], accepted=[loss.text]), []
    remedy = "correct the path, or make the first one with --gate-save-baseline alone"
    check = Check("baseline", "needs_review", f"{loss.text}; {remedy}")
    return Regression([], callouts=[loss.text], losses=[loss]), [check]


def _report(comparison: Comparison, confirmed: Sequence[Paired]) -> Regression:
    held, pairs = comparison.baseline.suites, comparison.pairs
    report = Regression(sorted({run for suite in held.values() for run in suite.runs}))
    for suite in comparison.suites:
        name = suite.results.plan.name
        report.new += [CaseChange(name, case.id) for case in suite.new]
        report.edited += [CaseChange(name, case.id) for case in suite.edited]
        if name in held and suite.results.whole and (before := held[name].effort):
            report.efforts.append(EffortChange(name, before, effort(suite.results.own_cases)))
        if clearly_rose(suite.pairs):
            report.outgrown.append(name)
    if days := [suite.saved for suite in held.values() if suite.saved]:
        report.baseline_age_days = max(0, (date.fromisoformat(now()[:10]) - min(days)).days)
    report.not_collected = comparison.not_collected
    report.losses = comparison.losses
    for loss in (*comparison.losses, *comparison.accepted_losses):
        if loss.kind == "deleted_case":
            report.removed.append(CaseChange(loss.suite, loss.subject))
    report.callouts = [f"{loss.suite}: {loss.text}" for loss in comparison.losses]
    report.accepted = [f"{loss.suite}: {loss.text}" for loss in comparison.accepted_losses]
    report.accepted += [f"{name}: new results" for name in sorted(comparison.baseline.amended)]
    report.newly_failing = [pair.entry for pair in pairs if pair.newly_failing]
    report.newly_fixed = [pair.entry for pair in pairs if pair.newly_fixed]
    report.unreached = len(comparison.unreached)
    report.differences = [one.difference() for one in comparison.slices]
    if comparison.slices:
        overall = comparison.slices[0]
        report.detectable_drop = overall.sample.detectable_drop(overall.alpha)
    asked = (*pairs, *comparison.unreached, *comparison.errors.suspects)
    report.fresh_trials = sum(len(pair.outcome.fresh) for pair in asked)
    sure = set(confirmed)
    suspects = _in_natural_order(comparison.cases.suspects)
    tried = [pair for pair in suspects if pair.outcome.fresh and pair not in sure]
    report.retried = [_retried(pair, pair in sure) for pair in (*confirmed, *tried)]
    report.confirmed = [case.id for case in report.retried if case.finding == "confirmed"]
    report.flaky = [case.id for case in report.retried if case.finding == "flaky"]
    return report


def _retried(pair: Paired, confirmed: bool) -> Retried:
    passed, graded = pair.outcome.fresh_results
    return Retried(
        pair.suite,
        pair.outcome.id,
        "confirmed" if confirmed else "flaky" if passed else "unsettled",
        (sum(pair.before.passed), len(pair.before.passed)),
        (passed, graded),
        pair.outcome.summary,
        # A reused reply brings back the difference that was stored with it, which is no cause now.
        None if pair.fails_on_same_replies else pair.outcome.first_difference,
    )


def _describe(difference: Difference, report: Regression) -> str:
    """In plain words. The interval and the p-value are in the record."""
    group = difference.scope.removesuffix(WEIGHTED)
    figure: str = difference.metric
    if group != difference.scope:
        figure = f"weighted {figure}"
    elif any(other.scope == group + WEIGHTED for other in report.differences):
        figure = f"unweighted {figure}"
    where = "" if group == OVERALL else f" of {group}"
    since = " since the last accepted level" if difference.against == "accepted" else ""
    before, change = difference.baseline, difference.change.value
    show = percent if difference.metric == "pass_rate" else "{:.3f}".format
    return (
        f"the {figure.replace('_', ' ')}{where} {'fell' if change < 0 else 'went'} from "
        f"{show(before)} to {show(before + change)} on {counted(difference.pairs, 'case')}{since}"
    )


def _in_natural_order(pairs: Iterable[Paired]) -> list[Paired]:
    """So that c2 comes before c10."""

    def key(pair: Paired) -> tuple[str, list[tuple[int, str]]]:
        parts = re.split(r"([0-9]+)", pair.outcome.id)
        return pair.suite, [(len(part) if n % 2 else 0, part) for n, part in enumerate(parts)]

    return sorted(pairs, key=key)


def _regression_check(
    comparison: Comparison, report: Regression, confirmed: Sequence[Paired], events: RunEvents
) -> Check:
    overall = _describe(report.differences[0], report)
    value = report.differences[0].change.value
    if (stopped := events.regression_certain_after) is not None:
        message = f"certain after {counted(stopped, 'case')}, so the run ended: {overall}"
        return Check("regression", "block", message, value=value)
    fallen = [_describe(d, report) for d in report.differences if d.regressed][:2]
    if undecided := _undecided_behind(comparison, confirmed, has_fallen=bool(fallen)):
        names = [pair.outcome.id for pair in _in_natural_order(undecided)]
        message = f"these passed before, and now need review: {listed(names)}; each says why"
        return Check("regression", "needs_review", message, value=value)
    found = []
    if fallen:
        found.append(f"{' and '.join(fallen)}, which chance does not explain")
    if names := report.confirmed:
        found.append(f"{counted(len(names), 'case')} confirmed as broken: {listed(names)}")
    if found:
        return Check("regression", "block", "; ".join([*found, ACCEPT]), value=value)
    if doubt := next(_doubts(comparison, report, events), None):
        return Check("regression", "needs_review", doubt, value=value)
    return Check("regression", "pass", f"within noise: {overall}", value=value)


def _undecided_behind(
    comparison: Comparison, confirmed: Sequence[Paired], *, has_fallen: bool
) -> Sequence[Paired]:
    """The undecided cases, where the signs of a regression rest mostly on them."""
    if not all(map(_is_undecided, confirmed)):
        return []
    if not has_fallen:
        return confirmed
    worse = {(pair.suite, pair.outcome.id): pair for pair in comparison.worse()}
    undecided = [pair for pair in worse.values() if _is_undecided(pair)]
    return undecided if 2 * len(undecided) > len(worse) else []


def _doubts(comparison: Comparison, report: Regression, events: RunEvents) -> Iterator[str]:
    """What is no proof of a regression, and too much to pass."""
    for suite in comparison.collapsed():
        yield f"no trial of {suite.results.plan.name} passed; {ACCEPT}"
    if events.confirmation_stopped:
        yield f"the fresh trials were cut short: {events.confirmation_stopped}"
    for one, difference in zip(comparison.slices, report.differences, strict=True):
        if not one.alarming:
            continue
        look = one.look()
        repeated = sum(pair.outcome.fresh_results[1] > 0 for pair in one.pairs)
        if not look.fresh or look.wanted or 2 * repeated <= len(one.pairs):
            drop = _describe(difference, report)
            yield f"a large drop that no fresh trials settled: {drop}; {ACCEPT}"
    if broken := [pair.outcome.id for pair in comparison.cases.suspects if only_errs(pair)]:
        yield f"these got worse, and every fresh trial ended in an error: {listed(broken)}"
    if turned := [
        pair.outcome.id
        for pair in comparison.pairs
        if pair.fails_on_same_replies and not (pair.outcome.fresh_results[0] or pair.outcome.xfail)
    ]:
        yield f"these now fail on the model replies with which they passed: {listed(turned)}"


def _coverage_checks(comparison: Comparison) -> Iterator[Check]:
    groups = defaultdict(list)
    for loss in comparison.losses:
        groups["standard" if loss.kind == "standard" else "coverage", loss.suite].append(loss)
    for (name, suite), own in groups.items():
        texts = [loss.text for loss in own if loss.kind != "deleted_case"]
        if gone := [loss.subject for loss in own if loss.kind == "deleted_case"]:
            texts.append(
                f"{counted(len(gone), 'case')} deleted, renamed or skipped: {listed(gone)}"
            )
        uncompared = ", so nothing was compared" if name == "standard" else ""
        yield Check(name, "needs_review", f"{listed(texts, 3)}{uncompared}; {ACCEPT}", suite)


def _levels(
    comparison: Comparison, report: Regression, confirmed: Sequence[Paired], *, failed: bool
) -> dict[str, dict[str, Level]]:
    """The results that would take the baseline's place, if this run were accepted.

    Of a group that fell, the cases that rose are among them: the falls alone would set the level
    too low, and so cover later ones.
    """
    pairs = [
        pair for suite in comparison.other_standard for pair in (*suite.pairs, *suite.unreached)
    ]
    if failed:
        fallen = [one for one in comparison.slices if one.regressed or one.alarming]
        moved = [pair for one in fallen for pair in one.pairs]
        if not (fallen or confirmed):
            moved = comparison.pairs
        # Written down as failing, an undecided case could later really break unnoticed.
        pairs += [pair for pair in moved if not _is_undecided(pair)]
    excused = {(loss.suite, loss.subject) for loss in report.losses if loss.kind == "excused_case"}
    if excused:
        pairs += [
            p for p in comparison.pairs if (p.suite, id_without_words(p.outcome.id)) in excused
        ]
    trials = {pair: pair.outcome.trials for pair in pairs if _differs(pair)}
    for pair in (pair for pair in confirmed if not _is_undecided(pair)):
        fresh = tuple(trial for trial in pair.outcome.fresh if trial)
        trials[pair] = fresh[:_MOST_ACCEPTED_TRIALS] or pair.outcome.trials
    levels: defaultdict[str, dict[str, Level]] = defaultdict(dict)
    for pair, own in trials.items():
        level = Level([int(trial.passed) for trial in own], list(SCORE.of_trials(own)))
        levels[pair.suite][id_without_words(pair.outcome.id)] = level
    return dict(levels)


def _differs(pair: Paired) -> bool:
    before, after = pair.values(SCORE)
    moved = abs(sum(before) / len(before) - sum(after) / len(after)) > 1e-6
    return moved or pair.rate_before != pair.rate_now


def _drop_checks(comparison: Comparison, settings: Settings) -> Iterator[Check]:
    for suite in comparison.suites:
        name, pairs = suite.results.plan.name, [*suite.pairs, *suite.unreached]
        if (max_drop := suite.results.plan.thresholds.get("max_drop")) is None:
            continue
        if pairs:
            yield _drop_check(name, pairs, max_drop)
        elif suite.new or suite.edited:
            message = "no drop can be ruled out, since the baseline lacks these cases; save it anew"
            yield Check("max_drop", "needs_review", message, name)
    if settings.max_drop is not None and (pairs := [*comparison.pairs, *comparison.unreached]):
        yield _drop_check(None, pairs, settings.max_drop)


def _drop_check(suite: str | None, pairs: Sequence[Paired], max_drop: float) -> Check:
    samples = [
        PairedSample.of(
            # A case that the change did not reach is known not to have moved.
            (pair.outcome.weight if weighted else 1.0, *_or_unmoved(pair, scored))
            for pair in pairs
        )
        for scored in (False, True)
        for weighted in (False, True)
    ]
    worst = min(samples, key=lambda sample: sample.change.low)
    low = 0.0 if all(pair.reached == [] for pair in pairs) else worst.change.low
    if low >= -max_drop:
        message = f"the interval rules out a drop of {percent(max_drop)}"
        return Check("max_drop", "pass", message, suite, -low, max_drop)
    needed = worst.cases_needed(max_drop)
    remedy = f"it would take about {needed:,} cases" if needed else "the measured drop is as large"
    message = f"a drop of {percent(-low)} is not ruled out, and max_drop is {percent(max_drop)}; "
    return Check("max_drop", "needs_review", message + remedy, suite, -low, max_drop)


def _or_unmoved(pair: Paired, scored: bool) -> tuple[tuple[float, ...], tuple[float, ...]]:
    return ((0.0,), (0.0,)) if pair.reached == [] else pair.values(SCORE if scored else PASSED)
