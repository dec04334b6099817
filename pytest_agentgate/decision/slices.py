"""Whether a group of cases got worse: all of them, or a suite, a tag or a layer.

Each test looks up to three times: after the first pass, and after two rounds of fresh trials of
all its cases. It asks for a round only while it is unclear.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pytest_agentgate.decision import false_alarms
from pytest_agentgate.decision.paired_test import PairedSample
from pytest_agentgate.decision.pairs import PASSED, SCORE, Measure, Paired
from pytest_agentgate.decision.permutation import PairedTrials, Tail, lower_tail
from pytest_agentgate.model.regression import Difference

OVERALL, WEIGHTED = "overall", ", weighted"
# The shares of a test's false alarms: for each of the two early looks, and for the last.
_EARLY, _LAST = 0.05, 0.9
# Above these mid-p values the first and the second look end the test with no finding, which can
# only lower its false alarms.
_UNCLEAR = (0.12, 0.06)
_FULL_WORTH = false_alarms.OVERALL - false_alarms.EARLY_STOP
# A large drop gets fresh trials up to the first mid-p. Without them it stops a run up to the
# second, which leaves room within 5% for the other tests.
_LARGE_DROP, _UNUSUAL, _ALARMING = 0.2, 0.065, 0.04
# So many lost cases, with none gained, are alarming even against one trial, at a mid-p of 1/16.
_LOST_CASES = 3
# A smaller tag or layer is not worth its share of the false alarms.
_FEWEST_PAIRS = 10


class Look(NamedTuple):
    tail: Tail
    # How many fresh trials of each case it rests on, and how many the next look would.
    fresh: int
    wanted: int | None


@dataclass(eq=False)
class Slice:
    scope: str
    pairs: Sequence[Paired]
    measure: Measure = PASSED
    weighted: bool = False
    # Whether `pairs` hold the last accepted level, and not the latest baseline.
    against_accepted: bool = False
    # Whether it is the whole run or a whole suite.
    whole: bool = True
    alpha: float = 0.0
    # Its share of the run's cases, which is what a round of it costs.
    cost: float = 1.0
    _tails: dict[int, Tail] = field(default_factory=dict)

    def look(self) -> Look:
        """The last look that the trials at hand allow."""
        live = [pair.outcome for pair in self.pairs if pair.outcome.repeatable]
        at_hand = min((len(outcome.fresh) for outcome in live), default=0)
        # A few cases need several trials each to show anything, and those are cheap.
        step = max(len(self.pairs[0].outcome.trials), min(3, 60 // len(self.pairs)))
        # A test with a small share of the false alarms is seldom worth a costly round.
        worth = min(1.0, self.alpha / self.cost / _FULL_WORTH)
        for fresh, limit in zip((0, step), _UNCLEAR, strict=True):
            tail = self._tail(fresh)
            unclear = tail.mid_p <= limit * worth or (not fresh and self.fell_far)
            if tail.p_value <= _EARLY * self.alpha or not unclear or not live:
                return Look(tail, fresh, None)
            if at_hand < fresh + step:
                return Look(tail, fresh, fresh + step)
        return Look(self._tail(2 * step), 2 * step, None)

    @property
    def regressed(self) -> bool:
        return self.look().tail.p_value <= _LAST * self.alpha

    @property
    def fell_far(self) -> bool:
        """Whether the first pass shows a drop that is worth fresh trials at any cost."""
        unusual = self.whole and self._tail(0).mid_p <= _UNUSUAL
        return unusual and self.sample.change.value <= -_LARGE_DROP

    @property
    def alarming(self) -> bool:
        """Whether the first pass shows a drop that must not pass without fresh trials."""
        if not self.fell_far:
            return False
        changes = [pair.rate_now - pair.rate_before for pair in self.pairs]
        only_lost = changes.count(-1) >= _LOST_CASES and max(changes) <= 0
        return only_lost or self._tail(0).mid_p <= _ALARMING

    @cached_property
    def sample(self) -> PairedSample:
        """Of the first pass alone: fresh trials follow bad luck, so they would bias a figure."""
        return PairedSample.of(self._trials(0))

    def difference(self) -> Difference:
        sample, look = self.sample, self.look()
        return Difference(
            self.scope + (WEIGHTED if self.weighted else ""),
            "score" if self.measure.scored else "pass_rate",
            sample.cases,
            round(sample.baseline, 9),
            sample.change,
            look.tail.p_value,
            _LAST * self.alpha,
            look.tail.p_value <= _LAST * self.alpha,
            fresh_trials=look.fresh,
            against="accepted" if self.against_accepted else "latest",
        )

    def _tail(self, fresh: int) -> Tail:
        if fresh not in self._tails:
            self._tails[fresh] = lower_tail(Counter(self._trials(fresh)))
        return self._tails[fresh]

    def _trials(self, fresh: int) -> list[PairedTrials]:
        heaviest = max(pair.outcome.weight for pair in self.pairs) if self.weighted else None
        return [
            (pair.outcome.weight / heaviest if heaviest else 1.0, *pair.values(self.measure, fresh))
            for pair in self.pairs
        ]


def slices_of(
    pairs: Sequence[Paired], accepted: Sequence[Paired], *, early_stop: bool = False
) -> list[Slice]:
    """The overall pass rate comes first. It ignores weights, so that none can hide a drop."""
    overall, *others = _of_run_and_suites(pairs)
    overall.alpha = false_alarms.OVERALL - (false_alarms.EARLY_STOP if early_stop else 0)
    others += _of_tags_and_layers(pairs)
    drifts = _of_run_and_suites(accepted) if accepted else []
    for group, alpha in ((others, false_alarms.SLICES), (drifts, false_alarms.ACCEPTED_LEVEL)):
        for one in group:
            one.alpha = alpha / len(group)
            one.cost = len(one.pairs) / max(len(pairs), len(accepted))
            one.against_accepted = group is drifts
    return [overall, *others, *drifts]


def _of_run_and_suites(pairs: Sequence[Paired]) -> list[Slice]:
    suites = defaultdict(list)
    for pair in pairs:
        suites[f"suite {pair.suite}"].append(pair)
    # Suites that measure a judge stay out of the agent's figures, unless there is no other.
    of_agent = [pair for pair in pairs if not pair.measures_judge] or pairs
    groups = {OVERALL: of_agent, **(suites if len(suites) > 1 else {})}
    found = []
    for scope, members in groups.items():
        weightings = [False]
        if len({pair.outcome.weight for pair in members}) > 1:
            weightings.append(True)
        found += [Slice(scope, members, m, w) for w in weightings for m in _measures(members)]
    return found


def _of_tags_and_layers(pairs: Sequence[Paired]) -> list[Slice]:
    tags, layers = defaultdict(list), defaultdict(list)
    for pair in pairs:
        for tag in pair.outcome.tags:
            tags[tag].append(pair)
        for layer in pair.before.layers:
            if all(pair.values(Measure(scored=True, layer=layer))):
                layers[layer].append(pair)
    found = [
        Slice(f"tag {tag}", members, measure, whole=False)
        for tag, members in sorted(tags.items())
        if _FEWEST_PAIRS <= len(members) < len(pairs)
        for measure in _measures(members)
    ]
    return found + [
        Slice(f"layer {layer}", members, Measure(scored=True, layer=layer), whole=False)
        for layer, members in sorted(layers.items())
        if len(members) >= _FEWEST_PAIRS and len(layers) > 1
    ]


def _measures(pairs: Sequence[Paired]) -> list[Measure]:
    """The score is tested only where it says more than the pass does."""
    for pair in pairs:
        if pair.before.scores != pair.before.passed:
            return [PASSED, SCORE]
        for trial in pair.outcome.trials:
            if trial.score != trial.passed:
                return [PASSED, SCORE]
    return [PASSED]
