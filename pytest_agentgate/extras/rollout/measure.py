"""Turns an experiment's rows into the levels that decisions rest on."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import polars as pl
from scipy.special import chdtrc, ndtri

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.text import counted, listed
from pytest_agentgate.extras.rollout.experiment import CONTROL, TREATMENT, Experiment
from pytest_agentgate.extras.rollout.levels import (
    Daily,
    Levels,
    Mask,
    cumulative_levels,
    daily_sums,
    divide,
    item_levels,
    one_day,
    pooled_levels,
)
from pytest_agentgate.extras.rollout.sequential import Floats
from pytest_agentgate.model.rollout import Design
from pytest_agentgate.release.rollout_plan import BUCKETS, MOMENTS, Plan

# Where this share of the smaller bucket's rows have their item in the other too, it is by design.
_PAIRED_FROM = 0.8


@dataclass(slots=True)
class Measurement:
    design: Design
    levels: Levels
    last_day: Levels
    daily: Daily
    # Rows by item; None for a summary.
    values: pl.DataFrame | None = None
    cumulative: bool = False
    notes: list[str] = field(default_factory=list)


def measure(experiment: Experiment, plan: Plan) -> Measurement:
    if experiment.items is None:
        measured = _of_summary(experiment, plan)
    else:
        measured = of_items(experiment.values(plan.objective()), len(experiment.days), plan)
        measured.notes += row_notes(experiment, plan.objective())
    if not measured.cumulative:
        if _split_changes(measured.daily.rows):
            measured.notes.append("the split changes from day to day, so days are weighed alike")
        measured.notes += gap_notes(experiment, measured.daily.rows)
    if measured.levels.mean[-1, CONTROL] == 0:
        measured.notes.append("control's level is 0, so there is no relative lift")
    return measured


def of_items(values: pl.DataFrame, days: int, plan: Plan) -> Measurement:
    daily = daily_sums(values, days)
    design = design_of(values, plan)
    levels = item_levels(values, day_weights(daily.rows))
    return Measurement(design, levels, one_day(values, days - 1), daily, values)


def _both_present(rows: Floats) -> Mask:
    """A column that says for each day whether control and treatment both have rows."""
    return (rows[:, [CONTROL]] > 0) & (rows[:, [TREATMENT]] > 0)


def day_weights(rows: Floats) -> Floats:
    """The weight of a row by day and bucket, such that good and bad days count alike in each."""
    common = _both_present(rows)
    if not _split_changes(rows):
        return np.broadcast_to(common, rows.shape).astype(float)
    control, treatment = rows[:, [CONTROL]], rows[:, [TREATMENT]]
    return np.nan_to_num(divide(control * treatment, (control + treatment) * rows))


def _split_changes(rows: Floats) -> bool:
    table = rows[(rows[:, [CONTROL, TREATMENT]] > 0).all(axis=1)]
    table = table[:, table.sum(axis=0) > 0]
    if len(table) < 2:
        return False
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    return bool(chdtrc(freedom, ((table - expected) ** 2 / expected).sum()) < 0.01)


def rows_by_item(rows: pl.DataFrame) -> Floats:
    """How many rows each item has in each bucket."""
    cell = (rows["item"] * 3 + rows["bucket"]).to_numpy()
    size = (int(cell.max(initial=0)) // 3 + 1) * 3
    return np.bincount(cell, minlength=size).reshape(-1, 3).astype(float)


def design_of(values: pl.DataFrame, plan: Plan) -> Design:
    if plan.design:
        return plan.design
    counts = rows_by_item(values)[:, [CONTROL, TREATMENT]]
    shared = counts[counts.all(axis=1)].sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    # Where rows are sparse, an item may well lack one in the other bucket by chance. It is as
    # likely to be found there as on another day in that bucket's own rows.
    returning = (counts * (counts > 1)).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    expected = np.where(returning.all(), returning[::-1], 1)
    return "paired" if (shared >= _PAIRED_FROM * expected).all() else "split"


def rank_scores(values: pl.DataFrame) -> pl.DataFrame:
    """Each row's rank within its day, as a normal score: no single large item can sway it."""
    place = values.select((pl.col("y").rank().over("day") - 0.5) / pl.len().over("day"))
    return values.with_columns(y=pl.Series(ndtri(place.to_series().to_numpy())))


def score_changes(scores: pl.DataFrame) -> pl.DataFrame:
    """Each score minus the mean of the item's earlier ones, which takes the item's size out."""
    series = (scores["item"] * 3 + scores["bucket"]).to_numpy()
    order = np.argsort(series, kind="stable")
    y = scores["y"].to_numpy()[order]
    first = np.searchsorted(series[order], series[order])
    before = np.cumsum(y) - y
    change = np.empty(len(y))
    change[order] = y - divide(before - before[first], np.arange(len(y), dtype=float) - first)
    return scores.with_columns(y=pl.Series(change)).filter(pl.col("y").is_not_nan())


def _of_summary(experiment: Experiment, plan: Plan) -> Measurement:
    rows = experiment.rows.filter(pl.col("mean").is_not_null() & (pl.col("count") > 0))
    count, mean, variance = np.zeros((3, len(experiment.days), 3))
    for table, name in zip((count, mean, variance), MOMENTS, strict=True):
        table[rows["day"].to_numpy(), rows["bucket"].to_numpy()] = rows[name].to_numpy()
    notes = []
    if empty := len(experiment.rows) - len(rows):
        notes.append(f"left out {counted(empty, 'row')} with no count or mean")
    if unknown := rows["variance"].null_count():
        notes.append(f"{counted(unknown, 'row')} had no variance")
    if plan.summary is None and _only_grows(count):
        raise UsageError(
            f"{experiment.source}: the counts only grow, as running totals do; pass "
            "--summary cumulative if they are, or --summary daily if each row is one day's"
        )
    if plan.summary == "cumulative":
        # Totals up to different days can't be compared.
        count *= _both_present(count)
        levels = cumulative_levels(count, mean, variance)
    else:
        count *= ~np.isnan(variance)
        independent = plan.summary == "independent"
        levels = pooled_levels(count, mean, variance, day_weights(count), independent=independent)
    daily = Daily(count * mean, count, count)
    last_day = cumulative_levels(count[-1:], mean[-1:], variance[-1:])
    return Measurement(
        "summary", levels, last_day, daily, None, plan.summary == "cumulative", notes
    )


def _only_grows(count: Floats) -> bool:
    both = count[:, [CONTROL, TREATMENT]]
    both = both[both.all(axis=1)]
    growing = len(both) > 1 and (np.diff(both, axis=0) >= 0).all()
    return bool(growing and (both[-1] > both[0] * (1.5 if len(both) < 5 else 1.1)).all())


def row_notes(experiment: Experiment, metric: str) -> list[str]:
    values, notes = experiment.values(metric), []
    if values.is_empty():
        raise UsageError(f"{experiment.source}: every cell of {metric} is empty; export it again")
    if empty := len(experiment.rows) - len(values):
        notes.append(f"left out {counted(empty, 'row')} with an empty {metric}")
    cell = (values["item"] * len(experiment.days) + values["day"]) * len(experiment.buckets)
    if repeats := len(values) - (cell + values["bucket"]).n_unique():
        notes.append(f"{counted(repeats, 'row')} had the day, bucket and item of another row")
    return notes


def gap_notes(experiment: Experiment, rows: Floats) -> list[str]:
    days, notes = experiment.days, []
    exported = sorted([*days, *experiment.set_apart])
    steps = np.diff([day.position for day in exported])
    gaps = [
        f"{before.label} and {after.label}"
        for before, after in pairwise(exported)
        if after.position - before.position > max(1, steps.min())
    ]
    if gaps:
        notes.append(f"days are missing between {listed(gaps)}")
    for bucket, name in enumerate(BUCKETS):
        lacking = [day.label for day, count in zip(days, rows[:, bucket], strict=True) if not count]
        if lacking and rows[:, bucket].any():
            effect = ", which no bucket then counts" if bucket in (CONTROL, TREATMENT) else ""
            notes.append(f"{name} has no rows on day {listed(lacking)}{effect}")
    return notes
