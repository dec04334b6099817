"""A run as GitHub's Markdown, for a pull-request comment or a job summary."""

from collections.abc import Iterator, Sequence

from pytest_agentgate.common.text import counted, percent
from pytest_agentgate.model.diagnosis import FailureGroup
from pytest_agentgate.model.record import RunRecord, SuiteRecord
from pytest_agentgate.model.rollout import CanaryResult, ConvergeResult
from pytest_agentgate.model.run_files import MARKER
from pytest_agentgate.report import canary_wording, wording
from pytest_agentgate.report.failure import explain
from pytest_agentgate.report.lift_wording import lift_text
from pytest_agentgate.report.markdown_text import code, fenced, folded, prose, table
from pytest_agentgate.report.stored import StoredRun
from pytest_agentgate.report.summary import summary
from pytest_agentgate.report.terminal import (
    provenance,
    regression_lines,
    spending,
    variant_lines,
)

# GitHub refuses a comment of over 65,536 characters. Bytes are the stricter count, and the
# rest is room for a link that the workflow adds.
COMMENT_BYTES = 65_000
_ROOM_FOR_NOTE = 300
_MOST_LINES = 10
_MOST_CAUSES = 5
_MOST_ROWS = 40
_SIGNS = {
    **dict.fromkeys(("pass", "ramp"), "✅"),
    **dict.fromkeys(("block", "rollback"), "❌"),
    **dict.fromkeys(("needs_review", "hold", "environment"), "⚠️"),
    "skipped": "➖",
}


def markdown_report(run: StoredRun, limit: int = COMMENT_BYTES) -> str:
    """At most `limit` bytes. Blocks are left out whole, so that no fence or table is cut open."""
    blocks, room = [MARKER], limit - _ROOM_FOR_NOTE

    def fits(block: str) -> bool:
        nonlocal room
        if (size := len(block.encode()) + 2) > room:
            return False
        room -= size
        blocks.append(block)
        return True

    lacking = [block for block in _overview(run) if block and not fits(block)]
    shown = 0
    if run.not_passed and fits(f"### {counted(run.not_passed, 'case')} did not pass"):
        for case in run.failures:
            hard = "hard" if case.hard else None
            state = ", ".join(filter(None, [case.decision, hard, case.excuse]))
            if fits(folded(state, case.id, fenced(explain(case)))):
                shown += 1
    counts = {"more case": run.not_passed - shown, "other part": len(lacking)}
    left_out = [counted(count, noun) for noun, count in counts.items() if count > 0]
    if left_out:
        blocks.append(f"Left out for size: {' and '.join(left_out)}. `agentgate report` has all.")
    return "\n\n".join(blocks) + "\n"


def _overview(run: StoredRun) -> Iterator[str]:
    canary = list(_canary(run.canary)) if run.canary else []
    if run.canary_leads:
        yield from canary
    if record := run.record:
        yield from _decision(record)
        yield from _diagnosis(record.diagnosis)
        yield from _results(record)
    if not run.canary_leads:
        yield from canary
    if run.converge:
        yield from _converge(run.converge)


def _decision(record: RunRecord) -> Iterator[str]:
    yield f"## {_SIGNS[record.decision]} Agent gate: {wording.TITLES[record.decision].lower()}"
    yield _bullets(record.reasons or [wording.why_it_passed(record)])
    if record.partial:
        yield f"**Partial run:** {prose('; '.join(record.partial_reasons))}"
    if figures := wording.figures(record):
        yield table(list(figures), [[value for value, _ in figures.values()]])


def _diagnosis(groups: Sequence[FailureGroup]) -> Iterator[str]:
    if groups:
        yield "### What to fix"
    for rank, group in enumerate(groups[:_MOST_CAUSES], 1):
        ids = ", ".join(code(case.id, 60) for case in group.cases[:_MOST_CAUSES])
        lines = [
            f"**{rank}. {group.cause}:** {prose(group.title)}\n",
            f"- {counted(group.count, 'case')}: {ids}{_more(range(group.count), _MOST_CAUSES)}",
        ]
        facts = {
            "First case": group.cases[0].summary if group.cases else "",
            "Owner": group.owner,
            "Action": group.action,
            "Also broke": ", ".join(group.explains),
        }
        lines += [f"- {name}: {prose(text)}" for name, text in facts.items() if text]
        yield "\n".join([*lines, "", fenced(group.command)])
    if groups[_MOST_CAUSES:]:
        yield f"And {counted(len(groups) - _MOST_CAUSES, 'lesser cause')}."


def _results(record: RunRecord) -> Iterator[str]:
    if record.regression:
        comparison = "\n".join(regression_lines(record.regression))
        yield f"### Change from the baseline\n\n{fenced(comparison)}"
    for variants in record.variants:
        yield fenced("\n".join(variant_lines(variants)))
    suites = wording.worst_first(record.suites)
    headers = ["", "suite", "cases", "pass rate", "score"]
    yield _section("Suites", headers, [_suite_row(suite) for suite in suites])
    for title, checks in wording.check_groups(record):
        rows = [
            [_SIGNS[look], code(f"{c.suite}::{c.name}" if c.suite else c.name), prose(c.message)]
            for c, look, *_ in checks
        ]
        yield _section(title, ["", "check", "result"], rows)
    yield _bullets(record.notes)
    whole = summary(record, record.run_id, verbose=True)
    yield folded("The full summary", "", fenced(whole, limit=12_000))
    facts = [f"{name} {code(value)}" for name, value in wording.versions(record).items()]
    facts += [prose(provenance(record)), spending(record.usage)]
    yield f"<sub>{' · '.join(filter(None, facts))}</sub>"


def _suite_row(suite: SuiteRecord) -> list[str]:
    score = suite.metrics.mean_score
    return [
        _SIGNS[suite.decision],
        code(suite.name),
        f"{sum(suite.kinds.values()):,}",
        percent(suite.metrics.pass_rate),
        "-" if score is None else f"{score:.3f}",
    ]


def _canary(canary: CanaryResult) -> Iterator[str]:
    yield f"## {_SIGNS[canary.decision]} Canary: {wording.TITLES[canary.decision].lower()}"
    yield canary_wording.advice(canary)
    yield _bullets(canary.reasons)
    yield f"Lift in {code(canary.metric)} up to {code(canary.day)}: {lift_text(canary.lift)}"
    rows = [
        [_SIGNS[wording.FINDINGS[finding.ok]], code(finding.name), prose(finding.message)]
        for finding in canary_wording.failed_first(canary.guardrails + canary.health)
    ]
    yield _section("Guardrails and health", ["", "check", "result"], rows)


def _converge(converge: ConvergeResult) -> Iterator[str]:
    rows = [[step.step, f"{step.entered:,}", f"{step.count:,}"] for step in converge.funnel]
    title = f"Clean Set for {code(converge.metric)}: {counted(len(converge.clean_set), 'item')}"
    yield _section(title, ["step", "entered", "kept"], rows)


def _section(title: str, headers: list[str], rows: list[list[str]]) -> str:
    if not rows:
        return ""
    rest = f"\n\nAnd {len(rows) - _MOST_ROWS:,} more." if rows[_MOST_ROWS:] else ""
    return f"### {title}\n\n{table(headers, rows[:_MOST_ROWS])}{rest}"


def _bullets(lines: Sequence[str]) -> str:
    shown = "\n".join(f"- {prose(line)}" for line in lines[:_MOST_LINES])
    return shown + _more(lines, _MOST_LINES, "\n- ")


def _more(items: Sequence[object], shown: int, joint: str = " ") -> str:
    return f"{joint}and {len(items) - shown:,} more" if len(items) > shown else ""
