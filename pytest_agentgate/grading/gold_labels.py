"""A rubric's grade beside a gold label."""

from dataclasses import dataclass, replace
from typing import Any

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.grading.by_rubric import Scoring
from pytest_agentgate.grading.rubrics import LoadedRubric
from pytest_agentgate.grading.scoring import mark
from pytest_agentgate.judge_quality.label_files import UNLABELLED
from pytest_agentgate.judge_quality.labels import (
    PASS_OR_FAIL,
    REVIEW_REASON,
    Label,
    drawn_as,
    subject_of,
)
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.modes import CALIBRATION
from pytest_agentgate.model.rule_result import RuleResult
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.trial.trial import Trial

Gold = bool | dict[str, int]


@dataclass
class Calibration(Scoring):
    """Scores a labelled run, and passes where the judge agrees with the label."""

    mode = CALIBRATION
    # The field that holds the label.
    label: str

    def prepared(self, case: Case) -> Case:
        """A row that awaits review is skipped."""
        (loaded,) = self.rubrics
        if REVIEW_REASON in case and written_label(case, self.label, loaded) in (None, "", {}):
            return replace(case, skip=UNLABELLED)
        if not case.skip:
            for row in case.trials or (case,):
                gold_label(row, self.label, loaded)
        return case

    async def grade(self, trial: Trial, run: Run, rules: list[RuleResult]) -> Verdict:
        (loaded,) = self.rubrics
        verdict, votes = await self.polled(trial, run, rules)
        # It has no rubric's result where the judge gave no grade.
        if not verdict.rubrics:
            return verdict
        case = trial.case
        gold = gold_label(case, self.label, loaded)
        bands = gold if isinstance(gold, dict) else {}
        passes = implied_pass(gold, verdict, loaded)
        label = Label(subject_of(case.input, run), passes, drawn_as(case), bands)
        verdict.agreement = label.beside(verdict, votes)
        return against_label(verdict, label)


def gold_label(case: Case, field: str, loaded: LoadedRubric) -> Gold:
    label = written_label(case, field, loaded)
    where = f"{case.file or 'dataset'}: case {case.id}"
    if not isinstance(label, dict) or not label:
        word = str(label).strip().lower()
        if word not in PASS_OR_FAIL:
            found = "is missing" if label in (None, {}) else f"is {label!r}"
            raise UsageError(f"{where}: `{field}` {found}; write pass, fail or {{criterion: band}}")
        return PASS_OR_FAIL[word]
    criteria = {criterion.id: criterion for criterion in loaded.rubric.criteria}
    gold = {}
    for name, band in label.items():
        if name not in criteria:
            raise UsageError(f"{where}: no criterion {name!r}; {suggestion(name, criteria)}")
        bands = {str(known): known for known in criteria[name].bands}
        if (spelt := str(band).strip().removesuffix(".0")) not in bands:
            raise UsageError(
                f"{where}: {name} has no band {band!r}; choose from {', '.join(bands)}"
            )
        gold[name] = bands[spelt]
    return gold


def written_label(case: Case, field: str, loaded: LoadedRubric) -> Any:
    """The field itself, or a spreadsheet's columns such as `label.privacy`."""
    columns = {c.id: case.get(f"{field}.{c.id}") for c in loaded.rubric.criteria}
    filled = {name: band for name, band in columns.items() if band not in (None, "")}
    label = structured(case.get(field))
    return filled if label in (None, "") else label


def implied_pass(gold: Gold, verdict: Verdict, loaded: LoadedRubric) -> bool | None:
    """None where the label leaves a criterion open that only a judge could score."""
    if not isinstance(gold, dict):
        return gold
    if not all(criterion.id in gold for criterion in loaded.rubric.judged):
        return None
    # A broken hard rule left the rubric unscored, and no band outweighs it.
    if not verdict.rubrics:
        return False
    scored = {result.id: result for result in verdict.rubrics[0].criteria}
    bands = {name: result.band for name, result in scored.items()} | gold
    measured = {name: result.score for name, result in scored.items() if name not in gold}
    return mark(loaded, bands, measured).passes


def against_label(verdict: Verdict, label: Label) -> Verdict:
    """The case now passes if the judge agrees with the label, whatever it made of the run."""
    judged = {name: result.band for name, result in verdict.criteria.items()}
    gold_pass, bands = label.passes, label.bands
    off = [f"{k} is {judged[k]}, labelled {band}" for k, band in bands.items() if judged[k] != band]
    agrees = not off if gold_pass is None else verdict.passed == gold_pass
    verdict.hard = False
    if verdict.decision == "needs_review":
        verdict.final_score = 0.0
        return verdict
    kind = "disagrees" if gold_pass is None else "false block" if gold_pass else "false pass"
    verdict.summary = "; ".join(
        ["agrees with the label" if agrees else kind, *off, verdict.summary]
    )
    verdict.decision, verdict.final_score = ("pass", 1.0) if agrees else ("fail", 0.0)
    return verdict
