"""Sets the variants of a parametrized suite side by side."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from pytest_agentgate.decision.paired_test import PairedSample
from pytest_agentgate.decision.pairs import PASSED, SCORE, Measure
from pytest_agentgate.model.metrics import Estimate
from pytest_agentgate.model.variants import Variant, VariantTable
from pytest_agentgate.results.metrics import effort, measure
from pytest_agentgate.results.outcome import SuiteResults


def variants_of(names: Iterable[str]) -> dict[str, dict[str, str]]:
    """The full name of each variant, by its suite and its parameters."""
    found: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        file, separator, test = name.partition("::")
        plain, bracket, parameters = test.partition("[")
        if bracket and parameters.endswith("]"):
            found[file + separator + plain][parameters[:-1]] = name
    return dict(found)


def variant_tables(suites: Sequence[SuiteResults]) -> list[VariantTable]:
    ran = {suite.plan.name: suite for suite in suites if suite.outcomes}
    tables = []
    for suite, names in variants_of(ran).items():
        if len(names) > 1:
            first = ran[next(iter(names.values()))]
            rows = [_variant(label, ran[name], first) for label, name in names.items()]
            tables.append(VariantTable(suite, rows))
    return tables


def _variant(label: str, suite: SuiteResults, first: SuiteResults) -> Variant:
    cases = suite.own_cases
    metrics = measure(cases)
    variant = Variant(label, len(cases), metrics.pass_rate, metrics.mean_score, effort(cases))
    if suite is not first:
        variant.pass_rate_change = _change(first, suite, PASSED)
        variant.score_change = _change(first, suite, SCORE)
    return variant


def _change(first: SuiteResults, other: SuiteResults, of: Measure) -> Estimate | None:
    pairs = [
        (case.weight, of.of_trials(before.trials), of.of_trials(case.trials))
        for case in other.own_cases
        if (before := first.outcomes.get(case.id))
        and before.content == case.content
        and "error" not in (before.decision, case.decision)
    ]
    return PairedSample.of(pairs).change if pairs else None
