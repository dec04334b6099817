"""The tests of a run against its baseline, and the fresh trials that they still need."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_agentgate.common.settings import Settings
from pytest_agentgate.decision.case_test import CaseTest
from pytest_agentgate.decision.coverage import losses, lost_suites
from pytest_agentgate.decision.new_errors import NewErrors
from pytest_agentgate.decision.pairs import Paired, SuitePairs, pair_suite
from pytest_agentgate.decision.slices import slices_of
from pytest_agentgate.model.record import RunEvents
from pytest_agentgate.model.regression import Loss
from pytest_agentgate.results.outcome import SuiteResults
from pytest_agentgate.store.baseline import Baseline

# A suite of this many cases in which nothing passes is never a pass. So that bad luck is not
# taken for that, each of its cases gets this many fresh trials first.
_COLLAPSE_CASES, _COLLAPSE_ROUNDS = 5, (3, 12)


class Comparison:
    """Made after the first pass. It reads the outcomes' fresh trials as they arrive."""

    def __init__(
        self,
        baseline: Baseline,
        suites: Sequence[SuiteResults],
        settings: Settings,
        events: RunEvents,
    ) -> None:
        """`baseline` already holds what was accepted; see `store.accepted.amended`."""
        self.baseline = baseline
        self.suites: list[SuitePairs] = []
        # The suites whose results can't be set against the baseline's.
        self.other_standard: list[SuitePairs] = []
        found = list(lost_suites(baseline, suites, events, settings.root))
        for results in suites:
            if not results.outcomes:
                continue
            held = baseline.suites.get(results.plan.name)
            paired = pair_suite(results, held)
            graded = paired.pairs or paired.unreached or paired.new or paired.edited
            own = list(losses(held, paired, events)) if held and graded else []
            found += own
            changed = any(loss.kind == "standard" and not self._meant(loss) for loss in own)
            (self.other_standard if changed else self.suites).append(paired)
        self.losses = [loss for loss in found if not self._meant(loss)]
        self.accepted_losses = [loss for loss in found if self._meant(loss)]
        known = {suite.plan.name for suite in suites} | {x.suite for x in self.accepted_losses}
        self.not_collected = sorted(baseline.suites.keys() - known)
        self.pairs = [pair for suite in self.suites for pair in suite.pairs]
        self.unreached = [pair for suite in self.suites for pair in suite.unreached]
        self.cases = CaseTest(self.pairs)
        self.errors = NewErrors(baseline, [suite.results for suite in self.suites])
        self.slices = (
            slices_of(self.pairs, self._against_accepted(), early_stop=settings.early_stop)
            if self.pairs
            else []
        )

    def _meant(self, loss: Loss) -> bool:
        return loss.key in self.baseline.meant

    def _against_accepted(self) -> list[Paired]:
        """Empty while the latest level is the accepted one, since that is tested already."""
        pairs = [*self.pairs, *self.unreached]
        if not any(pair.before.accepted for pair in pairs):
            return []
        return [replace(p, before=p.before.accepted or p.before, reached=None) for p in pairs]

    def worse(self) -> list[Paired]:
        """The cases that did not pass, and that did better in the baseline."""
        return [
            pair
            for pair in (*self.pairs, *self._against_accepted())
            if pair.outcome.decision != "pass" and pair.rate_now < pair.rate_before
        ]

    def confirmed(self) -> list[Paired]:
        """The cases that are shown to have regressed."""
        # With no judge to be noisy, only the code can have turned the same replies into a failure.
        certain = [
            pair
            for suite in self.suites
            for pair in suite.pairs
            if pair.fails_on_same_replies and suite.results.judge is None and not pair.outcome.xfail
        ]
        blocked = any(one.regressed for one in self.slices)
        return list(dict.fromkeys([*certain, *self.cases.confirmed(blocked=blocked)]))

    def collapsed(self, *, in_shard: bool = False) -> list[SuitePairs]:
        """The suites in which no trial passed, fresh ones included."""
        found = []
        for suite in self.suites:
            results = suite.results
            pairs = [pair for pair in suite.pairs if not pair.outcome.xfail]
            if not pairs or any(p.rate_now or p.outcome.fresh_results[0] for p in suite.pairs):
                continue
            if any(pair.rate_now for pair in suite.unreached):
                continue
            fell = any(pair.rate_before for pair in pairs)
            meant = results.plan.name in self.baseline.amended
            size = results.plan.cases if in_shard else len(pairs)
            if size >= _COLLAPSE_CASES and (fell or ((results.whole or in_shard) and not meant)):
                found.append(suite)
        return found

    def wanted(self, shards: int | None = None) -> list[dict[Paired, int]]:
        """For each test that is unclear: how many fresh trials in all its cases should have.

        The last entry is that of the single cases. A shard asks for no round of a whole slice: the
        merge could not use it, as only the shards that had bad luck would have one.
        """
        looks = {} if shards else {one: one.look() for one in self.slices}
        blocked = any(look.wanted is None and one.regressed for one, look in looks.items())
        rounds = []
        if not blocked:
            rounds = [
                dict.fromkeys(one.pairs, look.wanted) for one, look in looks.items() if look.wanted
            ]
            for suite in self.collapsed(in_shard=bool(shards)):
                live = [pair for pair in suite.pairs if pair.outcome.repeatable]
                at_hand = min((len(pair.outcome.fresh) for pair in live), default=0)
                if total := next((n for n in _COLLAPSE_ROUNDS if n > at_hand), None):
                    rounds.append(dict.fromkeys(live, total))
        single = self.cases.wanted(blocked=blocked, shards=shards or 1)
        return [*rounds, single if blocked else single | self.errors.wanted()]
