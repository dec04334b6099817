"""The size of a change between two sets of trials of the same cases, and its interval."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil, fsum, sqrt
from statistics import NormalDist

from pytest_agentgate.decision.permutation import PairedTrials
from pytest_agentgate.model.metrics import Estimate

_z_of = NormalDist().inv_cdf
_Z_INTERVAL = _z_of(0.975)
_POWER = 0.8


@dataclass(frozen=True)
class PairedSample:
    cases: int
    baseline: float
    # The sum of the cases' changes, each times its weight; the weights have a mean of 1.
    total: float
    # The variance that this sum would have, were the agent unchanged.
    null_variance: float

    @classmethod
    def of(cls, cases: Iterable[PairedTrials]) -> "PairedSample":
        alike = Counter(cases)
        mean_weight = fsum(trials[0] * count for trials, count in alike.items()) / alike.total()
        baseline = total = between = within = 0.0
        for (weight, before, after), count in alike.items():
            weight /= mean_weight
            m, k, both = len(before), len(after), (*before, *after)
            change = weight * round(sum(after) / k - sum(before) / m, 9)
            spread = (sum(x * x for x in both) - sum(both) ** 2 / (m + k)) / (m + k - 1)
            baseline += count * weight * sum(before) / m
            total += count * change
            between += count * change**2
            within += count * weight**2 * spread * (1 / m + 1 / k)
        # Each variance alone is too small somewhere: the one between cases for a rarely passing
        # agent against a pooled baseline, the one within cases when few cases have many trials.
        return cls(alike.total(), baseline / alike.total(), total, max(between, within))

    @property
    def change(self) -> Estimate:
        """Bonett and Price's 95% interval: one made-up gain and loss keep it from being a point."""
        n, total = self.cases + 2, self.total
        half = _Z_INTERVAL * sqrt(max(0, self.null_variance + 2 - total**2 / n)) / n
        mean = total / self.cases
        low, high = min(mean, total / n - half), max(mean, total / n + half)
        return Estimate(round(mean, 9), round(max(-1, low), 9), round(min(1, high), 9))

    def detectable_drop(self, alpha: float) -> float:
        """What the first pass alone would catch four times in five."""
        reach = _z_of(1 - alpha) + _z_of(_POWER)
        # Even with no noise, the lost cases bring their own.
        return min(1.0, max(reach * sqrt(self.null_variance), reach**2) / self.cases)

    def cases_needed(self, max_drop: float) -> int | None:
        """How many cases like these would rule out `max_drop`; None if no number would."""
        margin = max_drop + self.total / self.cases
        if margin <= 1e-9:
            return None
        noise = _Z_INTERVAL**2 * self.null_variance / self.cases
        root = sqrt(noise**2 + 8 * (_Z_INTERVAL * margin) ** 2)
        return max(self.cases + 1, ceil((noise + root) / (2 * margin**2)))
