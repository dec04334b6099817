"""An always-valid test that can end a run as soon as a regression is certain."""

from collections.abc import Mapping

from pytest_agentgate.results.outcome import Outcome, SuiteResults
from pytest_agentgate.store.baseline import Baseline, BaselineCase, standard_of

ALPHA = 0.007
# Shares of the stake, by how boldly each bets on a loss. A half suits a drop of 20 points.
_STAKES = {0.2: 0.15, 0.5: 0.85}
# Cases that may be in flight when the test ends the run.
WINDOW = 16


class EarlyStop:
    """Bets on each case doing worse than its baseline.

    For an unchanged agent the bet is fair, so by Ville's inequality the stake grows 1/ALPHA-fold
    with a chance of at most ALPHA, however often it is looked at.
    """

    def __init__(self, baseline: Baseline) -> None:
        self.pairs = 0
        self.certain = False
        self._baseline = baseline
        self._wealth = dict(_STAKES)
        self._comparable: dict[str, Mapping[str, BaselineCase]] = {}

    def observe(self, suite: SuiteResults, outcome: Outcome) -> None:
        if outcome.decision == "error":
            return
        before = self._cases_of(suite).get(outcome.id)
        if before is None or before.content != outcome.content:
            return
        change = outcome.passes / len(outcome.trials) - sum(before.passed) / len(before.passed)
        self.pairs += 1
        self._wealth = {bet: wealth * (1 - bet * change) for bet, wealth in self._wealth.items()}
        self.certain = self.certain or sum(self._wealth.values()) >= 1 / ALPHA

    def _cases_of(self, suite: SuiteResults) -> Mapping[str, BaselineCase]:
        name = suite.plan.name
        if name not in self._comparable:
            held = self._baseline.suites.get(name)
            same = held and held.standard == standard_of(suite)
            self._comparable[name] = held.cases if held and same else {}
        return self._comparable[name]
