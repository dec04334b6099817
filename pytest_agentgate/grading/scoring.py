"""The arithmetic from bands to a verdict. The judge does none of it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean, median_low, stdev
from typing import NamedTuple

from pytest_agentgate.common.text import clip
from pytest_agentgate.grading.rubrics import LoadedRubric
from pytest_agentgate.grading.rule_results import describe_rule
from pytest_agentgate.judge.evidence import Passages
from pytest_agentgate.judge.prompts import Grades
from pytest_agentgate.model.grades import CriterionResult, Quote, RubricResult
from pytest_agentgate.model.rubric import Criterion, Rubric
from pytest_agentgate.model.rule_result import RuleResult
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.model.vocabulary import DEFAULT_DIMENSION, CaseDecision
from pytest_agentgate.results.metrics import DIGITS


class Mark(NamedTuple):
    """What one set of bands comes to."""

    score: float
    missed_critical: list[str]
    passes: bool


def mark(loaded: LoadedRubric, bands: Mapping[str, int], measured: Mapping[str, float]) -> Mark:
    """`measured` holds the scores that code gave, which need not be a band's."""
    criteria = loaded.rubric.criteria
    earned = sum(c.weight * measured.get(c.id, c.scaled(bands[c.id])) for c in criteria)
    score = round(earned / sum(c.weight for c in criteria), DIGITS)
    missed = [c.id for c in criteria if c.critical and bands[c.id] != c.top]
    return Mark(score, missed, score >= loaded.min_score and not missed)


def score_rubric(
    loaded: LoadedRubric,
    coded: Mapping[str, RuleResult],
    samples: Sequence[Grades],
    passages: Passages,
) -> RubricResult:
    """`coded` holds the code-scored criteria's results, and `samples` the judge's replies."""
    rubric = loaded.rubric
    results = [
        _coded(c, coded[c.id]) if c.id in coded else _judged(c, samples, passages)
        for c in rubric.criteria
    ]
    fixed = {result.id: result.band for result in results}
    measured = {result.id: result.score for result in results if not result.judged}
    marks = [
        mark(loaded, fixed | {name: g.band for name, g in sample.by_criterion.items()}, measured)
        for sample in samples or [Grades({})]
    ]
    scores = [m.score for m in marks]
    score = round(fmean(scores), DIGITS)
    coverage, unfounded = _evidence(rubric, results)
    hard = all(m.missed_critical for m in marks)
    decision: CaseDecision = "needs_review"
    if hard:
        missed = next(result for result in results if result.id == marks[0].missed_critical[0])
        decision, summary = (
            "fail",
            f"critical criterion {missed.id} is not met: {missed.explanation}",
        )
    elif not any(m.passes for m in marks):
        weakest = max(results, key=lambda result: result.weight * (1 - result.score))
        decision = "fail"
        summary = f"score {score:.3g} is below {loaded.min_score:g}; weakest: {weakest.id}"
    elif not all(m.passes for m in marks):
        summary = (
            f"the samples fall on both sides of the pass mark: {[round(s, 2) for s in scores]}"
        )
    elif unfounded:
        summary = f"no real quote supports the critical criterion {unfounded[0]}"
        summary += _objection([result for result in results if result.id == unfounded[0]])
    elif coverage < rubric.min_evidence_coverage:
        summary = f"real quotes support {coverage:.0%} of the credit{_objection(results)}"
    else:
        decision, summary = "pass", f"score {score:.3g}"
    scenarios = Counter(sample.scenario_type for sample in samples)
    return RubricResult(
        name=rubric.name,
        version=rubric.version,
        decision=decision,
        hard=hard,
        score=score,
        min_score=loaded.min_score,
        criteria=results,
        summary=clip(f"{rubric.name}: {summary}", 300),
        evidence_coverage=coverage,
        sample_scores=scores,
        spread=stdev(scores) if len(scores) > 1 else 0.0,
        scenario_type=scenarios.most_common(1)[0][0] if samples else None,
    )


def _coded(criterion: Criterion, result: RuleResult) -> CriterionResult:
    met = result.status == "pass"
    return CriterionResult(
        criterion.id,
        criterion.top if met else criterion.bottom,
        float(met) if result.value is None else result.value,
        criterion.weight,
        criterion.critical,
        judged=False,
        layer=result.layer,
        dimension=result.dimension,
        explanation=f"{result.name} holds" if met else describe_rule(result),
        evidence=[Quote(result.actual, result.step)] if result.actual and result.step else [],
        locates=criterion.layer is not None or result.locates,
    )


def _judged(criterion: Criterion, samples: Sequence[Grades], passages: Passages) -> CriterionResult:
    grades = [sample.by_criterion[criterion.id] for sample in samples]
    band = median_low(grade.band for grade in grades)
    quotes = dict.fromkeys(quote for grade in grades for quote in grade.quotes)
    layer = criterion.layer or "reasoning"
    return CriterionResult(
        criterion.id,
        band,
        round(fmean(criterion.scaled(grade.band) for grade in grades), DIGITS),
        criterion.weight,
        criterion.critical,
        judged=True,
        layer=layer,
        dimension=criterion.dimension or DEFAULT_DIMENSION[layer],
        explanation=next(grade.reason for grade in grades if grade.band == band),
        evidence=[passages.check(quote) for quote in quotes],
        locates=criterion.layer is not None,
    )


def _evidence(rubric: Rubric, results: Sequence[CriterionResult]) -> tuple[float, list[str]]:
    """The weighted share of judged credit with a real quote, and critical criteria with none."""
    needed = supported = 0.0
    unfounded = []
    for criterion, result in zip(rubric.criteria, results, strict=True):
        if not result.judged or result.score == 0:
            continue
        real = any(quote.supports for quote in result.evidence)
        required = criterion.evidence == "required"
        if required:
            needed += criterion.weight
            supported += criterion.weight if real else 0
        if criterion.critical and not real and (required or result.evidence):
            unfounded.append(criterion.id)
    return round(supported / needed, DIGITS) if needed else 1.0, unfounded


def _objection(results: Sequence[CriterionResult]) -> str:
    """What is wrong with the first quote that is no evidence."""
    for quote in (quote for result in results for quote in result.evidence):
        if quote.objection:
            return f"; {clip(quote.text, 60)!r}: {quote.objection}"
    return "; a quote is absent"


def scored_verdict(run: Run, rules: list[RuleResult], rubrics: list[RubricResult]) -> Verdict:
    """The verdict on a run whose hard rules hold. The worst rubric decides."""
    if not rubrics:
        return Verdict(
            "pass", "all rules hold", final_score=1.0, raw_weighted_score=1.0, run=run, rules=rules
        )
    order = ("fail", "needs_review", "pass")
    worst = min(rubrics, key=lambda result: (not result.hard, order.index(result.decision)))
    raw = round(fmean(result.score for result in rubrics), DIGITS)
    final = 0.0 if worst.hard else raw
    return Verdict(
        worst.decision,
        worst.summary,
        hard=worst.hard,
        final_score=final,
        raw_weighted_score=raw,
        run=run,
        rules=rules,
        rubrics=rubrics,
    )


def fail_hard(verdict: Verdict) -> Verdict:
    """Make `verdict` the failure that its broken rules call for, whatever else it holds."""
    broken = [
        describe_rule(rule) for rule in verdict.rules if rule.status == "fail" and not rule.soft
    ]
    more = f" (and {len(broken) - 1} more)" if len(broken) > 1 else ""
    verdict.decision, verdict.hard, verdict.final_score = "fail", True, 0.0
    verdict.summary = clip(broken[0], 300) + more
    return verdict
