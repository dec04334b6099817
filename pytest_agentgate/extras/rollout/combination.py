"""Grows a set of items whose combined lift meets the constraint on every day."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pytest_agentgate.extras.rollout.levels import Mask, divide
from pytest_agentgate.extras.rollout.sequential import Floats


def daily_totals(rows: pl.DataFrame, items: NDArray[np.intp], days: int) -> Floats:
    """By item, in the given order, and day: control's y and x, then the treatment's."""
    places = pl.DataFrame({"item": items.astype(np.int64), "place": np.arange(len(items))})
    rows = rows.join(places, on="item")
    totals = np.zeros((len(items), days, 4))
    sums = rows.select("y", "x", "y_right", "x_right").to_numpy()
    totals[rows["place"].to_numpy(), rows["day"].to_numpy()] = sums
    return totals


def combined_lift(totals: Floats, sign: int) -> Floats:
    """As a share of control; NaN on a day with no rows."""
    control = divide(totals[..., 0], totals[..., 1])
    with np.errstate(divide="ignore", invalid="ignore"):
        return sign * (divide(totals[..., 2], totals[..., 3]) - control) / abs(control)


def grow(totals: Floats, sign: int, min_lift: float) -> list[int | None]:
    """For each item, best first: None if it is in the set, else a day that it would spoil."""

    def misses(sums: Floats) -> Mask:
        return combined_lift(sums, sign) < min_lift

    # Items that are each too noisy alone may hold together, so start from the most that do.
    holding = np.flatnonzero(~misses(totals.cumsum(axis=0)).any(axis=1))
    start = int(holding[-1]) + 1 if len(holding) else 0
    total = totals[:start].sum(axis=0)
    spoilt = dict.fromkeys(range(start, len(totals)), 0)
    growing = True
    while growing:
        growing = False
        for item in list(spoilt):
            if (missed := misses(total + totals[item])).any():
                spoilt[item] = int(missed.argmax())
            else:
                total, growing = total + totals[item], True
                del spoilt[item]
    return [spoilt.get(item) for item in range(len(totals))]
