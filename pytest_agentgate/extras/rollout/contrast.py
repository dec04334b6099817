"""One bucket minus another at each look, with bounds that survive daily looks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, stdtrit

from pytest_agentgate.extras.rollout.levels import Levels, divide
from pytest_agentgate.extras.rollout.sequential import Floats, critical_values
from pytest_agentgate.model.rollout import Interval, Lift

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
        return divide(self.estimate, self._cautious_error)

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
        down, up = -self.critical(below), self.critical(above)
        estimate, error = self.estimate, self._cautious_error
        share = divide(estimate, abs(self.levels.mean[:, self.base]))
        columns = [estimate, estimate + down * error, estimate + up * error, self.standard_error]
        columns += [share, self._relative_bound(down), self._relative_bound(up)]
        rows = [list(map(known, row)) for row in np.column_stack(columns)]
        return [Lift(row[0], row[1], row[2], row[3], Interval(*row[4:])) for row in rows]

    def _relative_bound(self, critical: Floats) -> Floats:
        """By Fieller's method, so that it holds 0 exactly when the absolute interval does."""
        base, covariance = self.levels.mean[:, self.base], self.levels.covariance
        variance = covariance[:, self.base, self.base]
        shared = np.sign(base) * (covariance[:, self.bucket, self.base] - variance)
        a = base**2 - critical**2 * variance
        b = self.estimate * abs(base) - critical**2 * shared
        c = self.estimate**2 - (critical * self._cautious_error) ** 2
        # Where the base itself may be 0, there is no bound.
        return divide(b + np.sign(critical) * np.sqrt(np.maximum(b**2 - a * c, 0)), a * (a > 0))

    def _form(self, matrix: Floats) -> Floats:
        a, b = self.bucket, self.base
        return matrix[:, a, a] + matrix[:, b, b] - matrix[:, a, b] - matrix[:, b, a]

    @cached_property
    def _cautious_error(self) -> Floats:
        """By the larger of Welch's and the pooled variance.

        A small bucket that happens to lack the large items has a low mean and a low variance, and
        by its own variance alone would look surely worse.
        """
        a, b = self.bucket, self.base
        covariance, units = self.levels.covariance, self.levels.units
        own, other = covariance[:, a, a], covariance[:, b, b]
        size = divide(units[:, a], units[:, b])
        extra = np.maximum(own * size + divide(other, size) - own - other, 0)
        # Rounding must not pass for a difference between buckets that don't vary.
        floor = 1e-14 * (self.levels.mean[:, [a, b]] ** 2).sum(axis=1)
        error = np.sqrt(np.maximum(self._form(covariance) + extra, floor))
        return np.where(units[:, [a, b]].min(axis=1) >= FEWEST_UNITS, error, np.nan)


def known(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
