"""Files that turn a run into labels: the Golden Set, and cases for a person to review."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.row_files import append_rows, write_rows
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.text import counted, percent
from pytest_agentgate.inputs.files import read_rows
from pytest_agentgate.judge_quality.labels import LABEL, REVIEW_REASON, SPOT_CHECK
from pytest_agentgate.model.modes import PAIRWISE
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.model.run import Run
from pytest_agentgate.results.outcome import Outcome, SuiteResults
from pytest_agentgate.store.run_folder import read_cases

# The field that a person fills in for a pair.
PREFERRED = "preferred"
UNLABELLED = "not labelled yet"
Chosen = dict[str, set[str]]


def write_label_files(
    folder: Path, suites: Sequence[SuiteResults], settings: Settings
) -> list[str]:
    """Returns a note on each file."""
    notes = []
    review = settings.review
    if golden := settings.golden:
        paired = [suite for suite in suites if suite.plan.grading is PAIRWISE]
        sure = {s.plan.name: {c.id for c in s.cases if c.decision == "pass"} for s in paired}
        total, kept = sum(len(s.outcomes) for s in paired), sum(map(len, sure.values()))
        if total:
            write_rows(golden, (_row(case, name) for case, name in _named(folder, sure)))
        given_up = percent(1 - kept / total) if total else "none"
        notes.append(
            f"Golden Set: {kept:,} of {counted(total, 'pair')} in {golden.name}; "
            f"coverage given up: {given_up}"
        )
        if review is None and kept < total:
            review, suites = golden.with_stem(f"{golden.stem}.review"), paired
    if review:
        sample = settings.review_sample if settings.review else 0
        notes += _write_review(folder, suites, review, sample, settings.seed)
    return notes


def _write_review(
    folder: Path, suites: Sequence[SuiteResults], path: Path, sample: int, seed: int
) -> Iterator[str]:
    """Pairs and single runs are fed back through different markers, so each get their own file."""
    pairs = [s for s in suites if s.plan.grading.compares_pairs and s.outcomes]
    singles = [s for s in suites if not s.plan.grading.compares_pairs and s.outcomes]
    pairs_path = path.with_stem(f"{path.stem}.pairs") if singles else path
    for group, target in ((singles, path), (pairs, pairs_path)):
        if not group:
            continue
        # Rows that are there may carry a person's labels, and stay as they are.
        present = (
            {str(row.data.get("id")) for row in read_rows(target)} if target.exists() else set()
        )
        rows = [
            _review_row(case, name)
            for case, name in _named(folder, _for_review(group, sample, seed))
            if name not in present
        ]
        append_rows(target, rows)
        yield f"{counted(len(rows), 'case')} to review added to {target.name}"


def _for_review(suites: Sequence[SuiteResults], sample: int, seed: int) -> Chosen:
    def doubtful(suite: SuiteResults, case: Outcome) -> bool:
        disputed = case.decision == "fail" and suite.plan.grading.measures_judge
        return disputed or case.decision == "needs_review"

    chosen = {s.plan.name: {case.id for case in s.cases if doubtful(s, case)} for s in suites}
    rest = [
        (suite.plan.name, case.id)
        for suite in suites
        for case in suite.cases
        if case.decision != "error" and case.id not in chosen[suite.plan.name]
    ]
    for suite_name, case_id in sorted(rest, key=lambda key: digest(seed, key))[:sample]:
        chosen[suite_name].add(case_id)
    return chosen


def _named(folder: Path, chosen: Chosen) -> Iterator[tuple[CaseRecord, str]]:
    """The chosen cases, each with an id that is unique among suites."""
    for case in read_cases(folder):
        if case.id in chosen.get(case.suite, ()):
            prefix = f"{case.suite.rpartition('::')[2]}-{digest(case.suite, length=4)}-"
            yield case, prefix + case.id if len(chosen) > 1 else case.id


def _stored(run: Run | None) -> Any:
    """A bare answer where there is no more to the run, so that the file stays readable."""
    return run.output if run and len(run.steps) <= 1 else run


def _row(case: CaseRecord, name: str) -> dict[str, Any]:
    trial = next((trial for trial in case.trials if not trial.passed), case.trials[0])
    row = {"id": name, "input": case.input, "expected": case.expected, "tags": case.tags or None}
    row |= {"split": case.split}
    if trial.pair:
        row |= {"chosen": _stored(trial.run), "rejected": _stored(trial.pair.other)}
    elif trial.run:
        row |= {"output": trial.run.text, "trajectory": trial.run if trial.run.steps[1:] else None}
    return {key: value for key, value in row.items() if value is not None}


def _review_row(case: CaseRecord, name: str) -> dict[str, Any]:
    row = _row(case, name)
    # A spot check does not say what the judge thought, which would sway the label.
    spot_check = case.decision == "pass" or (case.decision == "fail" and "chosen" not in row)
    calibrates = (label := case.trials[0].agreement) and label.decides
    reason = SPOT_CHECK if spot_check and not calibrates else case.summary
    return {"id": name, REVIEW_REASON: reason, PREFERRED if "chosen" in row else LABEL: ""} | row
