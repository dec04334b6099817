"""Which single cases broke, as fresh trials show it.

A case is a suspect because it failed the first pass, so that failure is no evidence. The test
sets its fresh trials alone against the baseline's, and allows for the number of cases that failed.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import comb

from pytest_agentgate.decision import false_alarms
from pytest_agentgate.decision.pairs import Paired

# How many fresh trials a suspect has after each round. Most flaky cases leave at the first.
ROUNDS = (1, 3, 12, 50)
# A case that passed less often than this is tried again only to name it in a blocked run.
_STEADY = 0.75
# In a run that is blocked anyway a name stops nothing, so less evidence will do for one.
_FALSE_NAMES, _ENOUGH_TO_NAME, _FEWEST_TO_NAME = 0.1, 12, 3


@lru_cache(maxsize=4096)
def p_value(passed_before: int, before: int, passed: int, fresh: int) -> float:
    """Fisher's test, made to stay valid though it is read after every trial.

    Each further pass opens another way to a finding, so a result with passes counts for less.
    """
    if not fresh or _still_passes(passed, fresh):
        return 1.0
    passes = passed_before + passed
    ways = [comb(fresh, now) * comb(before, passes - now) for now in range(passed + 1)]
    # Half of the tie can be spared only while a short baseline makes the test coarse.
    spared = ways[-1] / 2 if before <= 8 else 0
    return min(1.0, (1 + 6 * passed) * (sum(ways) - spared) / comb(before + fresh, passes))


def _still_passes(passed: int, fresh: int) -> bool:
    """Such a case is left to the tests of whole groups."""
    return passed > fresh / 8


class CaseTest:
    def __init__(self, pairs: Sequence[Paired]) -> None:
        failed = [pair for pair in pairs if pair.rate_now <= 0.5]
        self._failed = len(failed)
        # A hard failure blocks by itself, and is not worth provoking again.
        self.suspects = [
            pair
            for pair in failed
            if pair.rate_before > 0.5 and not (pair.outcome.hard or pair.outcome.xfail)
        ]

    def confirmed(self, *, blocked: bool) -> list[Paired]:
        """`blocked` says whether another test has found a regression."""
        p_values = {pair: _p_value(pair) for pair in self.suspects}
        sure = self._discoveries(p_values, false_alarms.CASES)
        if not blocked:
            return sure
        tried = {
            pair: p for pair, p in p_values.items() if len(pair.outcome.fresh) >= _FEWEST_TO_NAME
        }
        named = {*sure, *self._discoveries(tried, _FALSE_NAMES)}
        return [pair for pair in self.suspects if pair in named]

    def wanted(self, *, blocked: bool, shards: int = 1) -> dict[Paired, int]:
        """How many fresh trials in all each case should have, if more could still confirm it."""
        # A merge allows for the failures of all shards, so each gathers more than it needs itself.
        enough = false_alarms.CASES / (1 if shards == 1 else 4 * shards)
        sure = set(self._discoveries({pair: _p_value(pair) for pair in self.suspects}, enough))
        most, level = ROUNDS[-1], false_alarms.CASES
        if blocked:
            most, level = _ENOUGH_TO_NAME, _FALSE_NAMES
        at_best = {
            pair: _p_value(pair, failing_up_to=most)
            for pair in self.suspects
            if (blocked or pair.rate_before >= _STEADY) and not only_errs(pair)
        }
        return {
            pair: next(total for total in ROUNDS if total > len(pair.outcome.fresh))
            for pair in self._discoveries(at_best, level)
            if pair not in sure and pair.outcome.repeatable and len(pair.outcome.fresh) < most
        }

    def _discoveries(self, p_values: Mapping[Paired, float], level: float) -> list[Paired]:
        """Benjamini and Hochberg's. If no case broke, there are any with a chance of `level`."""
        ranked = enumerate(sorted(p_values.values()), 1)
        limit = max((p for rank, p in ranked if p <= level * rank / self._failed), default=-1.0)
        return [pair for pair, p in p_values.items() if p <= limit]


def only_errs(pair: Paired) -> bool:
    """One error may be bad luck, so the case is asked again after it."""
    return len(pair.outcome.fresh) > 1 and not pair.outcome.fresh_results[1]


def _p_value(pair: Paired, failing_up_to: int = 0) -> float:
    """With `failing_up_to`: what it would be, if the case failed all its trials up to that many."""
    before = pair.before.passed
    passed, graded = pair.outcome.fresh_results
    if _still_passes(passed, graded):
        return 1.0
    to_come = max(0, failing_up_to - len(pair.outcome.fresh))
    return p_value(sum(before), len(before), passed, graded + to_come)
