"""A committable record that one judge, with one rubric, agreed with held-out labels."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pytest_agentgate.common.command_line import join_command
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.settings import QualificationBar, Settings
from pytest_agentgate.common.storage import now, read_versioned, write_json
from pytest_agentgate.common.text import counted, percent
from pytest_agentgate.judge_quality.bar import disproves, shortfalls
from pytest_agentgate.judge_quality.figures import figures
from pytest_agentgate.judge_quality.label_figures import for_qualification
from pytest_agentgate.judge_quality.label_store import Key, StoredLabel, read_labels
from pytest_agentgate.judge_quality.labelling import given_away, judge_fingerprint
from pytest_agentgate.model.judge_records import JudgeFigures, QualificationStatus
from pytest_agentgate.model.modes import CALIBRATION, PAIRWISE
from pytest_agentgate.model.plan import RubricInfo
from pytest_agentgate.model.record import Check
from pytest_agentgate.model.vocabulary import Decision
from pytest_agentgate.results.outcome import Outcome, SuiteResults

Use = Literal["scoring", "pairwise"]
Labels = dict[Key, StoredLabel]
FORMAT = 2
COMMAND = "pytest --agent-gate --gate-qualify"


@dataclass(slots=True)
class Qualification:
    format: int
    rubric: str
    rubric_version: str
    mode: Use
    model: str | None
    # Of the model, its options, the prompt and the rubric.
    fingerprint: str
    date: str
    suites: list[str]
    dataset_version: str
    # On held-out labels alone.
    figures: JudgeFigures


def statuses(suite: SuiteResults, settings: Settings) -> list[QualificationStatus]:
    """Whether each judge of the suite is qualified for the way in which it is used there."""
    judged = [rubric for rubric in suite.plan.rubrics if rubric.judge]
    labels = read_labels(settings.labels) if judged else {}
    return [_status(suite, rubric, labels, settings) for rubric in judged]


def qualify(suites: Sequence[SuiteResults], settings: Settings) -> list[Check]:
    """Write a record for each judge that was measured on labels; its suites are pooled."""
    by_judge: defaultdict[tuple[Path, str], list[SuiteResults]] = defaultdict(list)
    checks: list[Check] = []
    for suite in suites:
        plan = suite.plan
        if not plan.grading.measures_judge or not plan.rubrics[0].judge:
            continue
        if suite.whole and all(case.decision != "error" for case in suite.cases):
            rubric = plan.rubrics[0]
            by_judge[_path(suite, rubric, settings), _fingerprint(suite, rubric)].append(suite)
        else:
            message = "not written: it takes a whole run of this suite with no errors"
            checks.append(Check("qualification", "needs_review", message, plan.name))
    for (path, fingerprint), group in by_judge.items():
        record = _measured(group, fingerprint)
        write_json(path, record)
        lacks = shortfalls(record.figures, settings.qualification_bar)
        message = (
            f"not qualified: {'; '.join(lacks)}" if lacks else f"qualified: {_gist(record.figures)}"
        )
        checks.append(
            Check("qualification", "block" if lacks else "pass", message, group[0].plan.name)
        )
    for suite in suites:
        if not suite.plan.grading.measures_judge:
            checks += _checks_by_labels(suite, {path for path, _ in by_judge}, settings)
    nothing = "nothing to qualify: no `pairwise` or `calibration` suite with a judge ran"
    return checks or [Check("qualification", "needs_review", nothing)]


def _checks_by_labels(
    suite: SuiteResults, written: Collection[Path], settings: Settings
) -> Iterator[Check]:
    """No record is written for these, since the file of labels is one."""
    labels = read_labels(settings.labels)
    for rubric in suite.plan.rubrics:
        if (
            rubric.judge
            and _path(suite, rubric, settings) not in written
            and _sampled(suite, rubric, labels)
        ):
            status = _status(suite, rubric, labels, settings)
            decisions: dict[str, Decision] = {"qualified": "pass", "unqualified": "block"}
            decision = decisions.get(status.status, "needs_review")
            yield Check("qualification", decision, status.message, suite.plan.name)


def _measured(group: list[SuiteResults], fingerprint: str) -> Qualification:
    first = group[0]
    rubric = first.plan.rubrics[0]
    return Qualification(
        format=FORMAT,
        rubric=rubric.name,
        rubric_version=rubric.version,
        mode=_use(first),
        model=first.judge.model if first.judge else None,
        fingerprint=fingerprint,
        date=now()[:10],
        suites=[suite.plan.name for suite in group],
        dataset_version=digest(sorted(suite.plan.dataset_version for suite in group)),
        figures=figures(_held_out(group), first.plan.grading),
    )


def _held_out(group: list[SuiteResults]) -> list[Outcome]:
    """Each run or pair once, and none that training data or the rubric's examples give away."""
    trained = {c.content for suite in group for c in suite.cases if c.split == "train"}
    held: dict[object, Outcome] = {}
    for suite in group:
        seen = given_away(suite.plan)
        for case in suite.cases:
            if case.content not in trained and case.id not in seen:
                # Of copies that were labelled or judged differently, the worst counts.
                key = _copies_share(case)
                held[key] = min(held.get(key, case), case, key=lambda c: c.passes / len(c.trials))
    return list(held.values())


def _copies_share(case: Outcome) -> object:
    first = case.trials[0]
    if first.agreement:
        return first.agreement.subject
    return case.content, first.pair and abs(first.pair.length_lead)


def _status(
    suite: SuiteResults, rubric: RubricInfo, labels: Labels, settings: Settings
) -> QualificationStatus:
    """A current record stands, unless the sampled labels prove the judge to be below the bar."""
    path, use, bar = _path(suite, rubric, settings), _use(suite), settings.qualification_bar
    record = read_versioned(path, Qualification, "qualification", FORMAT) if path.exists() else None
    stale = record and _why_stale(record, _fingerprint(suite, rubric))
    sampled = _sampled(suite, rubric, labels)
    if record and not stale and not (sampled and disproves(sampled, bar)):
        return _against_bar(rubric, use, record.figures, bar, date=record.date)
    if sampled:
        status = _against_bar(rubric, use, sampled, bar, "by the sampled labels")
        # Too few labels say nothing against a judge, which "unqualified" would.
        if status.status == "unqualified" and not disproves(sampled, bar):
            status.status = "stale" if record else "missing"
        return status
    if record is None and _sampled_under_another_judge(suite, labels):
        message = (
            "not qualified: the sampled labels were given under another judge or rubric; run "
            f"`{COMMAND}` to use those whose transcripts are unchanged, or label the new run's "
            "sample in `agentgate view`"
        )
        return QualificationStatus(rubric.name, use, "missing", message)
    if record is None:
        marker = "pairwise" if use == "pairwise" else "calibration"
        message = (
            "not qualified; label the random sample in `agentgate view`, "
            f"or run `{COMMAND}` with a labelled `{marker}` suite"
        )
        return QualificationStatus(rubric.name, use, "missing", message)
    message = f"stale: {stale}; run `{COMMAND} {join_command(dict.fromkeys(record.suites))}`"
    return QualificationStatus(rubric.name, use, "stale", message, record.date)


def _sampled_under_another_judge(suite: SuiteResults, labels: Labels) -> bool:
    own = judge_fingerprint(suite.plan.rubrics, suite.judge)
    return any(
        label.suite == suite.plan.name and label.judged.fingerprint != own
        for label in labels.values()
        if label.sampled and label.judged
    )


def _why_stale(record: Qualification, fingerprint: str) -> str | None:
    if record.fingerprint != fingerprint:
        return "its model, prompt, rubric or options changed"
    if record.mode == "scoring" and record.figures.labels is None:
        return "it does not bound false passes and false blocks apart"
    return None


def _sampled(suite: SuiteResults, rubric: RubricInfo, labels: Labels) -> JudgeFigures | None:
    cases = for_qualification(labels.values(), _fingerprint(suite, rubric))
    mode = PAIRWISE if suite.plan.grading.compares_pairs else CALIBRATION
    return figures(cases, mode) if cases else None


def _against_bar(
    rubric: RubricInfo,
    use: Use,
    measured: JudgeFigures,
    bar: QualificationBar,
    source: str = "",
    date: str | None = None,
) -> QualificationStatus:
    """Worked out on every read, so that raising the bar needs no new calibration."""
    if lacks := shortfalls(measured, bar):
        message = f"{f'not qualified {source}'.strip()}: {'; '.join(lacks)}"
        return QualificationStatus(rubric.name, use, "unqualified", message, date)
    message = f"qualified {source or f'on {date}'}: {_gist(measured)}"
    return QualificationStatus(rubric.name, use, "qualified", message, date)


def _gist(measured: JudgeFigures) -> str:
    rates = measured.rates
    labels = counted(measured.cases, "held-out label")
    bounds = [
        f"{errors} at most {percent(rates[name].high)}"
        for name, errors in (("false_pass", "false passes"), ("false_block", "false blocks"))
        if name in rates
    ]
    return ", ".join([f"{percent(rates['accuracy'].value)} right on {labels}", *bounds])


def _use(suite: SuiteResults) -> Use:
    return "pairwise" if suite.plan.grading.compares_pairs else "scoring"


def _fingerprint(suite: SuiteResults, rubric: RubricInfo) -> str:
    return judge_fingerprint([rubric], suite.judge)


def _path(suite: SuiteResults, rubric: RubricInfo, settings: Settings) -> Path:
    name = re.sub(r"[^\w-]+", "_", rubric.name)
    return settings.qualifications / f"{name}.{_use(suite)}.json"
