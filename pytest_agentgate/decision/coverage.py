"""What a run no longer checks, or checks by another standard, since its baseline."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from pytest_agentgate.decision.pairs import SuitePairs
from pytest_agentgate.inputs.identity import id_without_words
from pytest_agentgate.model.record import RunEvents
from pytest_agentgate.model.regression import Loss, LossKind
from pytest_agentgate.model.vocabulary import NEVER_TOLERATED
from pytest_agentgate.results.outcome import SuiteResults
from pytest_agentgate.store.baseline import (
    Baseline,
    BaselineSuite,
    own_rules,
    standard_of,
    thresholds_of,
)

# Where these are not stated, they are at their strictest.
_STRICT_UNLESS_STATED = ("max_error_rate", "min_passes")


def lost_suites(
    baseline: Baseline, suites: Sequence[SuiteResults], events: RunEvents, root: Path
) -> Iterator[Loss]:
    """A suite that the user's own selection left out is not lost."""
    collected = {suite.plan.name: suite for suite in suites}
    for name in sorted(baseline.suites):
        file = name.partition("::")[0]
        suite = collected.get(name)
        if file in events.skipped_files or (suite and not suite.outcomes and _skips(suite, events)):
            yield Loss(name, "skipped_suite", "", "the suite was skipped")
        elif suite is None and (not (root / file).exists() or _searched(name, events.searched)):
            yield Loss(name, "deleted_suite", "", "the suite was deleted or renamed")
        elif suite and (filters := _new_filters(baseline.suites[name], suite, events)):
            text = f"the project's settings now select by {filters}, and cases were left out"
            yield Loss(name, "selection", filters, text)


def _new_filters(held: BaselineSuite, suite: SuiteResults, events: RunEvents) -> str:
    """A filter that is committed leaves its cases out of every run, unlike one that is typed."""
    before, now = held.standing_selection, suite.plan.standing_selection
    if before is None or not now or now == before or events.stopped:
        return ""
    chosen = len(suite.outcomes) + events.skipped.get(suite.plan.name, 0)
    return ", ".join(now) if chosen < suite.plan.cases else ""


def _skips(suite: SuiteResults, events: RunEvents) -> bool:
    return suite.plan.cases == 0 or suite.plan.name in events.skipped


def _searched(suite: str, places: Sequence[str]) -> bool:
    file = PurePosixPath(suite.partition("::")[0])
    return any(
        file.is_relative_to(place) or suite.startswith((f"{place}::", f"{place}["))
        for place in places
    )


def losses(held: BaselineSuite, paired: SuitePairs, events: RunEvents) -> Iterator[Loss]:
    suite = paired.results

    def loss(kind: LossKind, subject: str, text: str) -> Loss:
        return Loss(suite.plan.name, kind, subject, text)

    if held.standard != (standard := standard_of(suite)):
        yield loss("standard", standard, "changed standard: the rubric or judge is another")
    now = thresholds_of(suite)
    for name, old in (
        {"max_error_rate": 0, "min_passes": suite.plan.repeat} | held.thresholds
    ).items():
        new = now.get(name)
        if new is None and name not in _STRICT_UNLESS_STATED and (old or name.startswith("max_")):
            yield loss("threshold", f"{name} dropped", f"{name} was dropped; it was {old}")
        elif new is not None and _is_looser(name, new, old):
            yield loss("threshold", f"{name}={new}", f"{name} was loosened from {old} to {new}")
    rules = {rule.name: rule for rule in suite.plan.rules}
    for name in held.rules:
        if name not in rules:
            yield loss("rule", name, f"the rule {name} was dropped or changed")
        elif name not in held.soft_rules and all(
            r.soft for r in suite.plan.rules if r.name == name
        ):
            yield loss("rule", f"{name} made soft", f"the hard rule {name} was made soft")

    for case_id in missing_cases(held, suite, events):
        yield loss("deleted_case", case_id, f"case {case_id} was deleted, renamed or skipped")
    for outcome in paired.edited:
        earlier = held.find(outcome.id)
        if earlier and set(earlier.own_rules).difference(own_rules(outcome, suite.plan)):
            text = f"a rule of case {outcome.id} was dropped or changed"
            yield loss("rule", f"{id_without_words(outcome.id)} as {outcome.content}", text)
        if outcome.excuse:
            text = f"case {outcome.id} was edited, and its failure is excused"
            yield loss("excused_case", id_without_words(outcome.id), text)
    for pair in (*paired.pairs, *paired.unreached):
        outcome, before = pair.outcome, pair.before
        if outcome.excuse == "xfail" and not before.xfail and pair.rate_before > 0:
            text = f"case {outcome.id} passed, and is now an xfail"
            yield loss("excused_case", id_without_words(outcome.id), text)
        elif before.risk and outcome.kind not in NEVER_TOLERATED:
            text = f"case {outcome.id} is no longer of a kind that must pass"
            yield loss("excused_case", id_without_words(outcome.id), text)
    if len(paired.edited) > len(held.cases) / 2:
        text = f"{len(paired.edited)} of {len(held.cases)} cases were edited, and are not compared"
        yield loss("edited_cases", suite.plan.dataset_version, text)


def missing_cases(held: BaselineSuite, suite: SuiteResults, events: RunEvents) -> list[str]:
    """The baseline's cases that have no result, though no selection left any case out."""
    if len(suite.outcomes) + events.skipped.get(suite.plan.name, 0) < suite.plan.cases:
        return []
    absent = {id_without_words(key) for key in held.cases.keys() - suite.outcomes.keys()}
    return sorted(absent and absent - {id_without_words(case_id) for case_id in suite.outcomes})


def _is_looser(name: str, new: object, old: object) -> bool:
    if isinstance(new, int | float) and isinstance(old, int | float):
        return new > old if name.startswith("max_") else new < old
    return isinstance(new, dict) and isinstance(old, dict) and new["min_lift"] < old["min_lift"]
