"""A committable record that one judge, with one rubric, agreed with held-out labels."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pytest_agentgate.common.command_line import join_command
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import now, read_versioned, write_json
from pytest_agentgate.common.text import counted, percent
from pytest_agentgate.judge_quality.bar import shortfalls
from pytest_agentgate.judge_quality.figures import figures
from pytest_agentgate.model.judge_records import JudgeFigures, QualificationStatus
from pytest_agentgate.model.plan import RubricInfo
from pytest_agentgate.model.record import Check
from pytest_agentgate.results.outcome import Outcome, SuiteResults

Use = Literal["scoring", "pairwise"]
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
    return [_status(suite, rubric, settings) for rubric in suite.plan.rubrics if rubric.judge]


def qualify(suites: Iterable[SuiteResults], settings: Settings) -> list[Check]:
    """Write a record for each judge that was measured on labels; its suites are pooled."""
    by_judge: defaultdict[tuple[Path, str], list[SuiteResults]] = defaultdict(list)
    checks = []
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
        message = f"not qualified: {'; '.join(lacks)}" if lacks else f"qualified: {_gist(record)}"
        checks.append(
            Check("qualification", "block" if lacks else "pass", message, group[0].plan.name)
        )
    nothing = "nothing to qualify: no `pairwise` or `calibration` suite with a judge ran"
    return checks or [Check("qualification", "needs_review", nothing)]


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
        seen = {
            name
            for leak in suite.plan.leaks
            if {leak.split, leak.twin_split} & {"train", "examples"}
            for name in (leak.case, leak.twin)
        }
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


def _status(suite: SuiteResults, rubric: RubricInfo, settings: Settings) -> QualificationStatus:
    path, use = _path(suite, rubric, settings), _use(suite)
    if not path.exists():
        marker = "pairwise" if use == "pairwise" else "calibration"
        message = f"not qualified; run `{COMMAND}` with a labelled `{marker}` suite"
        return QualificationStatus(rubric.name, use, "missing", message)
    record = read_versioned(path, Qualification, "qualification", FORMAT)
    command = f"{COMMAND} {join_command(dict.fromkeys(record.suites))}"
    if record.fingerprint != _fingerprint(suite, rubric):
        message = f"stale: its model, prompt, rubric or options changed; run `{command}`"
        return QualificationStatus(rubric.name, use, "stale", message, record.date)
    if use == "scoring" and record.figures.labels is None:
        message = f"stale: it does not bound false passes and false blocks apart; run `{command}`"
        return QualificationStatus(rubric.name, use, "stale", message, record.date)
    # Worked out on every read, so that raising the bar needs no new calibration.
    if lacks := shortfalls(record.figures, settings.qualification_bar):
        message = f"not qualified: {'; '.join(lacks)}"
        return QualificationStatus(rubric.name, use, "unqualified", message, record.date)
    message = f"qualified on {record.date}: {_gist(record)}"
    return QualificationStatus(rubric.name, use, "qualified", message, record.date)


def _gist(record: Qualification) -> str:
    rates = record.figures.rates
    labels = counted(record.figures.cases, "held-out label")
    bounds = [
        f"{errors} at most {percent(rates[name].high)}"
        for name, errors in (("false_pass", "false passes"), ("false_block", "false blocks"))
        if name in rates
    ]
    return ", ".join([f"{percent(rates['accuracy'].value)} right on {labels}", *bounds])


def _use(suite: SuiteResults) -> Use:
    return "pairwise" if suite.plan.grading.compares_pairs else "scoring"


def _fingerprint(suite: SuiteResults, rubric: RubricInfo) -> str:
    return digest(rubric.fingerprint, suite.judge.fingerprint if suite.judge else None)


def _path(suite: SuiteResults, rubric: RubricInfo, settings: Settings) -> Path:
    name = re.sub(r"[^\w-]+", "_", rubric.name)
    return settings.qualifications / f"{name}.{_use(suite)}.json"
