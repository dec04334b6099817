"""A person's label on one run, wherever it is kept.

Each source of labels attaches them to verdicts. Calibration, qualification and the corrected pass
rate read only `Verdict.agreement`, and so need not know the source.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from pytest_agentgate.common.jsonio import as_text, digest
from pytest_agentgate.judge.quotes import comparable
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.grades import Agreement, Drawn
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.model.vocabulary import CaseDecision

# The fields of a row in a review file: the label, and why the row is there.
LABEL = "label"
REVIEW_REASON = "why_review"
SPOT_CHECK = "spot check"
# The ways in which people write a label.
PASS_OR_FAIL = {
    **dict.fromkeys(("pass", "passed", "true", "yes", "1", "1.0", "通过", "合格"), True),
    **dict.fromkeys(("fail", "failed", "false", "no", "0", "0.0", "不通过", "不合格"), False),
}


@dataclass(frozen=True, slots=True)
class Label:
    # `subject_of` the run that was labelled.
    subject: str
    # None where the label implies neither a pass nor a fail.
    passes: bool | None
    drawn: Drawn
    bands: dict[str, int] = field(default_factory=dict)

    def beside(self, verdict: Verdict, votes: dict[str, CaseDecision] | None = None) -> Agreement:
        return Agreement(self.passes, verdict.decision, self.bands, self.subject, self.drawn, votes)

    def attach(self, verdict: Verdict, input: Any) -> None:
        """A label that was given to another run is left off."""
        if verdict.run and subject_of(input, verdict.run) == self.subject:
            verdict.agreement = replace(self.beside(verdict), decides=False)


def subject_of(input: Any, run: Run) -> str:
    """The same for copies of a run, whatever their ids, case, spacing and punctuation."""
    steps = [(step.kind, comparable(step.content)) for step in run.steps]
    return digest(comparable(as_text(input)), steps)


def drawn_as(row: Case) -> Drawn:
    reason = row.get(REVIEW_REASON)
    if not reason:
        return "random"
    return "spot_check" if reason == SPOT_CHECK else "doubtful"
