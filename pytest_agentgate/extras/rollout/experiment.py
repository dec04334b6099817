"""An experiment's rows, read from an export through the plan's names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path
from typing import NamedTuple

import polars as pl

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.text import counted, listed
from pytest_agentgate.extras.rollout.cells import Day, days_of, numbers, read_day
from pytest_agentgate.extras.rollout.export import LINE, Export
from pytest_agentgate.inputs.table_layout import name_key
from pytest_agentgate.release.rollout_plan import BUCKETS, MOMENTS, Plan

CONTROL, TREATMENT, STABILITY = range(3)

_SPELLINGS = {
    "day": ("day", "date", "dt", "ds", "日期", "统计日期", "业务日期", "数据日期", "天"),
    "bucket": ("bucket", "group", "arm", "variant", "分桶", "桶", "实验分组", "分组", "组别"),
    "item": ("item", "item_id", "sku", "sku_id", "商品ID", "商品编号", "商品编码", "货号", "商品"),
    "count": ("count", "n", "样本量", "样本数"),
    "mean": ("mean", "avg", "均值", "平均值"),
    "variance": ("variance", "var", "方差"),
}
_LABELS = {
    "control": ("control", "对照桶", "对照组", "对照", "基准桶"),
    "treatment": ("treatment", "实验桶", "实验组", "实验", "试验组"),
    "stability": ("stability", "稳定性验证桶", "稳定性验证组", "稳定性桶", "稳定桶"),
}


class Metric(NamedTuple):
    """A column's mean per row, or the ratio of two columns' sums."""

    numerator: str
    denominator: str | None = None


@dataclass(slots=True)
class Experiment:
    """`rows` is sorted by `day`, an index into `days`; `bucket` indexes `buckets`.

    Rows of items have `item`, an index into `items`. A summary has `count`, `mean` and `variance`.
    """

    source: Path
    rows: pl.DataFrame
    days: list[Day]
    buckets: Sequence[str]
    items: pl.Series | None = None
    # The keys in `rows` of the metrics and text columns that were asked for.
    metrics: dict[str, Metric] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # The days of events, which the export has and `days` does not.
    set_apart: list[Day] = field(default_factory=list)
    # All items, where these rows are a Clean Set's.
    part_of: "Experiment | None" = None

    def values(self, name: str, *also: str) -> pl.DataFrame:
        """The rows that have this metric, as numerator `y` and denominator `x`."""
        top, bottom = self.metrics[name]
        x = pl.col(bottom) if bottom else pl.lit(1.0)
        return self.rows.select("day", "bucket", "item", *also, y=top, x=x).drop_nulls(["y", "x"])

    def item_names(self) -> list[str]:
        if self.items is None:
            raise UsageError(f"{self.source} is a summary; this needs a row for each item and day")
        return self.items.to_list()

    def between(self, since: float, until: float = inf) -> "Experiment":
        return self.on_days([day for day in self.days if since <= day.position <= until])

    def on_days(self, days: list[Day]) -> "Experiment":
        if days == self.days:
            return self
        places = {self.days.index(day): place for place, day in enumerate(days)}
        day = pl.col("day").replace_strict(places, default=None, return_dtype=pl.Int64)
        return replace(self, rows=self.rows.with_columns(day).drop_nulls("day"), days=days)


def read_experiment(
    path: Path,
    plan: Plan,
    *,
    metrics: Iterable[str] = (),
    texts: Iterable[str] = (),
    any_buckets: bool = False,
) -> Experiment:
    """The plan's metric and these others. `any_buckets` keeps every label as a bucket."""
    spellings = [name for names in _SPELLINGS.values() for name in names]
    export = Export(path, [*spellings, *plan.columns.values(), plan.objective()])
    day = _needed(export, plan, "day")
    moments = _summary_columns(export, plan)
    where = dict(plan.where)
    if moments and export.find("metric"):
        where.setdefault("metric", plan.objective())
    named = {} if None not in moments and moments else {"bucket": _needed(export, plan, "bucket")}
    wanted: dict[str, Metric] = {}
    if moments:
        numeric = [key for keys in moments.values() for key in keys]
    else:
        named["item"] = _needed(export, plan, "item")
        wanted = {name: _metric(export, plan, name) for name in (plan.objective(), *metrics)}
        numeric = [key for metric in wanted.values() for key in metric if key]
    words = {name: export.require(name) for name in texts}

    frame = export.read([day, *named.values(), *numeric, *words.values()], where)
    notes: list[str] = []
    frame = _placed(export, frame, [day, *named.values()], notes)
    buckets: Sequence[str] = BUCKETS
    columns: dict[str, pl.Series | pl.Expr] = {}
    if "bucket" in named:
        buckets, index = _buckets(export, frame, named["bucket"], plan, any_buckets, notes)
        frame = frame.filter(pl.col(named["bucket"]).is_in(list(index)))
        columns["bucket"] = pl.col(named["bucket"]).replace_strict(index, return_dtype=pl.Int64)
    spelt = days_of(export, frame, day, plan.day_format)
    days = sorted(set(spelt.values()))
    place = {value: index for index, value in enumerate(days)}
    places = {text: place[value] for text, value in spelt.items()}
    columns["day"] = pl.col(day).replace_strict(places, return_dtype=pl.Int64)
    columns |= {key: numbers(export, frame, key, plan.decimal) for key in numeric}
    columns |= {f"text {key}": pl.col(key) for key in words.values()}
    items = None
    if "item" in named:
        items = frame[named["item"]].unique().sort()
        columns["item"] = pl.col(named["item"]).rank("dense").cast(pl.Int64) - 1
    rows = frame.select(LINE, **columns)
    if moments:
        rows = _summary_rows(path, rows, moments)
    rows = rows.sort("day", maintain_order=True)
    text_keys = {name: f"text {key}" for name, key in words.items()}
    experiment = Experiment(path, rows, days, buckets, items, wanted, text_keys, notes)
    return period(experiment, plan)


def _column(export: Export, plan: Plan, role: str, *spellings: str) -> str | None:
    return export.require(plan.columns[role]) if role in plan.columns else export.find(*spellings)


def _needed(export: Export, plan: Plan, role: str) -> str:
    remedy = f" (name it with --column {role}=NAME)"
    return _column(export, plan, role, *_SPELLINGS[role]) or export.require(role, remedy)


def _metric(export: Export, plan: Plan, name: str) -> Metric:
    if name not in plan.ratios and (key := export.find(name)):
        return Metric(key)
    top, slash, bottom = plan.ratios.get(name, name).partition("/")
    remedy = " (a ratio is written as in gmv/spend)"
    return Metric(export.require(top, remedy), export.require(bottom) if slash else None)


def _summary_columns(export: Export, plan: Plan) -> dict[int | None, list[str]]:
    """Count, mean and variance for each bucket, or under None where a column names the bucket."""
    if _column(export, plan, "item", *_SPELLINGS["item"]):
        return {}
    metric = plan.objective()
    found: dict[int | None, list[str]] = {}
    for index, bucket in (*enumerate(BUCKETS), (None, "")):
        roles, keys = [f"{bucket}.{moment}".lstrip(".") for moment in MOMENTS], []
        for moment, role in zip(MOMENTS, roles, strict=True):
            marks = (bucket, bucket[0]) if bucket else (metric, "")
            names = [n for m in marks for s in _SPELLINGS[moment] for n in (m + s, s + m)]
            keys.append(_column(export, plan, role, *names))
        if keys[1] and keys[2]:
            remedy = f" (name it with --column {roles[0]}=NAME)"
            found[index] = [keys[0] or export.require("count", remedy), keys[1], keys[2]]
    if {CONTROL, TREATMENT} <= found.keys():
        return {index: keys for index, keys in found.items() if index is not None}
    return {None: found[None]} if None in found else {}


def _placed(export: Export, frame: pl.DataFrame, keys: list[str], notes: list[str]) -> pl.DataFrame:
    """Without the rows that belong nowhere: totals, footers and repeated headers."""
    kept = frame.drop_nulls(keys).filter(pl.col(keys[0]) != export.name(keys[0]))
    names = " or ".join(map(export.name, keys))
    if kept.is_empty():
        raise UsageError(f"{export.path}: every row lacks its {names}; fill those columns")
    if lost := len(frame) - len(kept):
        notes.append(f"left out {counted(lost, 'row')} with no {names}")
    return kept


def _buckets(
    export: Export, frame: pl.DataFrame, key: str, plan: Plan, keep_all: bool, notes: list[str]
) -> tuple[list[str], dict[str, int]]:
    """The buckets' names, and the index of each label."""
    names: list[str] = list(BUCKETS)
    known = {
        name_key(label): place
        for place, name in enumerate(BUCKETS)
        if name not in plan.buckets
        for label in _LABELS[name]
    }
    known |= {name_key(label): BUCKETS.index(name) for name, label in plan.buckets.items()}
    labels = frame[key].unique().sort().to_list()
    others = [label for label in labels if name_key(label) not in known]
    if keep_all:
        for label in others:
            if known.setdefault(name_key(label), len(names)) == len(names):
                names.append(label)
    elif others and not plan.buckets:
        problem = "not control, treatment or stability; map labels as in --bucket control=A"
        raise export.refusal(frame, key, others[0], problem)
    elif others:
        notes.append(f"left out the rows of other buckets: {listed(others)}")
    index = {label: known[name_key(label)] for label in labels if name_key(label) in known}
    for place, name in enumerate(BUCKETS):
        needed = name in plan.buckets or (place != STABILITY and not keep_all)
        if needed and place not in index.values():
            raise UsageError(
                f"{export.path} has no {name} rows, only {listed(labels)}; "
                f"export them, or give their label with --bucket {name}=LABEL"
            )
    return names, index


def _summary_rows(
    path: Path, rows: pl.DataFrame, moments: dict[int | None, list[str]]
) -> pl.DataFrame:
    rows = pl.concat(
        rows.select(
            LINE,
            "day",
            bucket=pl.col("bucket") if bucket is None else pl.lit(bucket, pl.Int64),
            **dict(zip(MOMENTS, keys, strict=True)),
        )
        for bucket, keys in moments.items()
    )
    problems = {
        "a count or variance is negative; correct it": (pl.col("count") < 0)
        | (pl.col("variance") < 0),
        "a second summary of one bucket and day; if the file holds several experiments, "
        "pick one with --where COLUMN=VALUE": ~pl.struct("day", "bucket").is_first_distinct(),
    }
    for problem, found in problems.items():
        if lines := rows.filter(found)[LINE].head(1).to_list():
            raise UsageError(f"{path}, line {lines[0]}: {problem}")
    return rows


def position(text: str) -> float:
    try:
        return read_day(text.strip()).position
    except (ValueError, OverflowError):
        raise UsageError(f"{text!r} is no day; write 2026-03-01 or a number") from None


def period(experiment: Experiment, plan: Plan) -> Experiment:
    since = position(plan.since) if plan.since else -inf
    part = experiment.between(since, position(plan.until) if plan.until else inf)
    if not part.days:
        raise UsageError(
            f"{experiment.source} covers days {experiment.days[0].label} to "
            f"{experiment.days[-1].label}; choose --since and --until among them"
        )
    return part
