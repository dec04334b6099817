"""The figures of a run as plain text, in full: what `-v` shows."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple

from pytest_agentgate.common.text import counted, listed, percent
from pytest_agentgate.model.judge_records import JudgeFigures
from pytest_agentgate.model.metrics import Effort, Estimate
from pytest_agentgate.model.record import RunRecord, SuiteRecord
from pytest_agentgate.model.regression import CaseChange, Regression
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.model.variants import VariantTable
from pytest_agentgate.report.tables import table

_SHOWN_CHANGES = 10
_ORIGINS = {
    "recorded": "recorded in the dataset",
    "replay": "from a replay",
    "regrade": "from a regrade",
}
_EFFORT = ("median latency", "p95 latency", "tokens", "cost")
RATE_NAMES = {
    "accuracy": "accuracy",
    "win_rate": "win rate",
    "both_orders": "right in both orders",
    "position_consistency": "position consistency",
    "round_agreement": "agreement between rounds",
    "first_position": "picks the first position",
    "longer_answer": "picks the longer answer",
    "ties": "ties",
    "false_pass": "false passes",
    "false_block": "false blocks",
    "too_high": "too high",
    "too_low": "too low",
}


def tables(record: RunRecord) -> list[str]:
    """One block of text for the suites, one for each suite's figures, and one for the baseline."""
    headers = ["suite", "cases", "pass rate", "score", "weakest criteria"]
    headers += ["judge calls", "judge tokens", "decision"]
    blocks = [table(headers, [_suite_row(suite) for suite in record.suites])]
    blocks += ["\n".join(_suite_details(s)) for s in record.suites if s.decision != "skipped"]
    if record.regression:
        blocks.append("\n".join(regression_lines(record.regression)))
    return [block for block in blocks if block]


def provenance(record: RunRecord) -> str:
    """How the trials were come by, and which code was at hand."""
    parts = [f"{count:,} {_ORIGINS.get(name, name)}" for name, count in record.origins.items()]
    if record.regression and record.regression.fresh_trials:
        parts.append(f"{record.regression.fresh_trials:,} fresh, to confirm")
    code = f"; code {record.code[:8]}" if record.code else ""
    return f"trials: {', '.join(parts)}{code}" if parts else ""


def spending(usage: Usage) -> str:
    reused = usage.reused_calls
    parts = [
        counted(usage.agent_calls, "agent call") if usage.agent_calls else "",
        counted(usage.model_calls, "live model call") if usage.model_calls or reused else "",
        f"{reused:,} reused" if reused else "",
        f"agent cost {usage.agent_cost:.4g}" if usage.agent_cost is not None else "",
        f"{usage.saved_cost:.4g} saved" if usage.saved_cost else "",
        counted(usage.calls, "judge call") if usage.calls or usage.cached_calls else "",
        f"{usage.cached_calls:,} answered from the cache" if usage.cached_calls else "",
        counted(usage.tokens, "token") if usage.tokens else "",
        f"judge cost {usage.cost:.4g}" if usage.cost is not None else "",
    ]
    return ", ".join(filter(None, parts))


def _suite_row(suite: SuiteRecord) -> list[str]:
    if suite.decision == "skipped":
        return [suite.name, "0", "-", "-", "", "0", "0", "skipped"]
    weakest = sorted((score, name) for name, score in suite.criteria.items() if score < 1)[:2]
    return [
        suite.name,
        f"{sum(suite.kinds.values()):,}",
        percent(suite.metrics.pass_rate),
        f"{suite.metrics.mean_score:.3f}",
        ", ".join(f"{name.partition('.')[2]} {score:.2f}" for score, name in weakest),
        f"{suite.usage.calls:,}",
        f"{suite.usage.prompt_tokens + suite.usage.completion_tokens:,}",
        suite.decision,
    ]


def _suite_details(suite: SuiteRecord) -> list[str]:
    metrics, lines = suite.metrics, []
    if metrics.pass_hat_k and metrics.pass_at_k and len(metrics.pass_hat_k) > 1:
        for sign, rates in (("^", metrics.pass_hat_k), ("@", metrics.pass_at_k)):
            lines.append("  ".join(f"pass{sign}{k} {rate:.3f}" for k, rate in rates.items()))
    each = Effort(metrics.latency_p50, metrics.latency_p95, metrics.mean_tokens, metrics.mean_cost)
    if each != Effort():
        known = zip(_EFFORT, _effort(each), strict=True)
        lines.append("agent, a trial: " + ", ".join(f"{name} {value}" for name, value in known))
    if suite.unstable:
        lines.append(f"unstable: {listed(suite.unstable, 10)}")
    if suite.plan.grading.scores_agent and any(score < 1 for score in suite.layers.values()):
        for title, means in (("layer", suite.layers), ("dimension", suite.dimensions)):
            lines.append(
                f"by {title}: " + ", ".join(f"{k} {v:.2f}" for k, v in sorted(means.items()))
            )
    if report := suite.judge_report:
        lines += _figures({"all": report.overall, **report.splits}).splitlines()
        lines += _figures(report.criteria).splitlines()
        if report.worst:
            lines.append(f"worst disagreements: {listed(report.worst, 10)}")
    lines += [
        f"the judge of {status.rubric} is {status.message}" for status in suite.qualifications
    ]
    return [suite.name, *(f"  {line}" for line in lines)] if lines else []


def _figures(columns: Mapping[str, JudgeFigures]) -> str:
    if not columns:
        return ""
    groups = columns.values()
    rows = [["cases", *(f"{figures.cases:,}" for figures in groups)]]
    rows += [
        [title, *(_rate(figures.rates.get(name)) for figures in groups)]
        for name, title in RATE_NAMES.items()
        if any(name in figures.rates for figures in groups)
    ]
    if any(figures.kappa is not None for figures in groups):
        rows.append(
            ["Cohen's kappa", *("-" if f.kappa is None else f"{f.kappa:.2f}" for f in groups)]
        )
    return table(["(95% interval)", *columns], rows)


def _rate(rate: Estimate | None) -> str:
    return "-" if rate is None else f"{percent(rate.value)} ({rate.low:.0%}-{rate.high:.0%})"


def _effort(each: Effort) -> list[str]:
    forms = ("{:.3f} s", "{:.3f} s", "{:,.0f}", "{:.4g}")
    values = zip(astuple(each), forms, strict=True)
    return ["unknown" if value is None else form.format(value) for value, form in values]


def _points(change: Estimate | None) -> str:
    if change is None:
        return "-"
    return f"{100 * change.value:+.1f} ({100 * change.low:+.1f} to {100 * change.high:+.1f})"


def variant_lines(variants: VariantTable) -> Iterator[str]:
    first = variants.variants[0].name
    yield f"variants of {variants.suite}, with points against {first} (95% interval)"
    rows = [
        [
            *(v.name, f"{v.cases:,}", percent(v.pass_rate), _points(v.pass_rate_change)),
            *(f"{v.mean_score:.3f}", _points(v.score_change), *_effort(v.effort)),
        ]
        for v in variants.variants
    ]
    yield table(["variant", "cases", "pass rate", "points", "score", "points", *_EFFORT], rows)


def _retried_lines(regression: Regression) -> Iterator[str]:
    confirmed = [case for case in regression.retried if case.finding == "confirmed"]
    if confirmed:
        yield f"confirmed regressions: {len(confirmed):,}"
    for case in confirmed[:_SHOWN_CHANGES]:
        now = "{} of {} fresh trials".format(*case.fresh)
        now = now if case.fresh[1] else "not now, on the same model replies"
        yield f"  {case.id}: passed {case.before[0]} of {case.before[1]} before, and {now}"
        yield f"    {case.summary}"
        yield from (f"    {line}" for line in (case.first_difference or "").splitlines())
    if regression.flaky:
        yield f"flaky, and passed a fresh trial: {listed(regression.flaky, _SHOWN_CHANGES)}"


def _effort_lines(regression: Regression) -> Iterator[str]:
    for change in regression.efforts:
        figures = zip(_EFFORT, _effort(change.before), _effort(change.after), strict=True)
        if moved := [f"{name} {old} -> {new}" for name, old, new in figures if old != new]:
            yield f"{change.suite}, a trial: {', '.join(moved)}"


def coverage_lines(regression: Regression) -> Iterator[str]:
    """What the comparison rests on, where that is not simply every case of the baseline."""
    if regression.outgrown:
        yield f"the baseline is stale: {listed(regression.outgrown)} now does better; save it again"
    if regression.unreached:
        reached = regression.differences[0].pairs if regression.differences else 0
        yield f"the change reached {reached:,} of {counted(reached + regression.unreached, 'case')}"
    for title, texts in (("lost", regression.callouts), ("accepted", regression.accepted)):
        yield from (f"{title}: {text}" for text in texts[:_SHOWN_CHANGES])
        if texts[_SHOWN_CHANGES:]:
            yield f"{title}: and {len(texts) - _SHOWN_CHANGES:,} more, in run.json"


def regression_lines(regression: Regression) -> Iterator[str]:
    if regression.baseline_runs:
        days = regression.baseline_age_days
        age = "" if days is None else f", {counted(days, 'day')} old"
        yield f"against a baseline of {counted(len(regression.baseline_runs), 'run')}{age}"
    rows = [
        [
            d.scope + (", since accepted" if d.against == "accepted" else ""),
            d.metric.replace("_", " "),
            f"{d.pairs:,}",
            percent(d.baseline),
            f"{100 * d.change.value:+.1f}",
            f"{100 * d.change.low:+.1f} to {100 * d.change.high:+.1f}",
            f"{d.p_value:.2g}",
            "regression" if d.regressed else "",
        ]
        for d in regression.differences
        if d.scope == "overall" or d.p_value < 0.05
    ]
    if rows:
        yield table(
            ["scope", "measure", "pairs", "before", "points", "95% interval", "p", ""], rows
        )
        yield f"smallest drop that one pass would catch: {percent(regression.detectable_drop)}"
    yield from _retried_lines(regression)
    told = {(case.suite, case.id) for case in regression.retried if case.finding != "unsettled"}
    if failing := [case for case in regression.newly_failing if (case.suite, case.id) not in told]:
        yield f"newly failing: {len(failing):,}"
        yield from (f"  {case.id}: {case.summary}" for case in failing[:_SHOWN_CHANGES])
    yield from _effort_lines(regression)
    unpaired: dict[str, list[CaseChange]] = {
        "newly fixed": regression.newly_fixed,
        "new, not compared": regression.new,
        "edited, not compared": regression.edited,
    }
    for title, changes in unpaired.items():
        if changes:
            yield f"{title}: {listed([change.id for change in changes], _SHOWN_CHANGES)}"
    yield from coverage_lines(regression)
