"""Critical values that stay valid when a result is looked at every day, for any number of days.

The chance of ever crossing is at most that of crossing at the first look plus, for each later
look, that of crossing there but not at the one before (Hunter, 1976; Worsley, 1982). Those terms
need only the correlation of neighbouring looks, which is measured. Where the same items return
each day it is near 1, and looking again costs little. Each look spends part of `alpha` and keeps
enough for the looks to come, so the total never passes it.
"""

from math import acos, erfc, exp, pi, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import owens_t

Floats = NDArray[np.floating[Any]]

_USUAL_LOOKS = 14


def critical_values(correlations: Floats, alpha: float) -> Floats:
    """One-sided, for each look, given its correlation with the look before."""
    values: list[float] = []
    left = alpha
    for look, correlation in enumerate(np.clip(correlations, 0, 1 - 1e-9).tolist(), 1):
        before = values[-1] if values else None
        reserved = _angle_ahead(look, correlation) / (2 * pi)
        low, high = 0.0, 12.0
        while high - low > 0.002:
            value = (low + high) / 2
            cost = _new_crossing(before, value, correlation) + reserved * exp(-value * value / 2)
            low, high = (low, value) if cost <= 0.98 * left else (value, high)
        values.append(high)
        left -= _new_crossing(before, high, correlation)
    return np.array(values)


def _angle_ahead(look: int, correlation: float) -> float:
    """A guess at how far later looks will stray. A wrong one only moves power between days."""
    horizon = max(_USUAL_LOOKS, look * look / 9)
    angle = min(max(acos(correlation), 0.1 / look), 1.5 / sqrt(look))
    return float(angle * 4 * look**0.75 * ((horizon + 0.5) ** 0.25 - (look + 0.5) ** 0.25))


def _new_crossing(before: float | None, value: float, correlation: float) -> float:
    """P(the last look stayed below `before` and this one passes `value`), by Owen's T."""
    if before is None:
        return _tail(value)
    spread = sqrt(1 - correlation**2)
    chance = (
        (_tail(value) - _tail(before)) / 2
        + owens_t(before, (value / before - correlation) / spread)
        + owens_t(value, (before / value - correlation) / spread)
    )
    return max(float(chance), 0.0)


def _tail(value: float) -> float:
    return erfc(value / sqrt(2)) / 2
