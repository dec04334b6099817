"""Preference pairs, and which of them are held out."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import digest, structured
from pytest_agentgate.common.text import counted
from pytest_agentgate.grading.comparison import as_labelled
from pytest_agentgate.inputs.dataset import DatasetSpec, iter_cases, load_cases
from pytest_agentgate.inputs.identity import canonical
from pytest_agentgate.inputs.mapping import FieldMap
from pytest_agentgate.inputs.runs import to_run
from pytest_agentgate.inputs.sources import source_rows
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run

# One to hold out, and two to make folds of.
_FEWEST_INPUTS = 3
_ANSWERS = ("output", "trajectory")


@dataclass(frozen=True, slots=True)
class LabelledPair:
    case: Case
    chosen: Run
    rejected: Run
    # Pairs of one group are never parted, and together count as one piece of evidence.
    group: str

    @property
    def buckets(self) -> tuple[Any, Any]:
        """Where each side ran, if `agentgate pairs` made the pair."""
        chosen, rejected = (f"provenance.{side}.bucket" for side in ("chosen", "rejected"))
        return self.case.get(chosen), self.case.get(rejected)

    @property
    def input(self) -> Any:
        return self.chosen.input if self.case.input is None else self.case.input


def input_key(value: Any) -> str:
    """The same for inputs that differ in letter case, spacing or the order of keys."""
    return digest(canonical(_folded(structured(value))), length=12)


def _folded(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _folded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_folded(item) for item in value]
    return " ".join(value.casefold().split()) if type(value) is str else value


def teachable(cases: Iterable[Case], notes: list[str]) -> list[Case]:
    """Without the judge's validation set, which could not test a rubric that was made from it."""
    cases = [case for case in cases if not case.skip]
    kept_apart = [case for case in cases if case.kind == "judge_validation"]
    inputs = {input_key(case.input) for case in kept_apart if case.input is not None}
    usable = [c for c in cases if c.kind != "judge_validation" and input_key(c.input) not in inputs]
    if count := len(cases) - len(usable):
        notes.append(f"left out {counted(count, 'row')} on inputs of the judge's validation set")
    return usable


def load_bad_cases(source: Any, notes: list[str]) -> list[Case]:
    """A dataset of bad cases may mix promoted rows with ones that store no answer."""
    cases: list[Case] = []
    unanswered = 0
    for row in source_rows(source, Path(), FieldMap(None, recorded=True), None):
        try:
            cases += iter_cases(DatasetSpec(source=[row], recorded=True), Path())
        except UsageError:
            if not isinstance(row.data, Mapping) or not row.data.keys().isdisjoint(_ANSWERS):
                raise
            unanswered += 1
    if not cases:
        raise UsageError(f"no row of {source} has the `output` that went wrong; promote them again")
    if unanswered:
        notes.append(f"left out {counted(unanswered, 'bad case')} with no `output`")
    return teachable(cases, notes)


def load_pairs(
    source: Any,
    fields: dict[str, str | None] | None = None,
    group_by: str | None = None,
    notes: list[str] | None = None,
) -> list[LabelledPair]:
    """In an order that does not depend on the file's. What is left out is added to `notes`."""
    notes = [] if notes is None else notes
    cases = load_cases(DatasetSpec(source=source, fields=fields), Path(), pairs=True)
    pairs = [_pair(case, group_by) for case in teachable(map(as_labelled, cases), notes)]
    if (inputs := len({pair.group for pair in pairs})) < _FEWEST_INPUTS:
        raise UsageError(
            f"found {counted(len(pairs), 'pair')} on {counted(inputs, 'distinct input')}, too few "
            "to learn from some and test on others; add pairs or, if pairs that share an input "
            "are independent, pass --group-by id" + "".join(f" ({note})" for note in notes)
        )
    return sorted(pairs, key=lambda pair: (pair.group, pair.case.id))


def _pair(case: Case, group_by: str | None) -> LabelledPair:
    try:
        chosen, rejected = to_run(case["chosen"]), to_run(case["rejected"])
        asked = chosen.input if case.input is None else case.input
        if group_by:
            asked = case.id if group_by == "id" else case[group_by]
    except (UsageError, KeyError) as error:
        raise UsageError(f"{case.file}: case {case.id}: {error.args[0]}") from None
    return LabelledPair(case, chosen, rejected, input_key(case.id if asked is None else asked))


def shuffled(groups: Collection[str], *salt: object) -> list[str]:
    """A random order in which each group keeps its rank as others are added."""
    return sorted(groups, key=lambda group: digest(group, *salt))


def split(
    pairs: Sequence[LabelledPair], share: float, seed: int, trained_on: Collection[str]
) -> tuple[list[LabelledPair], list[LabelledPair]]:
    """The training pairs and the held-out ones. Rows that name their split are obeyed.

    Remembered rules have seen the groups in `trained_on`, so those can test nothing.
    """
    groups = {pair.group for pair in pairs}
    named = {pair.group for pair in pairs if pair.case.split not in (None, "train")}
    fresh = groups.difference(trained_on)
    free = fresh - {pair.group for pair in pairs if pair.case.split == "train"} or fresh
    held = named or set(shuffled(free, seed)[: max(1, round(share * len(groups)))])
    if not held & fresh:
        raise UsageError(
            "earlier runs learnt from every input that could be held out; add pairs on new "
            "inputs, or start afresh with another --memory folder"
        )
    if len(groups - held) < _FEWEST_INPUTS - 1:
        raise UsageError("too few inputs are left to learn from; mark more rows `split: train`")
    tested = held & fresh
    return [p for p in pairs if p.group not in held], [p for p in pairs if p.group in tested]
