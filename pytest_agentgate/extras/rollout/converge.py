"""The funnel from all items to a Clean Set: volume, consistency, stability, combination."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.text import counted
from pytest_agentgate.extras.rollout.absence import ASK, read_absence
from pytest_agentgate.extras.rollout.combination import combined_lift, daily_totals, grow
from pytest_agentgate.extras.rollout.contrast import known
from pytest_agentgate.extras.rollout.experiment import (
    CONTROL,
    TREATMENT,
    Experiment,
    read_experiment,
)
from pytest_agentgate.extras.rollout.levels import daily_sums, divide
from pytest_agentgate.extras.rollout.measure import gap_notes, row_notes
from pytest_agentgate.extras.rollout.scope import of_clean_set, ordinary_days
from pytest_agentgate.extras.rollout.sequential import Floats
from pytest_agentgate.extras.rollout.shrinkage import shrink, steadied
from pytest_agentgate.model.rollout import (
    FORMAT,
    ConvergeResult,
    FunnelStep,
    ItemOutcome,
    ItemScore,
    Step,
)
from pytest_agentgate.release.rollout_plan import Convergence, Plan

Indexes = NDArray[np.intp]
Outcome = tuple[bool, str]

_MOST_EMPTY_DAYS = 0.3
_MOST_ERROR = 0.15
_LEAST_CONFIDENCE = 0.8
# In standard errors.
_LEAST_SIGNAL, _PLAIN_SIGNAL, _FADING = 1.5, 3.5, -2.0


@dataclass
class _Days:
    """One row for each item and day with both buckets, sorted by item and day."""

    rows: pl.DataFrame
    items: int
    sign: int
    min_lift: float

    def __post_init__(self) -> None:
        self.item, self.day = self.rows["item"].to_numpy(), self.rows["day"].to_numpy()
        self.control = (self.rows["y"] / self.rows["x"]).to_numpy()
        self.treatment = (self.rows["y_right"] / self.rows["x_right"]).to_numpy()
        self.gain = self.sign * (self.treatment - self.control)
        self.count = self.total(np.ones(len(self.item)))
        # Both buckets set the scale: a control that is low by chance would inflate the lift.
        self.scale = self.mean(abs(self.control) + abs(self.treatment)) / 2
        margin = self.gain - self.min_lift * abs(self.control)
        daily = np.nan_to_num(divide(margin, self.scale[self.item]))
        self.good, self.effect = daily > 0, self.mean(daily)
        self.residual = daily - self.effect[self.item]
        self.squares = self.total(self.residual**2)

    def total(self, values: Floats) -> Floats:
        return np.bincount(self.item, values, self.items).astype(float)

    def mean(self, values: Floats) -> Floats:
        return divide(self.total(values), self.count)

    def error(self, items: Indexes) -> tuple[Floats, Floats]:
        """The standard error of these items' effects, and its degrees of freedom."""
        count = self.count[items]
        variance, freedom = steadied(
            self.squares[items] / (count - 1), count - 1, self.scale[items]
        )
        return np.maximum(np.sqrt(variance / count), 1e-6), freedom


def converge(source: Path, plan: Plan) -> ConvergeResult:
    volume = [plan.converge.volume] if plan.converge.volume else []
    experiment = of_clean_set(read_experiment(source, plan, metrics=volume), plan)
    return run_funnel(ordinary_days(experiment, plan), plan)


def run_funnel(experiment: Experiment, plan: Plan) -> ConvergeResult:
    names, metric, rules = experiment.item_names(), plan.objective(), plan.converge
    absence = read_absence(experiment, plan)
    experiment = absence.experiment
    notes = experiment.notes + row_notes(experiment, metric)
    if absence.note:
        notes.append(absence.note if absence.meaning else f"{absence.note}; {ASK}")
    values = experiment.values(metric)
    notes += gap_notes(experiment, daily_sums(values, len(experiment.days)).rows)
    days = _Days(_side_by_side(values), len(names), plan.sign, rules.min_lift)
    if not len(days.item):
        raise UsageError(
            f"{experiment.source}: no item has control and treatment rows on the same day, so no "
            "item has a lift of its own; use `agentgate canary` for buckets of different items"
        )
    funnel: list[FunnelStep] = []

    def sift(step: Step, items: Indexes, outcomes: list[Outcome]) -> Indexes:
        listing = [ItemOutcome(names[i], *o) for i, o in zip(items, outcomes, strict=True)]
        kept: Indexes = items[np.array([outcome.kept for outcome in listing], dtype=bool)]
        funnel.append(FunnelStep(step, len(items), len(kept), listing))
        return kept

    volumes = _volume(days, experiment, rules, metric)
    if absence.if_zero:
        zeros = _side_by_side(absence.if_zero.values(metric))
        behind = _Days(zeros, len(names), plan.sign, rules.min_lift).effect <= 0
        for item in np.flatnonzero(behind & (days.effect > 0)):
            volumes[item] = False, "too little evidence: it is behind if its absent rows are 0"
    enough = sift("volume", np.arange(len(names)), volumes)
    steady = sift("consistency", enough, _consistency(days, enough, rules))
    scored = _stability(days, enough, steady, names, rules) if len(steady) else []
    stable = sift("stability", np.array([s[0] for s in scored], np.intp), [s[2] for s in scored])
    totals = daily_totals(days.rows, stable, len(experiment.days))
    labels = [day.label for day in experiment.days]
    failed = grow(totals, days.sign, rules.min_lift)
    outcomes = [
        (True, "in the Clean Set")
        if day is None
        else (
            False,
            f"with it, the combined lift misses {rules.min_lift:+.0%} on day {labels[day]}",
        )
        for day in failed
    ]
    clean = sift("combination", stable, outcomes)
    lifts = combined_lift(totals[[day is None for day in failed]].sum(axis=0), days.sign)
    return ConvergeResult(
        format=FORMAT,
        clean_set=[names[item] for item in clean],
        funnel=funnel,
        metric=metric,
        source=str(experiment.source),
        min_lift=rules.min_lift,
        combined=dict(zip(labels, map(known, lifts), strict=True)) if len(clean) else {},
        scores=[score for _, score, _ in scored],
        notes=notes,
    )


def _side_by_side(values: pl.DataFrame) -> pl.DataFrame:
    control, treatment = (
        values.filter(pl.col("bucket") == bucket)
        .group_by("item", "day")
        .agg(pl.col("y", "x").sum())
        .filter(pl.col("x") != 0)
        for bucket in (CONTROL, TREATMENT)
    )
    return control.join(treatment, on=["item", "day"]).sort("item", "day")


def _volume(days: _Days, experiment: Experiment, rules: Convergence, metric: str) -> list[Outcome]:
    name = rules.volume or metric
    control = experiment.values(name).filter(pl.col("bucket") == CONTROL)
    item = control["item"].to_numpy()
    volumes = divide(*(np.bincount(item, control[n].to_numpy(), days.items) * 1.0 for n in "yx"))
    empty = days.total((days.control == 0) * 1.0)
    # In any unit, low volume shows as noise. The bar moves up where even large items are noisy.
    measurable = np.flatnonzero(
        (days.count >= rules.min_days) & (empty <= _MOST_EMPTY_DAYS * days.count)
    )
    errors, most_error = np.zeros(days.items), _MOST_ERROR
    if len(measurable):
        errors[measurable] = days.error(measurable)[0]
        most_error = max(most_error, 1.5 * float(np.quantile(errors[measurable], 0.25)))
    # An effect that stands far out of the noise has evidence enough.
    errors[abs(days.effect) > _PLAIN_SIGNAL * errors] = 0

    def outcome(count: int, zeros: int, volume: float, error: float) -> Outcome:
        if count < rules.min_days:
            lack = f"{counted(count, 'day')} in both buckets, and {rules.min_days} are needed"
        elif zeros > _MOST_EMPTY_DAYS * count:
            lack = f"control's {metric} is 0 on {zeros} of {count} days"
        elif rules.min_volume and not volume >= rules.min_volume:
            lack = f"{volume:.4g} {name} a day in control, under {rules.min_volume:g}"
        elif not rules.min_volume and error > most_error:
            lack = f"at {volume:.4g} {name} a day, its lift is only known to ±{2 * error:.0%}"
        else:
            return True, f"{count} days, {volume:.4g} {name} a day in control"
        return False, f"too little evidence: {lack}"

    counts, zeros = days.count.astype(int).tolist(), empty.astype(int).tolist()
    return list(map(outcome, counts, zeros, volumes, errors))


def _consistency(days: _Days, items: Indexes, rules: Convergence) -> list[Outcome]:
    good = days.good
    # A day that only this item lacks breaks its run; one that the whole file lacks does not.
    order = np.searchsorted(np.unique(days.day), days.day)
    follows = np.r_[False, good[:-1] & (np.diff(days.item) == 0) & (np.diff(order) == 1)]
    run = np.cumsum(~(good & follows))
    streaks = np.zeros(days.items, dtype=int)
    np.maximum.at(streaks, days.item, np.bincount(run, good).astype(int)[run])

    def outcome(wins: int, count: int, streak: int) -> Outcome:
        facts = f"ahead on {wins} of {count} days, {streak} in a row"
        if wins / count < rules.min_good_days:
            return False, f"{facts}; {rules.min_good_days:.0%} of days are needed"
        if streak < rules.min_streak:
            return False, f"{facts}; {rules.min_streak} in a row are needed"
        return True, facts

    figures = (days.total(good * 1.0), days.count, streaks)
    return list(map(outcome, *(figure[items].astype(int).tolist() for figure in figures)))


def _stability(
    days: _Days, enough: Indexes, steady: Indexes, names: list[str], rules: Convergence
) -> list[tuple[int, ItemScore, Outcome]]:
    """Best first. The prior is fitted on all items with enough volume, not on the lucky ones."""
    time = days.day - days.mean(days.day * 1.0)[days.item]
    squares, spread = days.squares[enough], days.total(time**2)[enough]
    slope = days.total(days.residual * time)[enough] / spread
    latest = np.zeros(days.items)
    np.maximum.at(latest, days.item, time)
    count, effect, scale = days.count[enough], days.effect[enough], days.scale[enough]
    error, freedom = days.error(enough)
    posterior = shrink(effect, error, freedom)

    slope_error = np.sqrt(np.maximum(squares - slope**2 * spread, 0) / (count - 2) / spread)
    fading = (slope < _FADING * slope_error) & (effect + slope * latest[enough] <= effect / 4)
    volatile = effect < _LEAST_SIGNAL * np.sqrt(squares / (count - 1) / count)
    good_share = days.mean(days.good * 1.0)[enough]
    calm = abs(posterior.mean) / (abs(posterior.mean) + error * np.sqrt(count))
    score = posterior.positive * good_share * calm * np.where(fading, 0.5, 1)
    candidates = np.searchsorted(enough, steady)
    eligible = candidates[~(fading | volatile)[candidates]]
    sure = _sure_enough(posterior.positive, eligible, rules.false_discovery_rate)

    base = days.mean(abs(days.control))[enough]
    lift, to_share = divide(days.mean(days.gain)[enough], base), divide(scale, base)
    results = []
    for at in candidates[np.argsort(-score[candidates], kind="stable")]:
        figures = ItemScore(
            names[enough[at]],
            known(lift[at]),
            float(posterior.mean[at] * to_share[at] + rules.min_lift),
            float(posterior.positive[at]),
            float(np.sqrt(squares[at] / (count[at] - 1)) * to_share[at]),
            float(slope[at] * to_share[at]),
            float(score[at]),
        )
        facts = f"lift {lift[at]:+.1%}, shrunk to {figures.shrunk_lift:+.1%}"
        if fading[at]:
            outcome = False, f"fading: {facts}, but it moves {figures.trend:+.1%} a day"
        elif volatile[at]:
            outcome = False, f"volatile: {facts}, but it swings {figures.volatility:.0%} a day"
        else:
            verdict = "" if at in sure else "may be chance: "
            outcome = at in sure, f"{verdict}{facts}, {figures.confidence:.0%} sure of a gain"
        results.append((int(enough[at]), figures, outcome))
    return results


def _sure_enough(confidence: Floats, eligible: Indexes, rate: float) -> set[int]:
    """The largest set in which the expected share of false winners is at most `rate`."""
    ranked = eligible[np.argsort(-confidence[eligible], kind="stable")]
    false_share = np.cumsum(1 - confidence[ranked]) / np.arange(1, len(ranked) + 1)
    least = min(_LEAST_CONFIDENCE, 1 - rate)
    return set(ranked[(false_share <= rate) & (confidence[ranked] >= least)].tolist())
