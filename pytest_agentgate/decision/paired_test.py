"""Is the candidate worse than the baseline? A paired, one-sided test with the case as the unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import acos, ceil, exp, log, pi, sqrt
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from pytest_agentgate.model.metrics import Estimate

Floats = NDArray[np.float64]
# One case: its risk weight, the baseline's trials, and the candidate's.
PairedTrials = tuple[float, Sequence[float], Sequence[float]]
_z_of = NormalDist().inv_cdf
_Z_INTERVAL = _z_of(0.975)
_POWER = 0.8
# With no noise at all the test needs five lost cases; a drop of seven gives that 4 times in 5.
_LOSSES_NEEDED = 7


@dataclass(frozen=True)
class PairedSample:
    baseline: float
    # Each case's change, times its weight; the weights have a mean of 1.
    changes: Floats
    # The variance that the sum of the changes would have, were the agent unchanged.
    null_variance: float

    @classmethod
    def of(cls, cases: Sequence[PairedTrials]) -> "PairedSample":
        columns = np.array(
            [
                (w, len(a), sum(a), len(b), sum(b), sum(x * x for x in (*a, *b)))
                for w, a, b in cases
            ],
            dtype=np.float64,
        ).T
        weight, m, before, k, after, squares = columns
        weight = weight / weight.mean()
        changes = weight * np.round(after / k - before / m, 9)
        # Each variance alone is too small somewhere: the one between cases for a rarely passing
        # agent against a pooled baseline, the one within cases when few cases have many trials.
        within = (squares - (before + after) ** 2 / (m + k)) / (m + k - 1) * (1 / m + 1 / k)
        variance = max(float(changes @ changes), float(weight**2 @ within))
        return cls(float(np.mean(weight * before / m)), changes, variance)

    @property
    def p_value(self) -> float:
        """The sign test's mid-p, over the cases that changed; the others show no direction.

        Changes of unequal size are read as the count of gains that lies as many standard errors
        from an even split.
        """
        changed = int(np.count_nonzero(self.changes))
        if not changed:
            return 1.0
        standard_errors = float(self.changes.sum()) / sqrt(self.null_variance)
        gains = (changed + standard_errors * sqrt(changed)) / 2
        chances = _chances_of_heads(changed)
        mid_p = np.interp(gains, np.arange(changed + 1), chances.cumsum() - chances / 2)
        # No result is rarer than that of every case getting worse.
        return float(np.clip(mid_p, chances[0], 1))

    @property
    def change(self) -> Estimate:
        """Bonett and Price's 95% interval: one made-up gain and loss keep it from being a point."""
        n, total = len(self.changes) + 2, float(self.changes.sum())
        half = _Z_INTERVAL * sqrt(self.null_variance + 2 - total**2 / n) / n
        mean = float(self.changes.mean())
        low, high = min(mean, total / n - half), max(mean, total / n + half)
        return Estimate(round(mean, 9), round(max(-1, low), 9), round(min(1, high), 9))

    def detectable_drop(self, alpha: float) -> float:
        reach = (_z_of(1 - alpha) + _z_of(_POWER)) * sqrt(self.null_variance)
        return min(1.0, max(reach, _LOSSES_NEEDED) / len(self.changes))

    def cases_needed(self, max_drop: float) -> int | None:
        """How many cases like these would rule out `max_drop`; None if no number would."""
        margin = max_drop + float(self.changes.mean())
        if margin <= 1e-9:
            return None
        noise = _Z_INTERVAL**2 * self.null_variance / len(self.changes)
        root = sqrt(noise**2 + 8 * (_Z_INTERVAL * margin) ** 2)
        return max(len(self.changes) + 1, ceil((noise + root) / (2 * margin**2)))


def _chances_of_heads(tosses: int) -> Floats:
    """Of 0, 1, ... `tosses` heads from a fair coin. Logarithms keep the products in range."""
    heads = np.arange(1, tosses + 1)
    log_ways = np.append(0, np.log((tosses - heads + 1) / heads).cumsum())
    chances: Floats = np.exp(log_ways - tosses * log(2))
    return chances


def joint_p_values(first: PairedSample, second: PairedSample) -> tuple[float, float]:
    """Both p-values, adjusted for looking at two measures of the same cases.

    Each becomes Hotelling's bound on the chance that the lower of two correlated normals is as
    low. Where the score is just the pass again, that costs nothing; at most, it doubles.
    """
    scale = float(np.linalg.norm(first.changes) * np.linalg.norm(second.changes))
    if scale == 0:
        return first.p_value, second.p_value
    angle = acos(np.clip(first.changes @ second.changes / scale, -1, 1))

    def adjusted(p: float) -> float:
        if not 0 < p < 1:
            return p
        return min(1.0, 2 * p, p + angle / (2 * pi) * exp(-(_z_of(p) ** 2) / 2))

    return adjusted(first.p_value), adjusted(second.p_value)
