"""A panel's accuracy against its coverage, and each member's own accuracy."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from pytest_agentgate.common.text import percent
from pytest_agentgate.judge_quality.intervals import wilson
from pytest_agentgate.model.judge_records import PanelStep
from pytest_agentgate.model.metrics import Estimate
from pytest_agentgate.results.outcome import Outcome

# By member: whether its vote was right, or None where it was in doubt.
Marks = dict[str, bool | None]


def panel_steps(cases: Sequence[Outcome]) -> list[PanelStep]:
    """One for each member, with the panel that ends at it. The case is the unit."""
    marked = [marks for case in cases if (marks := list(_marks(case)))]
    names = list(marked[0][0]) if marked else []
    steps = []
    for size, name in enumerate(names, 1):
        own = [fmean(bool(marks.get(name)) for marks in case) for case in marked]
        joint = [[_agreed(marks, names[:size]) for marks in case] for case in marked]
        decided = [[right for right in case if right is not None] for case in joint]
        coverage = [len(some) / len(every) for some, every in zip(decided, joint, strict=True)]
        accuracy = [fmean(case) for case in decided if case]
        steps.append(
            PanelStep(name, wilson(own), wilson(coverage), wilson(accuracy) if accuracy else None)
        )
    return steps


def panel_findings(steps: Sequence[PanelStep]) -> list[str]:
    findings = [
        f"The panel up to {step.member} decides {_shown(step.coverage)} of cases"
        + (f", and is right on {_shown(step.accuracy)} of those." if step.accuracy else ".")
        for step in steps[1:]
    ]
    if steps:
        alone = ", ".join(f"{step.member} {_shown(step.own_accuracy)}" for step in steps)
        findings.append(f"Each member's own accuracy: {alone}.")
    return findings


def _marks(case: Outcome) -> Iterator[Marks]:
    for trial in case.trials:
        if (label := trial.agreement) and label.votes and label.gold_pass is not None:
            right = {"pass": label.gold_pass, "fail": not label.gold_pass}
            yield {name: right.get(vote) for name, vote in label.votes.items()}
        for comparison in trial.pair.comparisons if trial.pair else ():
            if comparison.votes:
                right = {"first": not comparison.swapped, "second": comparison.swapped}
                yield {name: right.get(pick) for name, pick in comparison.votes.items()}


def _agreed(marks: Marks, names: Sequence[str]) -> bool | None:
    votes = {marks.get(name) for name in names}
    return votes.pop() if len(votes) == 1 else None


def _shown(rate: Estimate) -> str:
    return f"{percent(rate.value)} ({percent(rate.low)} to {percent(rate.high)})"
