"""What the page and the Markdown both say of a run."""

from collections.abc import Collection, Iterator
from pathlib import PureWindowsPath
from typing import NamedTuple

from pytest_agentgate.common.text import counted, percent
from pytest_agentgate.model.metrics import Estimate
from pytest_agentgate.model.record import Check, RunRecord, SuiteRecord
from pytest_agentgate.report.stored import StoredRun
from pytest_agentgate.results.outcome import Outcome, rated

TITLES = {
    "pass": "Passed",
    "block": "Blocked",
    "needs_review": "Needs review",
    "ramp": "Ramp",
    "hold": "Hold",
    "rollback": "Roll back",
    "environment": "Hold: the cause is outside the strategy",
}
# A guardrail's `ok`, as a decision.
FINDINGS = {True: "pass", False: "block", None: "needs_review"}


def why_it_passed(record: RunRecord) -> str:
    def total(name: str) -> int:
        return sum(suite.counts[name] for suite in record.suites)

    cases = sum(count for suite in record.suites for count in suite.kinds.values())
    parts = [f"{total('pass'):,} of {counted(cases, 'case')} passed"]
    if tolerated := total("tolerated"):
        parts.append(f"{tolerated:,} tolerated")
    if expected := total("xfail"):
        parts.append(f"{expected:,} expected to fail")
    if idle := sum(suite.counts.get("unreached", 0) for suite in record.suites):
        parts.append(f"{idle:,} not reached by their fault or planted text")
    if record.checks:
        parts.append(f"{counted(len(record.checks), 'check')} held")
    return "; ".join(parts)


def figures(record: RunRecord, cases: Collection[Outcome] = ()) -> dict[str, tuple[str, str]]:
    """The run's measured metrics by name, each with what it is taken over."""
    metrics, corrected = record.metrics, record.metrics.corrected_pass_rate
    shown = {
        "pass rate": (metrics.pass_rate, passed_of(cases, metrics.pass_rate)),
        "corrected for the judge": (corrected.value if corrected else None, interval(corrected)),
        "mean score": (metrics.mean_score, "from 0 to 1"),
        "hard rules held": (metrics.rule_pass_rate, "of trials, by weight"),
        "errors": (metrics.error_rate or None, "of cases"),
        "strength": (record.strength.score if record.strength else None, "of damage caught"),
        "judge accuracy": (metrics.judge_accuracy, "of the judge's tests"),
        "position consistency": (metrics.position_consistency, "of pairs"),
        "win rate": (metrics.win_rate, "over stored outputs"),
    }
    if metrics.pass_hat_k and len(metrics.pass_hat_k) > 1:
        k = max(metrics.pass_hat_k, key=int)
        shown[f"pass^{k}"] = metrics.pass_hat_k[k], f"all {k} trials pass"
    return {
        name: (f"{value:.3f}" if name == "mean score" else percent(value), basis)
        for name, (value, basis) in shown.items()
        if value is not None
    }


def passed_of(cases: Collection[Outcome], rate: float | None) -> str:
    """The count behind a pass rate, and why the two differ where they do."""
    if not (cases := rated(cases)):
        return ""
    passed = sum(case.decision == "pass" for case in cases)
    count = f"{passed:,} of {counted(len(cases), 'case')}"
    is_plain = percent(passed / len(cases)) == percent(rate)
    return count if is_plain else f"of trials, by weight; {count}"


def interval(rate: Estimate | None) -> str:
    return f"{rate.low:.0%} to {rate.high:.0%}" if rate else ""


def savings(record: RunRecord) -> dict[str, str]:
    """What stored replies spared this run."""
    usage, shown = record.usage, {}
    if reused := usage.reused_calls:
        shown["agent's model calls reused"] = f"{reused:,} of {reused + usage.model_calls:,}"
        shown["tokens saved"] = f"{usage.reused_tokens:,}"
        shown["cost saved"] = "unknown" if usage.saved_cost is None else f"{usage.saved_cost:.4g}"
    if cached := usage.cached_calls:
        shown["judge's calls from the cache"] = f"{cached:,} of {cached + usage.calls:,}"
    return shown


def versions(record: RunRecord) -> dict[str, str]:
    commit = record.commit and record.commit[:10]
    if commit and record.dirty:
        commit += " with uncommitted changes"
    known = {
        "run": record.run_id,
        "stage": record.stage,
        "commit": commit,
        "agent": record.agent_version,
        "model": record.model,
        "prompt": record.prompt_version,
        "judge": record.judge_version,
        "dataset": record.dataset_version,
    }
    return {name: value for name, value in known.items() if value}


def worst_first(suites: list[SuiteRecord]) -> list[SuiteRecord]:
    order = ("block", "needs_review", "pass", "skipped")
    return sorted(suites, key=lambda suite: order.index(suite.decision))


class CheckRow(NamedTuple):
    check: Check
    # A decision, or "skipped" for a point that was not shown to hold and blocks nothing.
    look: str
    status: str
    message: str


def check_groups(record: RunRecord) -> Iterator[tuple[str, list[CheckRow]]]:
    """Failed checks come first; the release checklist keeps its own order."""
    points = [check for check in record.checks if check.name.startswith("release.")]
    others = [
        CheckRow(c, c.decision, c.decision, c.message) for c in record.checks if c not in points
    ]
    if others:
        yield "Checks", sorted(others, key=lambda row: row.look == "pass")
    if points:
        yield "Release checklist", [_point(check) for check in points]


def _point(check: Check) -> CheckRow:
    """Its message starts with its status. A waiver must not look like evidence."""
    status, _, evidence = check.message.partition(": ")
    look = "skipped" if status in ("waived", "not_applicable") else check.decision
    return CheckRow(check, look, status, evidence)


def baseline_transcripts(run: StoredRun) -> str | None:
    """Whose transcripts stand beside this run's, or why none do."""
    regression = run.record.regression if run.record else None
    found = [other.record.run_id for other in run.baselines() if other.record]
    if not found:
        if regression is None:
            return None
        return (
            f"The baseline's transcripts are not shown: its run "
            f"({', '.join(regression.baseline_runs)}) is not in a folder beside this one. "
            "Name its folder with agentgate report --baseline-run DIR."
        )
    text = f"Each case is shown beside its transcript in run {', '.join(found)}"
    if regression and not run.comparison and found[0] not in regression.baseline_runs:
        return f"{text}, which is not a run of the baseline that the gate compared with."
    return f"{text}."


def file_name(path: str) -> str:
    """Without the folders of the machine that read it, whichever its separator."""
    return PureWindowsPath(path).name
