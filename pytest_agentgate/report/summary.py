"""What the terminal says at the end of a run: little when it passes, and else what to fix."""

from collections.abc import Iterator
from pathlib import Path

from pytest_agentgate.common.command_line import join_command
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.text import counted, listed, percent, printable
from pytest_agentgate.model.diagnosis import FailureGroup
from pytest_agentgate.model.record import RunRecord, SuiteRecord
from pytest_agentgate.model.regression import Regression
from pytest_agentgate.report.strength import strength_lines
from pytest_agentgate.report.terminal import (
    RATE_NAMES,
    coverage_lines,
    provenance,
    spending,
    tables,
    variant_lines,
)

SHOWN_CAUSES = 5
_JUDGE_RATES = ("accuracy", "win_rate", "position_consistency", "false_pass", "false_block")


def summary(record: RunRecord, folder: str | Path, *, verbose: bool) -> str:
    """All but the decision's own lines, which the caller may colour."""
    lines = [f"{block}\n" for block in tables(record)] if verbose else []
    for variants in record.variants:
        lines += variant_lines(variants)
    lines += strength_lines(record)
    for suite in record.suites:
        lines += (f"{suite.name}: {remark}" for remark in _remarks(suite, record))
    if record.regression and not verbose:
        lines += _comparison(record.regression)
    if record.decision != "pass" or verbose:
        lines += _causes(record.diagnosis)
    lines += (f"{c.name}: {c.message}" for c in record.checks if c.name.startswith("release."))
    lines += (f"note: {note}" for note in record.notes)
    if record.partial:
        lines.append(f"partial run: {listed(record.partial_reasons, 3)}")
    paid = "; ".join(filter(None, [provenance(record), spending(record.usage)]))
    lines += [_totals(record), f"{paid}; record: {folder}" if paid else f"record: {folder}"]
    return printable(redact("\n".join(filter(None, lines))))


def decision_lines(record: RunRecord, folder: str | Path) -> str:
    lines = [f"decision: {record.decision}", *(f"  - {reason}" for reason in record.reasons)]
    if record.decision != "pass":
        lines.append(f"next: {_next_step(record, str(folder))}")
    return printable(redact("\n".join(lines)))


def _totals(record: RunRecord) -> str:
    ran = [suite for suite in record.suites if suite.decision != "skipped"]
    if not ran:
        return ""
    metrics, cases = record.metrics, sum(sum(suite.kinds.values()) for suite in ran)
    parts = [f"pass rate {percent(metrics.pass_rate)}"]
    if any(check.name in ("tool_faults", "injection") for check in record.checks):
        parts[0] += " without the derived cases"
    if metrics.mean_score is not None and metrics.mean_score != metrics.pass_rate:
        parts.append(f"score {metrics.mean_score:.3f}")
    if metrics.latency_p50 is not None and metrics.latency_p95 is not None:
        parts.append(f"median latency {metrics.latency_p50:.3f} s, p95 {metrics.latency_p95:.3f} s")
    if metrics.mean_tokens is not None:
        parts.append(f"{metrics.mean_tokens:,.0f} tokens a trial")
    if metrics.mean_cost is not None:
        parts.append(f"cost {metrics.mean_cost:.4g} a trial")
    return f"{counted(cases, 'case')} in {counted(len(ran), 'suite')}: {', '.join(parts)}"


def _remarks(suite: SuiteRecord, record: RunRecord) -> Iterator[str]:
    """What a reader should know of one suite even without the tables."""
    if suite.never_applied:
        yield f"never applied to any case: {listed(suite.never_applied, 10)}"
    if rate := suite.metrics.corrected_pass_rate:
        interval = f"{percent(rate.low)} to {percent(rate.high)}"
        yield f"corrected for the judge's errors: {percent(rate.value)} ({interval})"
    if report := suite.judge_report:
        rates = report.overall.rates
        known = [name for name in _JUDGE_RATES if name in rates]
        yield ", ".join(f"{RATE_NAMES[name]} {percent(rates[name].value)}" for name in known)
        yield from report.findings
    for status in suite.qualifications:
        # Most projects never qualify a judge, and need no reminder in every run.
        if status.status in ("stale", "unqualified") or record.stage == "release":
            yield f"the judge of {status.rubric} is {status.message}"


def _comparison(regression: Regression) -> Iterator[str]:
    is_shown = regression.confirmed or any(d.regressed for d in regression.differences)
    if regression.differences and not is_shown:
        overall = regression.differences[0]
        before, now = percent(overall.baseline), percent(overall.baseline + overall.change.value)
        change = f"stayed at {now}" if now == before else f"went from {before} to {now}"
        if overall.change.value < 0:
            change += ", which does not show a fall beyond chance"
        yield f"against the baseline, the pass rate of {counted(overall.pairs, 'case')} {change}"
    if regression.confirmed:
        yield f"confirmed regressions: {listed(regression.confirmed, 10)}"
    if regression.flaky:
        yield f"flaky, and passed a fresh trial: {listed(regression.flaky, 10)}"
    yield from coverage_lines(regression)


def _causes(groups: list[FailureGroup]) -> Iterator[str]:
    for rank, group in enumerate(groups[:SHOWN_CAUSES], 1):
        layer = "" if group.cause == "unknown" else f"{group.cause}: "
        yield f"cause {rank}: {layer}{group.title} ({counted(group.count, 'case')})"
        if group.explains:
            yield f"  also broke: {listed(group.explains, 3)}"
        if group.owner:
            yield f"  owner:    {group.owner}"
        if group.action:
            yield f"  action:   {group.action}"
        yield f"  verify:   {group.command}"
    if groups[SHOWN_CAUSES:]:
        yield f"and {counted(len(groups) - SHOWN_CAUSES, 'lesser cause')}, in run.json"


def _next_step(record: RunRecord, folder: str) -> str:
    if record.regression and record.regression.callouts and not record.diagnosis:
        accept = join_command(["agentgate", "accept", folder, "--reason", "TEXT"])
        return f"{accept}, if that is meant"
    return join_command(["agentgate", "view", folder])
