"""Preference pairs: two strategies for one item, on the same days and under the same conditions."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtr, stdtrit

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import digest, structured
from pytest_agentgate.extras.rollout.absence import ASK, read_absence
from pytest_agentgate.extras.rollout.canary import decide
from pytest_agentgate.extras.rollout.experiment import (
    CONTROL,
    STABILITY,
    TREATMENT,
    Experiment,
    read_experiment,
)
from pytest_agentgate.extras.rollout.judge_agreement import JudgeAgreement, agreement, scores_of_run
from pytest_agentgate.extras.rollout.measure import row_notes
from pytest_agentgate.extras.rollout.scope import of_clean_set, ordinary_days
from pytest_agentgate.extras.rollout.sequential import Floats
from pytest_agentgate.inputs.values import cell_value
from pytest_agentgate.model.rollout import FORMAT
from pytest_agentgate.release.audit_log import State
from pytest_agentgate.release.rollout_plan import Limits, Plan

_KEYS = ["item", "bucket", "bucket_right", "strategy", "strategy_right", "conditions"]


@dataclass(slots=True)
class PairsResult:
    objective: str
    # How many pairs of strategies met on the same item and day, and why some gave no pair.
    comparisons: int
    left_out: dict[str, int]
    rows: list[dict[str, Any]]
    agreement: JudgeAgreement | None = None
    notes: list[str] = field(default_factory=list)
    # Why the canary does not trust the export, in which case there are no pairs.
    distrusted: list[str] = field(default_factory=list)


def make_pairs(source: Path, plan: Plan, run: Path | None = None) -> PairsResult:
    rules, metric = plan.pairs, plan.objective()
    strategy = rules.strategy or ["strategy"]
    traffic = [plan.columns["traffic"]] if "traffic" in plan.columns else []
    experiment = read_experiment(
        source,
        plan,
        metrics=[rules.score, *traffic] if rules.score else traffic,
        texts=[*strategy, *rules.input, *rules.match],
        any_buckets=True,
    )
    names = experiment.item_names()
    experiment = ordinary_days(of_clean_set(experiment, plan), plan)
    if doubts := _doubts(experiment, plan):
        return PairsResult(metric, 0, {}, [], notes=experiment.notes, distrusted=doubts)
    absence = read_absence(experiment, plan)
    experiment = absence.experiment
    notes = experiment.notes + row_notes(experiment, metric)
    if absence.note:
        notes.append(absence.note if absence.meaning else f"{absence.note}; {ASK}")
    met = _comparisons(_arms(experiment, plan, strategy), plan.sign)
    if met.is_empty():
        raise UsageError(
            f"{source}: no item has two different strategies on the same day and under the same "
            "conditions; check --strategy, --input and --match"
        )
    distinct = _distinct(met)
    tested = distinct.filter(pl.col("days") >= rules.min_days)
    left_out = {"repeated": len(met) - len(distinct), "too_few_days": len(distinct) - len(tested)}
    if absence.if_zero:
        other = _comparisons(_arms(absence.if_zero, plan, strategy), plan.sign)
        both = tested.join(other.select(*_KEYS, other="gain"), _KEYS, "left", nulls_equal=True)
        sure = both.filter(pl.col("gain") * pl.col("other") >= 0).drop("other").sort(_KEYS)
        left_out["reversed_by_absent_rows"], tested = len(tested) - len(sure), sure
    z = (tested["gain"].abs() / tested["error"]).fill_nan(0).to_numpy()
    tested = tested.with_columns(p=pl.Series(2 * stdtr(tested["days"].to_numpy() - 1, -z)))
    tested = tested.with_columns(q=pl.Series(_adjusted(tested["p"].to_numpy())))
    tested = tested.with_columns(clear=pl.col("q") <= rules.false_discovery_rate)
    rows = [
        _row(pair, experiment, names, plan, strategy)
        for pair in tested.filter("clear").iter_rows(named=True)
    ]
    left_out["within_noise"] = len(tested) - len(rows)
    result = PairsResult(metric, len(met), left_out, rows, notes=notes)
    if run:
        scores = scores_of_run(run, names, experiment.buckets)
        tested = tested.drop("score", "score_right").join(scores, ["item", "bucket"], "left")
        tested = tested.join(
            scores.rename({"bucket": "bucket_right"}), ["item", "bucket_right"], "left"
        )
    if run or rules.score:
        result.agreement = agreement(tested)
    return result


def _doubts(experiment: Experiment, plan: Plan) -> list[str]:
    """What the canary has against the data. A strategy that does harm still teaches."""
    rows = experiment.rows.filter(pl.col("bucket") <= STABILITY)
    if not {CONTROL, TREATMENT} <= set(rows["bucket"].unique()):
        return []
    # The export may span several stages of the ramp, or a pilot with a split of its own.
    about_data = {"design": "paired", "limits": Limits(), "drift": {}, "ramp": [], "items": None}
    result = decide(replace(experiment, rows=rows), plan.model_copy(update=about_data), State())
    if result.decision == "environment":
        return result.reasons
    return [check.message for check in result.health if not check.ok]


def _distinct(met: pl.DataFrame) -> pl.DataFrame:
    """Two buckets with one strategy would give each pair twice. The longer comparison stays."""
    left, right = (pl.col(side).struct.json_encode() for side in ("strategy", "strategy_right"))
    same = pl.struct(
        "item", "conditions", one=pl.min_horizontal(left, right), two=pl.max_horizontal(left, right)
    )
    longest_first = met.sort("days", descending=True, maintain_order=True)
    return longest_first.filter(same.is_first_distinct()).sort(_KEYS)


def _arms(experiment: Experiment, plan: Plan, strategy: list[str]) -> pl.DataFrame:
    """One row for each item, day, bucket, strategy and set of conditions."""

    def cells(names: list[str]) -> pl.Expr:
        columns = [pl.col(experiment.texts[name]).alias(str(i)) for i, name in enumerate(names)]
        return pl.struct(columns) if columns else pl.lit(0)

    top, bottom = experiment.metrics[plan.objective()]
    score = experiment.metrics[plan.pairs.score].numerator if plan.pairs.score else None
    stated = pl.any_horizontal(pl.col(experiment.texts[name]).is_not_null() for name in strategy)
    return (
        experiment.rows.filter(stated)
        .select(
            "item",
            "day",
            "bucket",
            strategy=cells(strategy),
            conditions=cells([*plan.pairs.input, *plan.pairs.match]),
            y=top,
            x=pl.col(bottom) if bottom else pl.lit(1.0),
            score=pl.col(score) if score else pl.lit(None, pl.Float64),
        )
        .drop_nulls(["y", "x"])
        .group_by("item", "day", "bucket", "strategy", "conditions")
        .agg(pl.col("y", "x").sum(), pl.col("score").mean())
    )


def _comparisons(arms: pl.DataFrame, sign: int) -> pl.DataFrame:
    """The later bucket's gain over the earlier, with its error from the day-by-day differences."""
    y, x, other_y, other_x = map(pl.col, ("y", "x", "y_right", "x_right"))
    level, other = y.sum() / x.sum(), other_y.sum() / other_x.sum()
    # The delta method; for a plain metric this is the paired t-test.
    residual = (other_y - other * other_x) / other_x.sum() - (y - level * x) / x.sum()
    days = pl.len().cast(pl.Int64)
    error = (residual.pow(2).sum() * days / (days - 1)).sqrt()
    return (
        arms.join(arms, on=["item", "day", "conditions"])
        .filter(pl.col("bucket") < pl.col("bucket_right"))
        .filter(pl.col("strategy") != pl.col("strategy_right"))
        # Sums in a fixed order, so that one export always gives the same last digits.
        .sort("day")
        .group_by(_KEYS)
        .agg(
            pl.col("score", "score_right").mean(),
            level=level,
            level_right=other,
            error=error,
            days=days,
            first=pl.col("day").min(),
            last=pl.col("day").max(),
        )
        .with_columns(gain=sign * (pl.col("level_right") - pl.col("level")))
        .filter(pl.col("gain").is_finite())
        # Rounding is no difference.
        .with_columns(error=pl.max_horizontal("error", 1e-9 * pl.col("level").abs()))
        .sort(_KEYS)
    )


def _adjusted(p: Floats) -> Floats:
    """Benjamini and Hochberg's adjustment for testing many pairs."""
    order = np.argsort(-p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    return adjusted


def _row(
    pair: dict[str, Any], experiment: Experiment, names: list[str], plan: Plan, strategy: list[str]
) -> dict[str, Any]:
    item, rules = names[pair["item"]], plan.pairs
    won, lost = ("_right", "") if pair["gain"] > 0 else ("", "_right")
    columns = [*rules.input, *rules.match]
    conditions = _values(columns, pair["conditions"]) if columns else {}
    chosen, rejected = (_values(strategy, pair[f"strategy{side}"]) for side in (won, lost))
    sides = {
        role: {"bucket": experiment.buckets[pair[f"bucket{side}"]], "level": pair[f"level{side}"]}
        for role, side in (("chosen", won), ("rejected", lost))
    }
    gain, margin = abs(pair["gain"]), stdtrit(pair["days"] - 1, 0.975) * pair["error"]
    identity = [pair[key] for key in ("strategy", "strategy_right", "conditions")]
    identity += sorted(side["bucket"] for side in sides.values())
    whole = len(strategy) == 1 and not isinstance(chosen[strategy[0]], int | float)
    return {
        "id": f"{item}-{digest(identity, length=8)}",
        "input": {"item": item, **conditions},
        "chosen": chosen[strategy[0]] if whole else chosen,
        "rejected": rejected[strategy[0]] if whole else rejected,
        "provenance": {
            "format": FORMAT,
            "source": experiment.source.name,
            "objective": plan.objective(),
            "better": plan.better,
            "item": item,
            **sides,
            "days": pair["days"],
            "first_day": experiment.days[pair["first"]].label,
            "last_day": experiment.days[pair["last"]].label,
            "gain": {"estimate": gain, "low": gain - margin, "high": gain + margin},
            "p_value": pair["p"],
            "q_value": pair["q"],
        },
    }


def _values(names: list[str], cells: dict[str, str | None]) -> dict[str, Any]:
    return {
        name: cell and structured(cell_value(cell))
        for name, cell in zip(names, cells.values(), strict=True)
    }
