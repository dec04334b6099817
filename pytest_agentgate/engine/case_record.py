"""From the verdicts of a case's trials to its line in the record."""

import copy
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.common.pii import mask_pii
from pytest_agentgate.common.storage import relative_path
from pytest_agentgate.engine.job import Job
from pytest_agentgate.inputs.fields import COLUMNS
from pytest_agentgate.inputs.table_layout import name_key
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.results.metrics import DIGITS
from pytest_agentgate.results.reach import telling
from pytest_agentgate.rules.state import state_data

_OWN = (None, "timestamp", "turns", "user")
_LARGEST_STORED_STATE = 20_000


def case_record(
    job: Job,
    trials: list[Verdict],
    root: Path,
    *,
    attempts: list[list[Verdict]] | None = None,
    in_baseline: bool = False,
) -> CaseRecord:
    """`attempts` are the trials of earlier attempts, in which a hard failure still counts."""
    suite, case, attempts = job.suite, job.case, attempts or []
    counting = telling(trials)
    deciding = _deciding(counting, min(suite.thresholds.min_passes or len(trials), len(counting)))
    summary = deciding.summary
    if len(counting) > 1:
        summary = f"{sum(t.passed for t in trials)} of {len(counting)} trials passed; {summary}"
    if any(rule.is_hard_failure for rule in deciding.rules) and any(t.passed for t in trials):
        summary += "; if a good agent may sometimes break this rule, move it to soft_gate"
    if not deciding.hard and (earlier := [t for tried in attempts for t in tried if t.hard]):
        deciding = earlier[0]
        summary = f"an earlier attempt failed, and a rerun does not clear that: {deciding.summary}"
    if any(r.caught_pii for tried in (*attempts, trials) for trial in tried for r in trial.rules):
        summary = mask_pii(summary)
    scored = deciding.decision != "error"
    rubrics = deciding.rubrics
    record = CaseRecord(
        id=case.id,
        suite=suite.name,
        decision=deciding.decision,
        summary=summary,
        hard=deciding.hard,
        xfail=case.xfail,
        final_score=0.0 if deciding.hard else _mean([t.final_score for t in trials], scored),
        raw_weighted_score=_mean([t.raw_weighted_score for t in trials], scored),
        rubric_version=", ".join([x.rubric.version for x in suite.rubrics]) or None,
        scenario_type=next((r.scenario_type for r in rubrics if r.scenario_type), None),
        input=case.input,
        expected=case.expected,
        tags=case.tags,
        weight=case.weight,
        kind=case.kind,
        split=case.split,
        content=case.content,
        file=case.file and _relative(case.file, root),
        line=case.line,
        judge=job.judge.info if job.judge else None,
        usage=job.usage,
        trials=[_without_large_state(trial) for trial in trials],
        derived=case.derived,
        attempts=attempts,
    )
    if record.final_score != 1:
        record.fields = _own_fields(case) or None
    record.excuse = suite.thresholds.excuse(record, in_baseline=in_baseline)
    if record.hard and record.xfail and not record.excuse:
        record.summary += "; xfail excuses a hard failure only if its reason names the rule"
    return record


def _without_large_state(trial: Verdict) -> Verdict:
    """A whole database for each trial would bury the record, and the rules have had their look."""
    run = trial.run
    if run is None or run.state is None:
        return trial
    state = state_data(run.state)
    run = copy.copy(run)
    run.state = state if len(dumps(state)) <= _LARGEST_STORED_STATE else None
    return replace(trial, run=run)


def _own_fields(case: Case) -> dict[str, Any]:
    """Without the stored answer, under whatever name the data has it."""
    row = case.row
    answers = [id(row.get(name)) for name in ("output", "trajectory", "tool_calls")]
    return {
        key: value
        for key, value in row.items()
        if COLUMNS.get(name_key(str(key))) in _OWN and id(value) not in answers
    }


def _deciding(trials: list[Verdict], min_passes: int) -> Verdict:
    """The trial whose decision is the case's."""
    if len(trials) == 1:
        return trials[0]
    passed, doubtful, failed, errors = (
        [trial for trial in trials if trial.decision == decision]
        for decision in ("pass", "needs_review", "fail", "error")
    )
    unknown = [trial for trial in doubtful if any(r.is_hard_unknown for r in trial.rules)]
    if decisive := [trial for trial in failed if trial.hard] or unknown or errors:
        return decisive[0]
    if len(passed) >= min_passes:
        return passed[0]
    return doubtful[0] if len(passed) + len(doubtful) >= min_passes else (failed or trials)[0]


def _mean(scores: list[float | None], scored: bool) -> float | None:
    known = [score for score in scores if score is not None]
    return round(sum(known) / len(known), DIGITS) if known and scored else None


@lru_cache(maxsize=256)
def _relative(file: str, root: Path) -> str:
    return relative_path(Path(file), root)
