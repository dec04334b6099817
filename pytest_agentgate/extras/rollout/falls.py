"""Finds what fell in every bucket at once: a cause outside the strategy."""

import numpy as np
import polars as pl
from scipy.special import stdtrit

from pytest_agentgate.extras.rollout.levels import Daily, Mask, divide
from pytest_agentgate.extras.rollout.measure import rows_by_item
from pytest_agentgate.extras.rollout.sequential import Floats

_RECENT_DAYS = 28
_FEWEST_DAYS_BEFORE = 3
_LEAST_FALL = 0.2
_CHANCE = 0.005


def market_fell(daily: Daily, sign: int) -> bool:
    means = daily.mean[-_RECENT_DAYS:, daily.rows.any(axis=0)]
    return bool(_fell(sign * means[None]).any())


def fallen_items(values: pl.DataFrame, days: int, sign: int) -> list[int]:
    """Among the items that are in more than one bucket."""
    recent = values.filter(pl.col("day") >= days - _RECENT_DAYS)
    counts = rows_by_item(recent)
    items = np.flatnonzero((counts > _FEWEST_DAYS_BEFORE).sum(axis=1) > 1)
    if not len(items):
        return []
    recent = recent.filter(pl.col("item").is_in(items.tolist()))
    span = min(days, _RECENT_DAYS)
    place = np.searchsorted(items, recent["item"].to_numpy())
    cell = (place * span + recent["day"].to_numpy() - (days - span)) * 3 + recent[
        "bucket"
    ].to_numpy()
    y, x = (np.bincount(cell, recent[n].to_numpy(), len(items) * span * 3) for n in ("y", "x"))
    series = divide(y.astype(float), x.astype(float)).reshape(len(items), span, 3)
    return [int(item) for item in items[_fell(sign * series)]]


def _fell(series: Floats) -> Mask:
    """For each series (by day and bucket): whether, from some day on, every bucket is well down.

    The fall must also stand out from the series' own noise, allowing for all the series and days
    that are tried.
    """
    count, days, _ = series.shape
    seen = ~np.isnan(series)
    absent = ~seen.any(axis=1)
    sums, numbers = np.nancumsum(series, axis=1), seen.cumsum(axis=1).astype(float)
    # Buckets share a day's noise, so the test is on their mean.
    pooled = divide(np.nansum(series, axis=2), seen.sum(axis=2).astype(float))
    total, size = np.nancumsum(pooled, axis=1), (~np.isnan(pooled)).cumsum(axis=1).astype(float)
    squares, freedom = np.nansum(pooled**2, axis=1), np.maximum(size[:, -1] - 2, 1)
    distinct, which = np.unique(freedom, return_inverse=True)
    needed = -stdtrit(distinct, _CHANCE / (count * days))[which]
    fell = np.zeros(count, dtype=bool)
    for last in range(_FEWEST_DAYS_BEFORE - 1, days - 1):
        before = divide(sums[:, last], numbers[:, last])
        after = divide(sums[:, -1] - sums[:, last], numbers[:, -1] - numbers[:, last])
        everywhere = ((after < before - _LEAST_FALL * abs(before)) | absent).all(axis=1)
        early, late = size[:, last], size[:, -1] - size[:, last]
        high, low = divide(total[:, last], early), divide(total[:, -1] - total[:, last], late)
        noise = np.maximum(squares - early * high**2 - late * low**2, 0) / freedom
        error = np.sqrt(noise * (divide(1.0, early) + divide(1.0, late)))
        fell |= everywhere & (early >= _FEWEST_DAYS_BEFORE) & (high - low > needed * error)
    return fell
