"""An always-valid test that can end a run as soon as a regression is certain."""

from pytest_agentgate.decision.false_alarms import EARLY_STOP as ALPHA
from pytest_agentgate.results.outcome import Outcome, SuiteResults
from pytest_agentgate.store.baseline import Baseline, BaselineSuite, standard_of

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
        self._comparable: dict[str, BaselineSuite | None] = {}

    def observe(self, suite: SuiteResults, outcome: Outcome) -> None:
        # A trial on reused replies is no independent draw.
        if outcome.decision == "error" or outcome.reused:
            return
        held = self._held(suite)
        before = held.find(outcome.id) if held else None
        if before is None or before.content != outcome.content:
            return
        change = outcome.passes / len(outcome.trials) - sum(before.passed) / len(before.passed)
        self.pairs += 1
        self._wealth = {bet: wealth * (1 - bet * change) for bet, wealth in self._wealth.items()}
        self.certain = self.certain or sum(self._wealth.values()) >= 1 / ALPHA

    def _held(self, suite: SuiteResults) -> BaselineSuite | None:
        name = suite.plan.name
        if name not in self._comparable:
            held = self._baseline.suites.get(name)
            same = held and held.standard == standard_of(suite)
            self._comparable[name] = held if same else None
        return self._comparable[name]
