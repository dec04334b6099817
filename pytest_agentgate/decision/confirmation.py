"""Plans the rounds of fresh trials, within their budget."""

from collections.abc import Sequence

from pytest_agentgate.common.settings import Settings
from pytest_agentgate.decision.comparison import Comparison
from pytest_agentgate.results.outcome import Outcome, SuiteResults

# By default, as a multiple of the run's own trials, and at the least.
_BUDGET, _LEAST_BUDGET = 3, 300
_MOST_ROUNDS = 8


class Confirmation:
    def __init__(
        self, comparison: Comparison, suites: Sequence[SuiteResults], settings: Settings
    ) -> None:
        self.comparison = comparison
        self._shards = settings.shard[1] if settings.shard else None
        outcomes = [outcome for suite in suites for outcome in suite.outcomes.values()]
        trials = sum(len(outcome.trials) for outcome in outcomes)
        budget = max(_BUDGET * trials, _LEAST_BUDGET)
        if settings.confirm_budget is not None:
            budget = int(settings.confirm_budget * trials)
        # A resumed run has spent some of it already.
        self._left = budget - sum(len(outcome.fresh) for outcome in outcomes)
        self._rounds = 0
        self.out_of_budget = False

    def next_round(self) -> list[tuple[str, Outcome, int]]:
        """Each case to run again, with its suite and the number of trials. Empty at the end."""
        self._rounds += 1
        if self._rounds > _MOST_ROUNDS:
            return []
        *groups, cases = self.comparison.wanted(self._shards)
        planned: dict[tuple[str, str], tuple[Outcome, int]] = {}
        self.out_of_budget = False

        def lacking(suite: str, outcome: Outcome, total: int) -> int:
            _, coming = planned.get((suite, outcome.id), (outcome, 0))
            return max(0, total - len(outcome.fresh) - coming) if outcome.repeatable else 0

        def plan(suite: str, outcome: Outcome, count: int) -> None:
            if count:
                _, coming = planned.get((suite, outcome.id), (outcome, 0))
                planned[suite, outcome.id] = outcome, coming + count
                self._left -= count

        # A group's round is of use only if all its cases get it.
        for group in groups:
            needs = {pair: lacking(pair.suite, pair.outcome, n) for pair, n in group.items()}
            if sum(needs.values()) > self._left:
                self.out_of_budget = True
                continue
            for pair, count in needs.items():
                plan(pair.suite, pair.outcome, count)
        # Single cases share what is left, and the surest in the baseline come first.
        waiting = sorted(cases, key=lambda pair: -pair.rate_before)
        share = max(1, self._left // max(1, len(waiting)))
        fits = sum(lacking(p.suite, p.outcome, cases[p]) for p in waiting) <= self._left
        self.out_of_budget |= not fits
        for pair in waiting:
            count = lacking(pair.suite, pair.outcome, cases[pair])
            plan(pair.suite, pair.outcome, count if fits else max(0, min(count, share, self._left)))
        return [(suite, outcome, count) for (suite, _), (outcome, count) in planned.items()]
