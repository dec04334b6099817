"""Makes a gated item's test report say what its record says."""

import pytest

from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.text import printable
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.plugin.collection import GatedCase
from pytest_agentgate.report.failure import explain, headline
from pytest_agentgate.report.sharing import shareable

# Set on the report of a tolerated case, to the account of its failure.
TOLERATED = "agentgate_tolerated"


def make_safe(report: pytest.TestReport, record: CaseRecord | None, *, own_words: bool) -> None:
    """What the agent printed, and pytest's account of a failed assert, may hold keys."""
    masked = shareable(record)
    report.sections = [(title, masked(text)) for title, text in report.sections]
    if report.failed and not own_words and (safe := masked(text := report.longreprtext)) != text:
        report.longrepr = safe


def present(report: pytest.TestReport, record: CaseRecord, gated: GatedCase) -> None:
    """Make the test result say what the record says."""
    if report.skipped and hasattr(report, "wasxfail") and record.decision != "pass":
        # pytest's xfail marker excuses no more than a row's `xfail` would.
        record.xfail = report.wasxfail or "xfail"
        excuse = gated.suite.thresholds.excuse(record, in_baseline=False)
        if excuse == "xfail":
            record.excuse = excuse
            return
        del report.wasxfail
        report.outcome = "failed"
    if record.excuse == "tolerated":
        account = explain(record)
        report.outcome, report.wasxfail = "skipped", f"tolerated: {account}"
        setattr(report, TOLERATED, account)
    elif record.excuse == "unreached":
        report.outcome, report.wasxfail = "skipped", printable(redact(record.summary))
    elif record.excuse == "xfail" or (report.passed and gated.case.xfail):
        report.outcome = "passed" if report.passed else "skipped"
        report.wasxfail = printable(redact(f"{gated.case.xfail} ({headline(record)})"))


def properties(record: CaseRecord) -> list[tuple[str, object]]:
    scores: dict[str, list[float]] = {}
    for trial in record.trials:
        for name, criterion in trial.criteria.items():
            scores.setdefault(f"score.{name}", []).append(criterion.score)
    named = {
        "decision": record.decision,
        "final_score": record.final_score,
        "raw_weighted_score": record.raw_weighted_score,
        "rubric_version": record.rubric_version,
        **{name: sum(values) / len(values) for name, values in scores.items()},
    }
    return [(name, value) for name, value in named.items() if value is not None]
