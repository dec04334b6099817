"""The root cause of one case: its lowest failing layer, unless the judge or the world failed."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from pytest_agentgate.model.grades import CriterionResult, RubricResult
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.model.verdict import Fault, Verdict
from pytest_agentgate.model.vocabulary import LAYERS, Cause, Layer

_OUTAGE = re.compile(
    r"time[d ]*out|no answer|not answering|connect|unavailable|unreachable|rate.?limit|"
    r"too many requests|bad gateway|(HTTP|status|code)\W*(40[1-3]|429|5\d\d)\b|超时|不可用",
    re.IGNORECASE,
)
_CULPRITS: dict[str, Cause] = {"agent": "tools", "judge": "judge", "rule": "test", "test": "test"}


class Blame(NamedTuple):
    cause: Cause
    title: str
    explains: tuple[str, ...] = ()
    # The rubric, where the failure rests on nothing but its judge's word.
    judged_by: str | None = None


class _Symptom(NamedTuple):
    layer: Layer
    name: str
    judged_by: str | None = None
    invented: bool = False


# Many cases share one blame, and a large run keeps one for each.
_shared = lru_cache(maxsize=4096)(Blame)


def blame(case: CaseRecord) -> Blame:
    trials = [*case.trials, *(trial for attempt in case.attempts for trial in attempt)]
    verdict = next(
        (t for t in trials if (t.decision, t.hard) == (case.decision, case.hard)), trials[0]
    )
    if verdict.error and verdict.decision == "error":
        return _of_fault(verdict.error)
    if verdict.agreement:
        return _shared("judge", "it disagrees with gold labels")
    if verdict.pair and not verdict.hard:
        picks = {comparison.pick for comparison in verdict.pair.comparisons}
        if picks in ({"first"}, {"second"}):
            return _shared("judge", f"position bias: it picks whichever run is shown {picks.pop()}")
        return _shared(
            "judge",
            "it prefers the rejected run"
            if case.decision == "fail"
            else "it cannot tell the runs apart",
        )
    if verdict.decision == "needs_review":
        return _shared("judge", "its evidence is not real, or its samples disagree")
    return _of_failure(verdict)


def _of_fault(fault: Fault) -> Blame:
    gist = re.sub(r"\d{4,}|'[^']*'", "...", fault.message.partition("\n")[0])[:100]
    outage = fault.culprit in ("agent", "judge") and _OUTAGE.search(fault.message)
    cause = "environment" if outage else _CULPRITS.get(fault.culprit, "environment")
    return _shared(cause, f"{fault.culprit} error: {gist}")


def _of_failure(verdict: Verdict) -> Blame:
    broken = [rule for rule in verdict.rules if rule.status == "fail"]
    # A later step cannot explain an earlier one.
    broken.sort(key=lambda rule: math.inf if rule.step is None else rule.step)
    symptoms = [_Symptom(rule.layer, rule.name) for rule in broken]
    for rubric in verdict.rubrics:
        if rubric.decision == "fail":
            symptoms += [_symptom(rubric, criterion) for criterion in _failing(rubric)]
    if not symptoms:
        return _shared("reasoning", "too few trials passed")
    # What code found comes before what a judge said, within a layer.
    root, *others = sorted(symptoms, key=lambda s: (LAYERS.index(s.layer), s.judged_by is not None))
    names = tuple(symptom.name for symptom in (root, *others))
    if all(symptom.invented for symptom in symptoms):
        return _shared("judge", "it marks runs down on invented quotes", names)
    for call in verdict.run.tool_calls if verdict.run else ():
        if call.error and _OUTAGE.search(str(call.error)):
            return _shared("environment", f"the tool {call.name} could not be reached", names)
    only_judged = all(symptom.judged_by for symptom in symptoms)
    return _shared(root.layer, root.name, names[1:], root.judged_by if only_judged else None)


def _failing(rubric: RubricResult) -> list[CriterionResult]:
    """A few lost points in a low layer do not explain a failure above it."""
    lost = [c for c in rubric.criteria if c.score < 1]
    lost.sort(key=lambda criterion: criterion.weight * (criterion.score - 1))
    return [c for c in lost if c.critical or (c.weight and c.score < 0.5)] or lost[:1]


def _symptom(rubric: RubricResult, criterion: CriterionResult) -> _Symptom:
    quotes = criterion.evidence if criterion.judged else []
    return _Symptom(
        criterion.layer,
        f"{rubric.name}.{criterion.id}",
        rubric.name if criterion.judged else None,
        invented=bool(quotes) and all(quote.step is None for quote in quotes),
    )
