"""Wilson's 95% interval for a rate."""

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean

from pytest_agentgate.model.metrics import Estimate
from pytest_agentgate.results.metrics import DIGITS

_Z = NormalDist().inv_cdf(0.975)


def wilson(shares: Sequence[float]) -> Estimate:
    """The mean with its interval. The case is the unit, so its rounds add no certainty."""
    return wilson_at(fmean(shares), len(shares))


def wilson_at(rate: float, n: float) -> Estimate:
    centre = (rate + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    half = _Z * sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
    return Estimate(
        *(round(x, DIGITS) for x in (rate, max(0, centre - half), min(1, centre + half)))
    )
