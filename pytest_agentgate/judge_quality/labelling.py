"""What there is to label in a stored run: each trial's blank label, and the two queues."""

from dataclasses import replace
from typing import Any

from pytest_agentgate.common.jsonio import as_text, digest
from pytest_agentgate.judge_quality.label_store import FORMAT, Judgement, StoredLabel
from pytest_agentgate.model.judge_records import JudgeInfo
from pytest_agentgate.model.modes import CALIBRATION
from pytest_agentgate.model.plan import RubricInfo, SuitePlan
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.verdict import Verdict


def judge_fingerprint(rubrics: list[RubricInfo], judge: JudgeInfo | None) -> str:
    """With several judged rubrics, a label is about them all, and so qualifies none of them."""
    return digest(*(r.fingerprint for r in rubrics if r.judge), judge and judge.fingerprint)


def given_away(plan: SuitePlan) -> set[str]:
    """The ids of the cases that have a twin in the training data or the rubric's examples."""
    return {
        name
        for leak in plan.leaks
        if {leak.split, leak.twin_split} & {"train", "examples"}
        for name in (leak.case, leak.twin)
    }


class Blanks:
    """Makes the unfilled labels of one suite in one run."""

    def __init__(self, run_id: str, plan: SuitePlan, judge: JudgeInfo | None) -> None:
        self._run_id, self._plan = run_id, plan
        self._given_away = given_away(plan)
        self.fingerprint = judge_fingerprint(plan.rubrics, judge)

    def of(self, case: CaseRecord) -> list[StoredLabel | None]:
        """One for each trial. A calibration suite has none, since its dataset holds the labels."""
        return [
            self._blank(case, trial, trial.run)
            if trial.run and self._plan.grading is not CALIBRATION
            else None
            for trial in case.trials
        ]

    def _blank(self, case: CaseRecord, trial: Verdict, run: Run) -> StoredLabel | None:
        if self._plan.grading.compares_pairs and not trial.pair:
            return None
        runs = [run, trial.pair.other] if trial.pair else [run]
        steps = [[(step.kind, step.content) for step in one.steps] for one in runs]
        return StoredLabel(
            FORMAT,
            case.suite,
            case.id,
            digest(as_text(trial_input(case, run)), steps),
            self._run_id,
            held_out=case.split != "train" and case.id not in self._given_away,
            judged=self._judgement(trial, run),
        )

    def _judgement(self, trial: Verdict, run: Run) -> Judgement | None:
        if pair := trial.pair:
            picks = [replace(c, reason="", votes=None) for c in pair.comparisons]
            lead = len(run.text) - len(pair.other.text)
            return Judgement(self.fingerprint, trial.decision, {}, picks, lead)
        judged = [r for r in trial.rubrics if any(c.judged for c in r.criteria)]
        if not judged:
            return None
        # A soft rule may have failed the trial, and that is not the judge's doing.
        decision = min((r.decision for r in judged), key=("fail", "needs_review", "pass").index)
        if trial.decision == "needs_review" and all(r.status == "pass" for r in trial.rules):
            decision = "needs_review"
        bands = {c.id: c.band for r in judged for c in r.criteria if c.judged}
        return Judgement(self.fingerprint, decision, bands)


def trial_input(case: CaseRecord, run: Run | None) -> Any:
    """The recorded trials of one case may each have started differently."""
    if run and run.input is not None and run is not case.trials[0].run:
        first = case.trials[0].run
        if first is None or first.input != run.input:
            return run.input
    return case.input


def lot(suite: str, case_id: str) -> str:
    """A case's place in the random sample, which takes each case's first trial.

    It depends on nothing that the agent or the judge did, and is the same in every run.
    """
    return digest("sample", suite, case_id, length=8)


def can_be_sampled(case: CaseRecord) -> bool:
    """A derived case is in no rate, so its label would correct none."""
    return not case.derived


def doubtful_trial(case: CaseRecord, plan: SuitePlan) -> int | None:
    """The first trial that the gate left open, or a pair on which judge and dataset differ."""
    open_to_doubt = ("needs_review", "fail") if plan.grading.measures_judge else ("needs_review",)
    return next((n for n, t in enumerate(case.trials) if t.decision in open_to_doubt), None)


def shown_swapped(label: StoredLabel) -> bool:
    """Whether a pair's other run is shown as A, so that the order gives nothing away."""
    return int(label.subject[0], 16) % 2 == 1
