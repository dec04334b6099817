"""Item-days that have no row: days without a sale, or data that was lost?

An export made by grouping orders has no row where nothing sold. Its mean per row then rises when
a treatment sells less often at a higher price, although the total falls.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.text import counted
from pytest_agentgate.extras.rollout.experiment import Experiment
from pytest_agentgate.extras.rollout.export import LINE
from pytest_agentgate.release.rollout_plan import Plan

ASK = "pass --absent zero if such a day had no sale, or --absent missing if it was not measured"

_CELL = ["day", "bucket", "item"]
_MOST_CELLS = 30_000_000
# A smaller share of the rows is an accident, and says nothing of how the export was made.
_RARE = 0.01
# In standard errors: how clear a mark of dropped zeros must be.
_CLEAR = 3.5
# The share of an item's other rows that equal its least, where that least is one order.
_PILED_UP = 0.25


@dataclass
class Absence:
    # None where nobody said, and the data can't tell.
    meaning: Literal["zero", "missing"] | None
    # The rows to decide on: with the zeros put back, if that is the meaning.
    experiment: Experiment
    # Where the meaning is unknown: the rows as they would be if it were zero.
    if_zero: Experiment | None = None
    note: str | None = None
    # Whether so many rows are absent that reading them as 0 changes the earlier days' figures.
    is_sparse: bool = False


def read_absence(experiment: Experiment, plan: Plan, *, paired: bool = False) -> Absence:
    """If `paired`, each item belongs in every bucket; otherwise in those where it has a row."""
    if experiment.items is None or plan.absent == "missing":
        return Absence("missing", experiment)
    metric = plan.objective()
    values = experiment.values(metric)
    is_ratio = experiment.metrics[metric].denominator is not None
    # Rows of sessions or of one-time visitors are not expected to come back.
    if len(experiment.days) > 1 and values.n_unique(["item", "day"]) == values.n_unique("item"):
        return Absence("missing", experiment)
    absent = absent_cells(experiment, values, paired=paired)
    spans = values.group_by("item").agg(first=pl.col("day").min(), last=pl.col("day").max())
    absent = absent.join(spans, on="item")
    gaps = absent.filter(pl.col("day").is_between("first", "last"))
    has_gaps = len(gaps) > _RARE * len(values)
    # Items that have every row from their first day on may have joined the experiment that day.
    may_have_joined = not has_gaps and plan.absent is None
    since_joining = absent.filter(pl.col("day") >= pl.col("first")) if may_have_joined else absent
    is_sparse = len(since_joining) > _RARE * len(values)
    # An item that starts late in all its buckets at once favours none of them.
    absent = since_joining if paired else absent
    if absent.is_empty():
        return Absence(plan.absent, experiment)

    counts = sorted(absent["bucket"].value_counts().rows())
    where = ", ".join(f"{experiment.buckets[bucket]} {count:,}" for bucket, count in counts)
    lack = f"no {metric} for {counted(len(absent), 'item-day')} ({where})"
    absent = absent.select(_CELL)
    # A few chosen items show less of how the export was made than all of them do.
    whole = experiment.part_of and read_absence(experiment.part_of, plan, paired=paired)
    if plan.absent == "zero" or (whole and whole.meaning == "zero"):
        note = f"{lack}; counted as 0"
        return Absence("zero", with_zeros(experiment, metric, absent), None, note, is_sparse)
    # A ratio's denominator, such as visitors, is lost with the row, and need not have been 0.
    if has_gaps and not is_ratio and (sign := _sign_of_dropped_zeros(values)):
        note = f"{lack}; counted as 0, since the export holds no zeros and {sign}"
        return Absence("zero", with_zeros(experiment, metric, absent), None, note, is_sparse)
    if is_ratio:
        absent = _with_usual_denominator(absent, values)
    if_zero = with_zeros(experiment, metric, absent)
    return Absence(None, experiment, if_zero, f"{lack}; left out", is_sparse)


def absent_cells(
    experiment: Experiment, values: pl.DataFrame, *, paired: bool, whole_days: bool = False
) -> pl.DataFrame:
    """A day on which a bucket has no row at all is included only if `whole_days`."""
    days = values.select("day", "bucket").unique()
    if whole_days:
        days = days.select("day").unique().join(days.select("bucket").unique(), how="cross")
    members = values.select("item", "bucket").unique()
    if paired:
        members = members.select("item").unique().join(days.select("bucket").unique(), how="cross")
    if len(members) * len(experiment.days) > _MOST_CELLS:
        raise UsageError(
            f"{experiment.source} lacks too many item-days to count them as 0; "
            "pass --absent missing, or read fewer days with --since"
        )
    return members.join(days, on="bucket").join(values, on=_CELL, how="anti").select(_CELL)


def with_zeros(experiment: Experiment, metric: str, absent: pl.DataFrame) -> Experiment:
    """`absent` may hold a ratio's denominator as `x`, which is 0 otherwise."""
    top, bottom = experiment.metrics[metric]
    zeros = {top: pl.lit(0.0)}
    if bottom:
        zeros[bottom] = pl.col("x") if "x" in absent.columns else pl.lit(0.0)
    measured = experiment.rows.drop_nulls(list(zeros))
    # A row with an empty cell is absent too, but keeps its other columns.
    blank = experiment.rows.filter(pl.any_horizontal(pl.col(list(zeros)).is_null()))
    added = absent.join(blank.drop(zeros).unique(_CELL), on=_CELL, how="left").with_columns(**zeros)
    parts = [measured, blank.join(absent, on=_CELL, how="anti"), added.drop("x", strict=False)]
    rows = pl.concat(parts, how="diagonal").sort(_CELL)
    # On a day without a row, an item keeps the strategy and the conditions that it last had.
    if texts := list(dict.fromkeys(experiment.texts.values())):
        exported = pl.when(pl.col(LINE).is_not_null()).then("index")
        nearest = exported.forward_fill().backward_fill().over("item", "bucket")
        places = rows.with_row_index().select(nearest).to_series()
        rows = rows.with_columns(pl.col(texts).gather(places))
    return replace(experiment, rows=rows)


def holds_zeros(values: pl.DataFrame) -> bool:
    """Whether the export gives a day without a sale its row."""
    return bool((values["y"] == 0).sum() > _RARE * len(values))


def _sign_of_dropped_zeros(values: pl.DataFrame) -> str | None:
    """Lost data hits items whatever their amounts. A sum of few orders leaves marks on them."""
    y = pl.col("y")
    if holds_zeros(values):
        return None
    place = (y.rank().over("day", "bucket") - 0.5) / pl.len().over("day", "bucket")
    if _rises_with_rows(values.with_columns(place=place), pl.col("place").mean()):
        return "the smaller items lack more days"
    # An item that seldom sells has one order on nearly every day that it has a row.
    spread = y.log().var().over("item", "bucket")
    if _rises_with_rows(values.filter(y > 0).with_columns(spread=spread), pl.col("spread").mean()):
        return "the items that lack more days vary less, as single orders do"
    series = values.group_by("item", "bucket").agg(
        ties=(y == y.min()).sum() - 1, others=pl.len() - 1, varies=y.max() > y.min()
    )
    ties, others = series.filter("varies").select("ties", "others").sum().row(0)
    if ties > _PILED_UP * others + _CLEAR * np.sqrt(others) / 2:
        return "an item's commonest value is its least, as with single orders"
    return None


def _rises_with_rows(values: pl.DataFrame, figure: pl.Expr) -> bool:
    """Whether an item's figure is clearly correlated with its number of rows."""
    items = values.group_by("item").agg(figure=figure, rows=pl.len()).drop_nulls()
    items = items.with_columns(pl.col("rows").rank())
    figures, rows = (pl.col(name) - pl.col(name).mean() for name in ("figure", "rows"))
    terms = items.select(figures * rows).to_series().to_numpy()
    return bool(terms.sum() > _CLEAR * np.sqrt((terms**2).sum()))


def _with_usual_denominator(absent: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
    """Each cell's likely `x`, from the item's size and the bucket's share of traffic."""
    values = values.with_columns(usual=pl.col("x").mean().over("bucket"))
    sizes = values.group_by("item").agg(size=(pl.col("x") / pl.col("usual")).fill_nan(0).mean())
    buckets = values.select("bucket", "usual").unique("bucket")
    joined = absent.join(sizes, on="item").join(buckets, on="bucket")
    return joined.select(*_CELL, x=pl.col("size") * pl.col("usual"))
