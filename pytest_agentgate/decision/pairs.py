"""Pairs each case of a run with its trials in the baseline."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_agentgate.decision.permutation import PairedTrials, Values, lower_tail
from pytest_agentgate.model.regression import CaseChange
from pytest_agentgate.results.outcome import Outcome, SuiteResults, Trial
from pytest_agentgate.store.baseline import BaselineCase, BaselineSuite

_CLEAR_RISE = 0.001


class Measure(NamedTuple):
    """Whether a trial passed, its score, or its score in one layer."""

    scored: bool = False
    layer: str | None = None

    def of_baseline(self, case: BaselineCase) -> Values:
        if self.layer:
            return tuple(case.layers.get(self.layer, ()))
        return tuple(case.scores if self.scored else case.passed)

    def of_trials(self, trials: Sequence[Trial | None]) -> Values:
        if self.layer:
            key = ("layer", self.layer)
            return tuple([round(t.parts[key], 4) for t in trials if t and key in t.parts])
        if self.scored:
            return tuple([round(t.score, 4) for t in trials if t])
        return tuple([t.passed for t in trials if t])


PASSED, SCORE = Measure(), Measure(scored=True)


@dataclass(slots=True, eq=False)
class Paired:
    suite: str
    outcome: Outcome
    before: BaselineCase
    # Where model replies were reused: the numbers of the trials that differ from the baseline's.
    reached: list[int] | None = None
    # Whether a trial that passed now fails on the very same model replies.
    fails_on_same_replies: bool = False
    measures_judge: bool = False
    rate_before: float = field(init=False)
    rate_now: float = field(init=False)

    def __post_init__(self) -> None:
        self.rate_before = sum(self.before.passed) / len(self.before.passed)
        self.rate_now = self.outcome.passes / len(self.outcome.trials)

    @property
    def entry(self) -> CaseChange:
        return CaseChange(self.suite, self.outcome.id, self.outcome.summary)

    @property
    def newly_failing(self) -> bool:
        failing = self.outcome.decision != "pass" and self.rate_now < self.rate_before
        return failing and self.rate_before > 0.5

    @property
    def newly_fixed(self) -> bool:
        passing = self.outcome.decision == "pass" and self.rate_now > self.rate_before
        return passing and self.rate_before <= 0.5

    def values(self, measure: Measure, fresh: int = 0) -> tuple[Values, Values]:
        """Before and after, with the first `fresh` of the fresh trials."""
        before, trials = measure.of_baseline(self.before), self.outcome.trials
        if fresh:
            return before, measure.of_trials([*trials, *self.outcome.fresh[:fresh]])
        if self.reached and len(before) == len(self.before.passed):
            # A reached trial starts as its stored twin did, so only that twin is a fair match.
            twins = tuple([before[number] for number in self.reached])
            return twins, measure.of_trials([trials[number] for number in self.reached])
        return before, measure.of_trials(trials)


@dataclass(slots=True)
class SuitePairs:
    results: SuiteResults
    pairs: list[Paired] = field(default_factory=list)
    # Those that got the baseline's own model replies, with the same result.
    unreached: list[Paired] = field(default_factory=list)
    new: list[Outcome] = field(default_factory=list)
    edited: list[Outcome] = field(default_factory=list)


def pair_suite(results: SuiteResults, held: BaselineSuite | None) -> SuitePairs:
    """A case in error is left out, as is one that its fault never reached. They say nothing."""
    found = SuitePairs(results)
    for outcome in results.cases:
        if outcome.decision == "error" or outcome.excuse == "unreached":
            continue
        before = held.find(outcome.id) if held else None
        if before is None:
            found.new.append(outcome)
        elif before.content != outcome.content:
            found.edited.append(outcome)
        else:
            pair = Paired(results.plan.name, outcome, before)
            pair.measures_judge = results.plan.grading.measures_judge
            if outcome.reused and any(before.replies):
                _compare_replies(pair)
            (found.unreached if pair.reached == [] else found.pairs).append(pair)
    return found


def clearly_rose(pairs: Sequence[Paired], *, above_accepted: bool = False) -> bool:
    """The bar is high, since a lucky run that became the level would stop the next ones."""
    turned_round: Counter[PairedTrials] = Counter()
    for pair in pairs:
        level = pair.before.accepted if above_accepted else None
        before = PASSED.of_baseline(level or pair.before)
        turned_round[1.0, PASSED.of_trials(pair.outcome.trials), before] += 1
    return lower_tail(turned_round).p_value <= _CLEAR_RISE


def _compare_replies(pair: Paired) -> None:
    before, outcome = pair.before, pair.outcome
    pair.reached = []
    twins = zip(outcome.trials, outcome.replies, before.replies, strict=False)
    for number, (trial, replies, replies_before) in enumerate(twins):
        same_replies = replies is not None and replies == replies_before
        passed, score = before.passed[number], before.scores[number]
        if not same_replies or (trial.passed, round(trial.score, 4)) != (passed, score):
            pair.reached.append(number)
        if same_replies and passed and not trial.passed:
            pair.fails_on_same_replies = True
