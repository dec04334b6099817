"""Cases that passed in the baseline, and now end in errors that `max_error_rate` tolerates.

That allowance is for a provider's bad moments. Fresh trials tell those from a crash that stays.
"""

from collections.abc import Sequence

from pytest_agentgate.decision.pairs import Paired
from pytest_agentgate.results.outcome import SuiteResults
from pytest_agentgate.store.baseline import Baseline

# How many fresh trials a case has after each round. It leaves at the first that is graded.
_ROUNDS = (1, 3, 12)


class NewErrors:
    def __init__(self, baseline: Baseline, suites: Sequence[SuiteResults]) -> None:
        self.suspects: list[Paired] = []
        for suite in suites:
            held = baseline.suites.get(suite.plan.name)
            errors = [case for case in suite.cases if case.decision == "error"]
            # More errors than are allowed stop the run anyway, and may be an outage.
            allowed = suite.plan.thresholds.get("max_error_rate", 0)
            if held is None or not errors or len(errors) / suite.plan.cases > allowed:
                continue
            for case in errors:
                before = held.find(case.id)
                if before and before.content == case.content and any(before.passed):
                    self.suspects.append(Paired(suite.plan.name, case, before))

    def wanted(self) -> dict[Paired, int]:
        """How many fresh trials in all each case should have."""
        return {
            pair: next(total for total in _ROUNDS if total > len(pair.outcome.fresh))
            for pair in self._never_graded()
            if len(pair.outcome.fresh) < _ROUNDS[-1]
        }

    def persistent(self) -> list[Paired]:
        """A budget may end the rounds early, but a single further error is still bad luck."""
        return [pair for pair in self._never_graded() if len(pair.outcome.fresh) >= _ROUNDS[1]]

    def _never_graded(self) -> list[Paired]:
        return [p for p in self.suspects if not (p.rate_now or p.outcome.fresh_results[1])]
