"""One bucket minus another at each look, with bounds that survive daily looks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, stdtrit

from pytest_agentgate.rollout.levels import Levels, divide
from pytest_agentgate.rollout.results import Interval, Lift
from pytest_agentgate.rollout.sequential import Floats, critical_values

# With fewer units than this in a bucket, a variance is a guess.
FEWEST_UNITS = 5


@dataclass
class Contrast:
    levels: Levels
    bucket: int
    base: int

    @cached_property
    def estimate(self) -> Floats:
        return self.levels.mean[:, self.bucket] - self.levels.mean[:, self.base]

    @cached_property
    def standard_error(self) -> Floats:
        return np.sqrt(np.maximum(self._form(self.levels.covariance), 0))

    @cached_property
    def z(self) -> Floats:
        return divide(self.estimate, self._cautious_error())

    def critical(self, alpha: float) -> Floats:
        """How far `z` must go, one way, at each look."""
        error = self.standard_error
        correlation = divide(self._form(self.levels.lagged), error * np.roll(error, 1))
        looked = ~np.isnan(self.z)
        # Where nothing varies, another look shows nothing new.
        normal = critical_values(np.nan_to_num(correlation[looked], nan=1.0), alpha)
        values = np.full(len(error), np.nan)
        freedom = self.levels.units[looked][:, [self.bucket, self.base]].min(axis=1) - 1
        values[looked] = -stdtrit(freedom, ndtr(-normal))
        return values

    def lifts(self, below: float, above: float) -> list[Lift]:
        """`below` and `above` are the chances that a bound ever leaves the truth on that side."""
        down, up = self.critical(below), self.critical(above)

        def interval(estimate: Floats, error: Floats) -> list[list[float | None]]:
            bounds = np.column_stack([estimate, estimate - down * error, estimate + up * error])
            return [list(map(known, row)) for row in bounds]

        base = self.levels.mean[:, self.base]
        ratio = divide(self.levels.mean[:, self.bucket], base)
        absolute = interval(self.estimate, self._cautious_error())
        relative = interval(
            divide(self.estimate, abs(base)), divide(self._cautious_error(ratio), abs(base))
        )
        return [
            Lift(estimate, low, high, known(error), Interval(*share))
            for (estimate, low, high), share, error in zip(
                absolute, relative, self.standard_error, strict=True
            )
        ]

    def _form(self, matrix: Floats, ratio: Floats | float = 1.0) -> Floats:
        a, b = self.bucket, self.base
        return (
            matrix[:, a, a]
            + ratio**2 * matrix[:, b, b]
            - ratio * (matrix[:, a, b] + matrix[:, b, a])
        )

    def _cautious_error(self, ratio: Floats | float = 1.0) -> Floats:
        """The error of `bucket - ratio * base`, by the larger of Welch's and the pooled variance.

        A small bucket that happens to lack the large items has a low mean and a low variance, and
        by its own variance alone would look surely worse.
        """
        a, b = self.bucket, self.base
        covariance, units = self.levels.covariance, self.levels.units
        own, other = covariance[:, a, a], ratio**2 * covariance[:, b, b]
        size = divide(units[:, a], units[:, b])
        extra = np.maximum(own * size + divide(other, size) - own - other, 0)
        # Rounding must not pass for a difference between buckets that don't vary.
        floor = 1e-14 * (self.levels.mean[:, [a, b]] ** 2).sum(axis=1)
        error = np.sqrt(np.maximum(self._form(covariance, ratio) + extra, floor))
        return np.where(units[:, [a, b]].min(axis=1) >= FEWEST_UNITS, error, np.nan)


def known(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
