"""Fits a suite's rubrics to one case: its fields in their text, and its own criteria."""

import re
from collections.abc import Iterator
from dataclasses import replace

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.grading.rubrics import LoadedRubric
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.grades import CriterionResult
from pytest_agentgate.model.rubric import Criterion, Rubric
from pytest_agentgate.model.verdict import Verdict

_PLACEHOLDER = re.compile(r"\{\{\s*case\.([^{}]*?)\s*\}\}")
_ROW = "row"


def named_fields(rubrics: list[LoadedRubric]) -> set[str]:
    """The fields of a case that the rubrics' criteria name."""
    texts = (text for loaded in rubrics for text in _texts(loaded.rubric))
    return {name for text in texts for name in _PLACEHOLDER.findall(text)}


def filled(text: str, case: Case) -> str:
    """With each `{{case.field}}` replaced. What a field holds is never read as a placeholder."""

    def value(match: re.Match[str]) -> str:
        name = match[1]
        standard = {"id": case.id, "input": case.input, "expected": case.expected}
        text = as_text(standard[name] if name in standard else case.get(name))
        if text.strip():
            return text
        known = name in standard or name in case
        remedy = "fill it in" if known else suggestion(name, map(str, case.row))
        raise UsageError(f"case {case.id!r} has nothing for {match[0]} in a criterion; {remedy}")

    return _PLACEHOLDER.sub(value, text)


def rubrics_for(case: Case, rubrics: list[LoadedRubric]) -> list[LoadedRubric]:
    """The row's criteria join the first rubric that calls the judge, so they cost no call."""
    fitted = [_filled_rubric(loaded, case) for loaded in rubrics]
    if not case.criteria:
        return fitted
    place = next((i for i, loaded in enumerate(fitted) if loaded.needs_judge), None)
    # Each must be met. In a rubric they have no weight, so that they can't lift a low score.
    own = [
        Criterion(id=name, description=text, weight=1 if place is None else 0)
        for name, text in zip(_own_ids(case), case.criteria, strict=True)
    ]
    if place is None:
        return [*fitted, LoadedRubric(Rubric(name=_ROW, criteria=own), 1.0, {})]
    fitted[place] = _with_criteria(fitted[place], [*fitted[place].rubric.criteria, *own])
    return fitted


def weightless_criteria(case: Case, verdict: Verdict) -> list[CriterionResult]:
    """The results of the row's criteria, where a rubric's score leaves them out."""
    results = verdict.criteria if case.criteria else {}
    own = (results[name] for name in _own_ids(case) if name in results)
    return [result for result in own if not result.weight]


def _own_ids(case: Case) -> list[str]:
    return [f"{_ROW}_criterion_{number}" for number in range(1, len(case.criteria) + 1)]


def _texts(rubric: Rubric) -> Iterator[str]:
    for criterion in rubric.criteria:
        yield criterion.description
        yield from criterion.bands.values()


def _filled_rubric(loaded: LoadedRubric, case: Case) -> LoadedRubric:
    if not named_fields([loaded]):
        return loaded
    criteria = [
        criterion.model_copy(
            update={
                "description": filled(criterion.description, case),
                "bands": {band: filled(text, case) for band, text in criterion.bands.items()},
            }
        )
        for criterion in loaded.rubric.criteria
    ]
    return _with_criteria(loaded, criteria)


def _with_criteria(loaded: LoadedRubric, criteria: list[Criterion]) -> LoadedRubric:
    return replace(loaded, rubric=loaded.rubric.model_copy(update={"criteria": criteria}))
