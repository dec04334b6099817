"""Two runs side by side: where they come from, and what the judge's picks come to."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.inputs.dataset import DatasetSpec, load_cases
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.run_files import (
    CASES,
)
from pytest_agentgate.model.verdict import Comparison, PairResult, Pick, RuleResult, Verdict
from pytest_agentgate.model.vocabulary import CaseDecision
from pytest_agentgate.store.run_folder import read_cases

# Written into a review file: why a row is there, and the field that a person fills in.
REVIEW_REASON = "why_review"
PREFERRED = "preferred"
UNLABELLED = "not labelled yet"


def as_labelled(case: Case) -> Case:
    """A pair as a person left it in a review file: confirmed, swapped, dropped or not yet seen."""
    if REVIEW_REASON not in case:
        return case
    preferred = str(case.get(PREFERRED) or "").strip().lower()
    if preferred == "rejected":
        swapped = {"chosen": case["rejected"], "rejected": case["chosen"]}
        return replace(case, row={**case.row, **swapped})
    if preferred in ("", "neither"):
        return replace(case, skip="neither is better" if preferred else UNLABELLED)
    if preferred != "chosen":
        known = suggestion(preferred, ("chosen", "rejected", "neither"))
        raise UsageError(f"{case.file}: case {case.id}: `{PREFERRED}` is {preferred!r}; {known}")
    return case


def stored_outputs(against: Any, cases: Sequence[Case], base: Path, suite: str) -> dict[str, Any]:
    """What the candidate is compared with, by case id."""
    path = base / against if isinstance(against, str | PathLike) else None
    outputs: dict[str, Any]
    if path and (path.is_dir() or path.name == CASES):
        records = list(read_cases(path if path.is_dir() else path.parent))
        own = [record for record in records if record.suite == suite] or records
        outputs = {record.id: record.trials[0].run for record in own}
        if len(outputs) < len(own):
            raise UsageError(f"several suites in {against} share case ids; store one suite's run")
    elif path and not path.exists():
        outputs = {case.id: case.get(str(against)) for case in cases}
    else:
        stored = load_cases(DatasetSpec(source=against, recorded=True), base)
        outputs = {case.id: case.run for case in stored}
    for case in cases:
        if outputs.get(case.id) is None and not case.skip:
            raise UsageError(
                f"pairwise(against=...) has no output for case {case.id!r}; name a run folder, a "
                "dataset with the same ids, or a field that every row has"
            )
    return outputs


def weighed(pick: Pick | None, judged_weight: float, coded_lead: float) -> Pick:
    """Join the judge's pick with the first run's lead on the code-scored criteria."""
    lead = round(coded_lead + judged_weight * {"first": 1, "second": -1}.get(pick or "", 0), 9)
    return "first" if lead > 0 else "second" if lead < 0 else "tie"


def pair_verdict(
    own: Run, other: Run, rules: list[RuleResult], comparisons: list[Comparison], *, labelled: bool
) -> Verdict:
    wins = sum(comparison.won for comparison in comparisons)
    ties = sum(comparison.pick == "tie" for comparison in comparisons)
    decision: CaseDecision = "needs_review"
    if wins == len(comparisons):
        decision = "pass"
        summary = f"{'the chosen run' if labelled else 'the candidate'} won in every order"
    elif wins == ties == 0:
        decision = "fail"
        summary = f"{'the rejected run' if labelled else 'the baseline'} won in every order"
    else:
        summary = "the judge called a tie" if ties else "the winner changed with the order or round"
    score = (wins + (0 if labelled else ties / 2)) / len(comparisons)
    return Verdict(
        decision, summary, False, score, score, own, rules, [], PairResult(other, comparisons)
    )
