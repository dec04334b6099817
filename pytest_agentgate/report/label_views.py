"""The labels on a run's cases, and what they say of its judges, as the page's script reads them."""

from typing import Any

from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import relative_path
from pytest_agentgate.common.text import counted, percent
from pytest_agentgate.judge_quality.corrected import corrected_or_why_not
from pytest_agentgate.judge_quality.label_store import StoredLabel, read_labels
from pytest_agentgate.judge_quality.labelled_run import LabelledSuite
from pytest_agentgate.judge_quality.labelling import Blanks
from pytest_agentgate.judge_quality.qualification import statuses
from pytest_agentgate.model.judge_records import JudgeReport
from pytest_agentgate.model.metrics import Estimate
from pytest_agentgate.model.record import CaseRecord, RunRecord
from pytest_agentgate.report.wording import interval
from pytest_agentgate.results.outcome import SuiteResults

_RATES = {
    "accuracy": "judge agrees",
    "false_pass": "false passes",
    "false_block": "false blocks",
    "position_consistency": "position consistency",
}


class LabelViews:
    """Takes a run's cases once, and can then follow the file of labels as it changes."""

    def __init__(self, record: RunRecord | None) -> None:
        suites = record.suites if record else []
        run_id = record.run_id if record else ""
        self.suites = {s.name: SuiteResults(s.plan, judge=s.judge) for s in suites}
        self._makers = {s.name: Blanks(run_id, s.plan, s.judge) for s in suites}
        self._blanks: dict[str, dict[str, list[StoredLabel | None]]] = {s.name: {} for s in suites}

    def add(self, case: CaseRecord) -> list[StoredLabel | None]:
        """Returns each trial's blank label."""
        self.suites[case.suite].add(case)
        blanks = self._blanks[case.suite][case.id] = self._makers[case.suite].of(case)
        return blanks

    def state(self, settings: Settings) -> dict[str, Any]:
        held = read_labels(settings.labels).values()
        labels, figures = [], []
        for name, suite in self.suites.items():
            labelled = LabelledSuite(suite, self._blanks[name], held)
            labels += [label.compact() for label in labelled.current.values()]
            if (report := labelled.judge_report()) or labelled.current:
                figures.append(_figures(suite, labelled, report, settings))
        file = relative_path(settings.labels, settings.root)
        return {"file": file, "labels": labels, "figures": figures}


def _figures(
    suite: SuiteResults, labelled: LabelledSuite, report: JudgeReport | None, settings: Settings
) -> dict[str, Any]:
    tiles, lines = [], []
    if report:
        rates = report.overall.rates
        tiles.append(("labels on this judge", f"{report.overall.cases:,}", "from any run"))
        tiles += [_tile(title, rates[name]) for name, title in _RATES.items() if name in rates]
        lines += report.findings
        lines += [
            f"On {name}, the judge gave the labelled band in {percent(of.rates['accuracy'].value)} "
            f"of {counted(of.cases, 'case')}."
            for name, of in report.criteria.items()
        ]
    if suite.plan.grading.scores_agent:
        drawn = sum(bool(label.sampled and label.verdict) for label in labelled.current.values())
        if unused := drawn - len(labelled.sample()):
            lines.append(
                f"The corrected pass rate leaves out {counted(unused, 'label')} of the sample, "
                "since cases that come earlier in it have none. Press s to label those."
            )
        corrected = corrected_or_why_not(labelled.with_sample())
        if isinstance(corrected, Estimate):
            tiles.append(_tile("corrected pass rate", corrected))
        else:
            lines.append(f"There is no corrected pass rate: {corrected}.")
    lines += [f"The judge of {s.rubric} is {s.message}." for s in statuses(suite, settings)]
    return {"suite": suite.plan.name, "tiles": tiles, "lines": lines}


def _tile(title: str, rate: Estimate) -> tuple[str, str, str]:
    return title, percent(rate.value), interval(rate)
