"""The root cause of one case, where its record shows one.

A broken check says what went wrong, and seldom why: a banned phrase may come from the prompt, a
document or the model. So a layer is named only by a check that is known to look at that layer.
"""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from pytest_agentgate.common.pii import mask_pii
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.text import clip
from pytest_agentgate.model.grades import CriterionResult, RubricResult
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.model.run import Run, ToolCall
from pytest_agentgate.model.verdict import Fault, Verdict
from pytest_agentgate.model.vocabulary import LAYERS, Cause, Layer

# An agent's exception may come from any layer.
_CULPRITS: dict[str, Cause] = {"judge": "judge", "rule": "test", "test": "test", "fixture": "test"}


class Blame(NamedTuple):
    cause: Cause
    # What happened. Cases that share it and the cause are one group.
    title: str
    explains: tuple[str, ...] = ()
    # The rubric, where the failure rests on nothing but its judge's word.
    judged_by: str | None = None
    # A remedy that is about this very failure.
    action: str = ""


class _Symptom(NamedTuple):
    layer: Layer
    name: str
    # Whether the check is known to look at its layer.
    locates: bool
    step: int | None = None
    # What a rule found in place of what it expected.
    actual: str | None = None
    # Whether a failed tool may be why it broke. No failure makes an agent do what is forbidden.
    needs_success: bool = False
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
    if verdict.agreement and verdict.agreement.decides:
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
    if verdict.decision != "needs_review":
        return _of_failure(verdict)
    for rule in verdict.rules:
        if rule.status == "unknown":
            return _shared("unknown", f"the gate could not check {rule.name}", action=rule.message)
    return _shared("judge", "its evidence is not real, or its samples disagree")


def _of_fault(fault: Fault) -> Blame:
    cause = "environment" if fault.kind == "outage" else _CULPRITS.get(fault.culprit, "unknown")
    return _shared(cause, f"{fault.culprit} error: {_gist(fault.message)}")


def _gist(message: str) -> str:
    """Without what differs from case to case. It is masked first, while a key is still whole."""
    line = mask_pii(redact(message).partition("\n")[0][:1000])
    return clip(re.sub(r"\d{4,}|'[^']*'", "...", line), 100)


def _of_failure(verdict: Verdict) -> Blame:
    if not (symptoms := _symptoms(verdict)):
        return _shared("unknown", "too few trials passed")
    if all(symptom.invented for symptom in symptoms):
        names = tuple(symptom.name for symptom in symptoms)
        return _shared("judge", "it marks runs down on invented quotes", names)
    failed = _unrecovered(verdict.run)
    root = _root(symptoms)
    # A failed call explains the failure only if its error is the very thing that the rule found.
    if (call := failed.get(root.step)) and clip(str(call.error), 400) == root.actual:
        # A tool that broke must be mended, whichever others were out of reach.
        call = next((each for each in failed.values() if not each.unreachable), call)
        unexplained = [s for s in symptoms if s is not root and not s.needs_success]
        if not (call.unreachable and unexplained):
            title = f"the tool {call.name} failed: {_gist(str(call.error))}"
            names = (root.name, *(s.name for s in symptoms if s is not root))
            return _shared("environment" if call.unreachable else "tools", title, names)
        root = _root(unexplained)
    others = tuple(symptom.name for symptom in symptoms if symptom is not root)
    only_judged = all(symptom.judged_by for symptom in symptoms)
    cause = root.layer if _is_shown(root, symptoms, failed) else "unknown"
    return _shared(cause, root.name, others, root.judged_by if only_judged else None)


def _root(symptoms: list[_Symptom]) -> _Symptom:
    return next((symptom for symptom in symptoms if symptom.locates), symptoms[0])


def _symptoms(verdict: Verdict) -> list[_Symptom]:
    """The lowest layer first. Within one, code comes before the judge, and an early step first."""
    found = [
        _Symptom(rule.layer, rule.name, rule.locates, rule.step, rule.actual, rule.needs_success)
        for rule in verdict.rules
        if rule.status == "fail"
    ]
    for rubric in verdict.rubrics:
        if rubric.decision == "fail":
            found += [_symptom(rubric, criterion) for criterion in _failing(rubric)]
    return sorted(
        found, key=lambda s: (LAYERS.index(s.layer), s.judged_by is not None, s.step or math.inf)
    )


def _is_shown(root: _Symptom, symptoms: list[_Symptom], failed: dict[int | None, ToolCall]) -> bool:
    """Whether nothing else in the run offers another explanation."""
    earlier = [call for step, call in failed.items() if (step or 0) < (root.step or math.inf)]
    if not root.locates or any(call.unreachable for call in earlier):
        return False
    # A document may be missing because the tool that retrieves it failed.
    if root.layer == "context" and root.needs_success:
        return not failed
    # The two top layers also go wrong whenever something beneath them does.
    if root.layer in ("reasoning", "business"):
        return not earlier and root is symptoms[0]
    return True


def _unrecovered(run: Run | None) -> dict[int | None, ToolCall]:
    """The failed calls whose tool did not succeed later, by step."""
    calls = run.tool_calls if run else []
    last_success = {call.name: call.step or 0 for call in calls if not call.error}
    return {c.step: c for c in calls if c.error and (c.step or 0) > last_success.get(c.name, 0)}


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
        criterion.locates,
        judged_by=rubric.name if criterion.judged else None,
        invented=bool(quotes) and all(quote.step is None for quote in quotes),
    )
