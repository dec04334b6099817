"""Each bucket's level at each daily look, with its covariance. Items, not rows, are the samples."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import chdtri

from pytest_agentgate.extras.rollout.sequential import Floats

Mask = NDArray[np.bool_]


@dataclass(slots=True)
class Levels:
    """Indexed by day, then bucket. NaN where nothing is known."""

    mean: Floats
    covariance: Floats
    # The covariance of the day before's levels (rows) with this day's (columns).
    lagged: Floats
    units: Floats


class Daily(NamedTuple):
    """Sums by day and bucket."""

    y: Floats
    x: Floats
    rows: Floats

    @property
    def mean(self) -> Floats:
        return divide(self.y, self.x)


def divide(top: Floats | float, bottom: Floats) -> Floats:
    """NaN where the bottom is 0."""
    return top / np.where(bottom == 0, np.nan, bottom)


def daily_sums(values: pl.DataFrame, days: int) -> Daily:
    cell = (values["day"] * 3 + values["bucket"]).to_numpy()
    weights = (values["y"].to_numpy(), values["x"].to_numpy(), np.ones(len(cell)))
    return Daily(*(np.bincount(cell, w, days * 3).reshape(days, 3).astype(float) for w in weights))


def item_levels(values: pl.DataFrame, weights: Floats) -> Levels:
    """Ratios of sums, with the delta method's covariance, clustered by item.

    Each item has a vector of its running sums of y and of x in each bucket. Every variance is a
    quadratic form in the sum of those vectors' outer products, and a day changes only the vectors
    of the items that it touches: so all looks together cost one pass over the rows.
    """
    days = len(weights)
    day, bucket, item = (values[name].to_numpy() for name in ("day", "bucket", "item"))
    y, x = (values[name].to_numpy() * weights[day, bucket] for name in ("y", "x"))
    edges = np.searchsorted(day, np.arange(days + 1))
    running = np.zeros((int(item.max(initial=0)) + 1, 6))
    added, entered = np.zeros((days, 6)), np.zeros((days, 3))
    crossed, squared = np.zeros((days, 6, 6)), np.zeros((days, 6, 6))
    for today in range(days):
        rows = slice(edges[today], edges[today + 1])
        touched, place = np.unique(item[rows], return_inverse=True)
        cell, size = place * 6 + bucket[rows], len(touched) * 6
        new = np.bincount(cell, y[rows], size) + np.bincount(cell + 3, x[rows], size)
        new, old = new.reshape(-1, 6), running[touched]
        running[touched] = old + new
        added[today] = np.ones(len(new)) @ new
        entered[today] = ((old[:, 3:] == 0) & (new[:, 3:] != 0)).sum(axis=0)
        crossed[today] = old.T @ new
        squared[today] = new.T @ new
    products = np.cumsum(crossed + crossed.transpose(0, 2, 1) + squared, axis=0)
    totals, units = added.cumsum(axis=0), entered.cumsum(axis=0)
    mean = divide(totals[:, :3], totals[:, 3:])
    scale = divide(np.sqrt(divide(units, units - 1)), totals[:, 3:])
    slopes = np.concatenate([_diagonal(scale), _diagonal(-mean * scale)], axis=2)
    covariance = slopes @ products @ slopes.transpose(0, 2, 1)
    lagged = _yesterday(slopes) @ (_yesterday(products) + crossed) @ slopes.transpose(0, 2, 1)
    return Levels(mean, _unknown_where(np.isnan(scale), covariance), lagged, units)


def one_day(values: pl.DataFrame, day: int) -> Levels:
    rows = values.filter(pl.col("day") == day)
    return item_levels(rows.with_columns(pl.col("day") - day), np.ones((1, 3)))


def cumulative_levels(count: Floats, mean: Floats, variance: Floats) -> Levels:
    """From moments of all units so far. A day with a count of 0 repeats the day before."""
    latest = np.maximum.accumulate(np.where(count > 0, np.arange(len(count))[:, None], 0), axis=0)
    count, mean, variance = (np.take_along_axis(a, latest, 0) for a in (count, mean, variance))
    error = divide(variance, count)
    shared = np.sqrt(np.minimum(divide(_yesterday(count), count), 1) * _yesterday(error) * error)
    covariance = _unknown_where(np.isnan(error), _diagonal(error))
    return Levels(np.where(count > 0, mean, np.nan), covariance, _diagonal(shared), count)


def pooled_levels(
    count: Floats, mean: Floats, variance: Floats, weights: Floats, *, independent: bool
) -> Levels:
    """From each day's own moments, which don't say whether the same units return."""
    weight = weights * count
    used = weight > 0
    mean, error = np.where(used, mean, 0), np.where(used, divide(variance, count), 0)
    total = weight.cumsum(axis=0)
    apart = (weight**2 * error).cumsum(axis=0)
    together = (weight * np.sqrt(error)).cumsum(axis=0)
    lasting = 0.0 if independent else _lasting_share(mean, error, used)[:, None]
    squared = divide((1 - lasting) * apart + lasting * together**2, total**2)
    shared = (1 - lasting) * _yesterday(apart) + lasting * _yesterday(together) * together
    # Yesterday's variance rested on yesterday's `lasting`; keep the correlation, not the scale.
    before = (1 - lasting) * _yesterday(apart) + lasting * _yesterday(together) ** 2
    shared = divide(shared, total) * np.sqrt(divide(_yesterday(squared), before))
    seen = np.where(used, count, 0)
    return Levels(
        divide((weight * mean).cumsum(axis=0), total),
        _unknown_where(np.isnan(squared), _diagonal(squared)),
        _diagonal(shared),
        seen.cumsum(axis=0) if independent else np.maximum.accumulate(seen, axis=0),
    )


def _lasting_share(mean: Floats, error: Floats, used: Mask) -> Floats:
    """An upper bound, at each look, on the share of a day's sampling error that comes back daily.

    Error that comes back leaves the daily lifts closer together than their variances say.
    """
    lift = mean[:, 1] - mean[:, 0]
    precision = np.nan_to_num(divide(1.0, error[:, 0] + error[:, 1])) * used[:, 0]
    scatter = (precision * lift**2).cumsum() - divide(
        (precision * lift).cumsum() ** 2, precision.cumsum()
    )
    fresh = divide(scatter, chdtri(np.maximum((precision > 0).cumsum() - 1, 1), 0.05))
    return np.clip(1 - np.nan_to_num(fresh), 0, 1)


def _unknown_where(unknown: Mask, covariance: Floats) -> Floats:
    return covariance + np.where(unknown[:, :, None] * np.eye(3), np.nan, 0)


def _diagonal(values: Floats) -> Floats:
    return np.nan_to_num(values)[:, :, None] * np.eye(3)


def _yesterday(values: Floats) -> Floats:
    return np.concatenate([np.zeros_like(values[:1]), values[:-1]])
