"""Sets the label of a recorded row beside its verdict, for the corrected pass rate."""

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.grading.gold_labels import gold_label, implied_pass, written_label
from pytest_agentgate.grading.mode import Grader
from pytest_agentgate.judge_quality.labels import LABEL, Label, drawn_as, subject_of
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.verdict import Verdict


def with_row_label(verdict: Verdict, case: Case, grader: Grader) -> Verdict:
    """The label changes no decision. A live agent's run is not the one that was labelled."""
    if not grader.mode.scores_agent or not case.run or not verdict.run:
        return verdict
    if grader.rubrics:
        loaded = grader.rubrics[0]
        if written_label(case, LABEL, loaded) in (None, "", {}):
            return verdict
        try:
            passes = implied_pass(gold_label(case, LABEL, loaded), verdict, loaded)
        except UsageError:
            # The field may be the dataset's own, such as a class. The corrected rate says so.
            passes = None
    # With no rubric, a label such as "yes" or 1 is more likely the answer to the row's question.
    elif (word := str(case.get(LABEL)).strip().lower()) in ("pass", "fail"):
        passes = word == "pass"
    else:
        return verdict
    Label(subject_of(case.input, case.run), passes, drawn_as(case)).attach(verdict, case.input)
    return verdict
