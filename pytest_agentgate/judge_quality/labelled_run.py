"""Sets the project's labels beside the trials of one run."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.judge_quality.figures import judge_report
from pytest_agentgate.judge_quality.label_figures import as_cases
from pytest_agentgate.judge_quality.label_store import Key, StoredLabel, read_labels, save_labels
from pytest_agentgate.judge_quality.labelling import Blanks, judge_fingerprint, lot
from pytest_agentgate.model.finding import Finding
from pytest_agentgate.model.grades import Agreement
from pytest_agentgate.model.judge_records import JudgeReport
from pytest_agentgate.model.modes import CALIBRATION, PAIRWISE
from pytest_agentgate.model.record import RunRecord
from pytest_agentgate.results.outcome import Outcome, SuiteResults
from pytest_agentgate.store.run_folder import read_cases

# Each trial's blank label, by the id of its case.
CaseBlanks = Mapping[str, Sequence[StoredLabel | None]]
# The share of the sample that may lack a label, so that a few new cases do not undo it.
_MOST_SKIPPED = 0.1


class LabelledSuite:
    def __init__(
        self, suite: SuiteResults, blanks: CaseBlanks, labels: Iterable[StoredLabel]
    ) -> None:
        """`blanks` must cover the cases that have a label."""
        self._suite, self._blanks = suite, blanks
        self._labels = {label.key: label for label in labels if label.suite == suite.plan.name}
        # The labels on this run's own transcripts, each beside this run's judgement.
        self.current: dict[Key, StoredLabel] = {}
        for label in self._labels.values():
            for blank in blanks.get(label.case, ()):
                if blank and blank.key == label.key:
                    self.current.setdefault(label.key, replace(label, judged=blank.judged))

    def judge_report(self) -> JudgeReport | None:
        """Labels from other runs count too, for as long as the judge stays the same."""
        plan = self._suite.plan
        fingerprint = judge_fingerprint(plan.rubrics, self._suite.judge)
        cases = as_cases((self._labels | self.current).values(), fingerprint)
        mode = PAIRWISE if plan.grading.compares_pairs else CALIBRATION
        return judge_report(cases, mode) if cases else None

    def with_sample(self) -> SuiteResults:
        """The suite with the random sample's labels on its trials, for the corrected pass rate."""
        outcomes = dict(self._suite.outcomes)
        if self._suite.plan.grading.scores_agent:
            for label in self.sample():
                outcomes[label.case] = _with_label(outcomes[label.case], label)
        return replace(self._suite, outcomes=outcomes)

    def sample(self) -> list[StoredLabel]:
        """In the order of the lot, for as far as the labelled cases are still a random sample.

        That ends at the first case whose transcript has changed, since beyond it only the cases
        that stayed the same would have labels. Nor does it reach past too many cases without a
        label, since whoever left them out has chosen the rest.
        """
        drawn = {x.case for x in self._labels.values() if x.sampled and x.verdict}
        found: list[StoredLabel] = []
        skipped = usable = 0
        for case in self._lot if drawn else ():
            if case.id not in drawn:
                # A case in error may have no run to label.
                skipped += case.decision != "error"
            elif first := next(iter(self._blanks.get(case.id, ())), None):
                label = self.current.get(first.key)
                if not (label and label.sampled and label.verdict):
                    break
                found.append(label)
                if skipped <= _MOST_SKIPPED * (skipped + len(found)):
                    usable = len(found)
        return found[:usable]

    @cached_property
    def _lot(self) -> list[Outcome]:
        cases = (case for case in self._suite.outcomes.values() if not case.derived)
        return sorted(cases, key=lambda case: lot(self._suite.plan.name, case.id))


def _with_label(case: Outcome, label: StoredLabel) -> Outcome:
    first, *rest = case.trials
    agreement = Agreement(
        label.verdict == "pass",
        "pass" if first.passed else "fail",
        subject=label.subject,
        decides=False,
    )
    return replace(case, trials=(first._replace(agreement=agreement), *rest))


class RunLabels:
    """The labels' part in the decision of a run whose cases are all stored."""

    def __init__(self, folder: Path, suites: Sequence[SuiteResults], settings: Settings) -> None:
        self._settings = settings
        labels = read_labels(settings.labels).values()
        wanted = {(label.suite, label.case) for label in labels}
        makers = {
            suite.plan.name: Blanks("", suite.plan, suite.judge)
            for suite in suites
            if any((suite.plan.name, case) in wanted for case in suite.outcomes)
        }
        blanks: defaultdict[str, dict[str, list[StoredLabel | None]]] = defaultdict(dict)
        # From the stored cases, in which secrets are masked as they were for whoever labelled.
        for case in read_cases(folder) if makers else ():
            if (case.suite, case.id) in wanted and case.suite in makers:
                blanks[case.suite][case.id] = makers[case.suite].of(case)
        self._suites = {s.plan.name: LabelledSuite(s, blanks[s.plan.name], labels) for s in suites}

    def with_samples(self) -> list[SuiteResults]:
        return [suite.with_sample() for suite in self._suites.values()]

    def save_judgements(self) -> list[Finding]:
        """Let each label qualify this run's judge, if that has graded the same transcript."""
        current = [x for suite in self._suites.values() for x in suite.current.values() if x.judged]
        try:
            if current:
                save_labels(self._settings, current)
        except UsageError as error:
            return [Finding("storage", "needs_review", str(error))]
        return []

    def add_figures(self, record: RunRecord) -> None:
        for suite in record.suites:
            if suite.judge_report is None and suite.decision != "skipped":
                suite.judge_report = report = self._suites[suite.name].judge_report()
                if report:
                    suite.metrics.judge_accuracy = report.overall.rates["accuracy"].value
