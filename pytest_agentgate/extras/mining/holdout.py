"""The last step: the finished rubric on the held-out pairs, as the `pairwise` marker runs it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.common.text import counted
from pytest_agentgate.engine.engine import Engine
from pytest_agentgate.engine.job import Job
from pytest_agentgate.extras.mining.coded import breaks
from pytest_agentgate.extras.mining.labelled_pairs import LabelledPair
from pytest_agentgate.extras.mining.results import HoldOut
from pytest_agentgate.inputs.leaks import find_leaks
from pytest_agentgate.judge.client import JudgeClient
from pytest_agentgate.judge_quality.figures import wilson
from pytest_agentgate.model.case import Case
from pytest_agentgate.rules.parsing import parse_rule
from pytest_agentgate.suite.building import build_suite
from pytest_agentgate.suite.hooks import Hooks
from pytest_agentgate.suite.spec import PairwiseSpec, SuiteSpec


def try_rubric(
    rubric: dict[str, Any], held: Sequence[LabelledPair], engine: Engine, judge: JudgeClient | None
) -> tuple[HoldOut, list[str]]:
    """The figures, and notes for the reader."""
    spec = SuiteSpec(pairwise=PairwiseSpec(rubric=rubric))
    suite = build_suite("held out", spec, Path(), engine.settings, Hooks(engine.settings))
    suite.repeat = 1
    results = engine.stream(Job(suite, pair.case, judge=judge) for pair in held)
    wins, ties, faults = [], [], []
    for pair, (_, (verdict,)) in zip(held, results, strict=True):
        picks = verdict.pair.comparisons if verdict.pair else []
        wins.append(sum(pick.won for pick in picks) / 2)
        ties.append(sum(pick.pick == "tie" for pick in picks) / 2)
        if not picks:
            faults.append(f"{pair.case.id}: {verdict.summary}")
    accuracy = fmean(wins) + fmean(ties) / 2
    interval = wilson([accuracy] * len({pair.group for pair in held}))
    shares = (accuracy, interval.low, interval.high, fmean(wins), fmean(ties))
    accuracy, low, high, strict, tied = (round(share, 4) for share in shares)
    notes = [
        f"{counted(len(faults), 'held-out pair')} got no verdict, which counts as wrong; {fault}"
        for fault in faults[:1]
    ]
    return HoldOut(accuracy, low, high, strict, tied, len(faults)), notes


def try_bad_cases(rubric: dict[str, Any], cases: Sequence[Case]) -> dict[str, list[str] | None]:
    """By a bad case's id: the code-scored criteria that it misses, or None if they don't fit it."""
    rules = {c["id"]: parse_rule(c["rule"], Path(), {}) for c in rubric["criteria"] if "rule" in c}
    missed: dict[str, list[str] | None] = {}
    for case in cases if rules else ():
        assert case.run
        try:
            missed[case.id] = [name for name, rule in rules.items() if breaks(rule, case, case.run)]
        except (UsageError, KeyError):
            missed[case.id] = None
    return missed


def twin_notes(train: Sequence[LabelledPair], held: Sequence[LabelledPair]) -> list[str]:
    """Only texts are compared: records of a few numbers are often alike, and unrelated."""
    cases = [replace(pair.case, split="train") for pair in train]
    cases += [replace(pair.case, split="generalization") for pair in held]
    leaks = find_leaks(case for case in cases if isinstance(structured(case.input), str))
    return [
        f"{counted(len(leaks), 'held-out pair')} nearly share an input with a training pair, such "
        f"as {leak.case} with {leak.twin}; if they are one task, name it with --group-by"
        for leak in leaks[:1]
    ]
