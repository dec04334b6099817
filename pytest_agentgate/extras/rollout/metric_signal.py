"""What the metric alone says: a gain, a harm, the environment, or nothing yet."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from pytest_agentgate.common.text import counted, listed
from pytest_agentgate.extras.rollout.contrast import FEWEST_UNITS, Contrast
from pytest_agentgate.extras.rollout.experiment import CONTROL, STABILITY, TREATMENT, Experiment
from pytest_agentgate.extras.rollout.falls import fallen_items, market_fell
from pytest_agentgate.extras.rollout.levels import Levels, daily_sums, item_levels, one_day
from pytest_agentgate.extras.rollout.measure import (
    Measurement,
    day_weights,
    of_items,
    rank_scores,
    score_changes,
)
from pytest_agentgate.model.rollout import CanaryDecision, Lift
from pytest_agentgate.release.rollout_plan import Plan

# Shares of the plan's alpha. The three signs of harm mostly fire together on the same chance.
_GAIN, _HARM_IN_MEAN, _HARM_IN_RANKS, _LATE_HARM = 0.5, 0.2, 0.8, 0.04
# Looks at restated days have had chances of their own to be wrong, which no boundary counts.
_HARM_IN_RESTATED_RANKS = 0.3
# Chance puts the treatment behind two buckets about a third as often as behind one.
_BEHIND_EACH = 2.2
# The one-sided 5% and 0.5% points of a single look.
_CLEAR, _PLAIN = 1.645, 2.576


class Reading(NamedTuple):
    decision: CanaryDecision
    reason: str


@dataclass
class MetricEvidence:
    measured: Measurement
    plan: Plan
    # Whether earlier looks had other items and rows for the days that they share with this one.
    restated: bool = False

    def lifts(self, bucket: int) -> list[Lift]:
        chances = (self.plan.alpha * _GAIN, self.plan.alpha * self._mean_share)
        return Contrast(self.measured.levels, bucket, CONTROL).lifts(*chances[:: self.plan.sign])

    def harm(self) -> Reading | None:
        """Whether the treatment suffers and, if it does, whose fault that is."""
        sign_of_harm = self._worse(TREATMENT, CONTROL)
        if self.measured.levels.units[-1, STABILITY] < FEWEST_UNITS:
            return Reading("rollback", sign_of_harm) if sign_of_harm else None
        if sign_of_harm and self._worse(TREATMENT, STABILITY):
            return Reading("rollback", f"{sign_of_harm}, and worse than stability too")
        gap, lag = self._z(TREATMENT, STABILITY), self._z(STABILITY, CONTROL)
        both = "stability suffers as the treatment does: look for a cause outside the strategy"
        if self._worse(STABILITY, CONTROL):
            suffers = sign_of_harm or min(self._z(TREATMENT, CONTROL), self._today(TREATMENT)) < -1
            return Reading("environment", both) if suffers else None
        if gap < lag and abs(lag) < 2 and self._behind_both():
            return Reading("rollback", "the treatment is behind both control and stability")
        if not sign_of_harm:
            return None
        # Neither is proven, so go by the bucket that stability is nearer to.
        if gap < min(lag, -_CLEAR):
            return Reading("rollback", f"{sign_of_harm}, while stability keeps up with control")
        if lag < min(gap, -1):
            return Reading("environment", both)
        return Reading("hold", f"{sign_of_harm}, but it is not yet clear whether stability is too")

    def behind_stability(self) -> bool:
        return self._crossed(self.measured.levels, TREATMENT, STABILITY, _HARM_IN_MEAN)

    def bad_last_day(self) -> bool:
        return self._today(TREATMENT) < -_PLAIN

    def _behind_both(self) -> bool:
        """Two buckets that agree are a firmer base than one, so less is asked of each."""
        levels = self._ranks or self.measured.levels
        return all(
            self._crossed(levels, TREATMENT, base, _BEHIND_EACH, still=1.28)
            and not self._mean_objects(TREATMENT, base)
            for base in (CONTROL, STABILITY)
        )

    def _worse(self, bucket: int, base: int) -> str | None:
        """In words, the sign that `bucket` does worse than `base`, if there is one."""
        if self._crossed(self.measured.levels, bucket, base, self._mean_share):
            return "the treatment's mean is worse than control's"
        if self._ranks is None:
            return None
        # A few large items can hide a harm from the mean, but not from ranks.
        share = _HARM_IN_RESTATED_RANKS if self.restated else _HARM_IN_RANKS
        ranks_low = self._crossed(self._ranks, bucket, base, share)
        if ranks_low and not self._mean_objects(bucket, base):
            return "the treatment's items rank below control's"
        if (
            self._today(bucket, base) < -_CLEAR
            and self._last_z(self.measured.last_day, bucket, base) < 1
            and self._crossed(self._changes, bucket, base, _LATE_HARM)
        ):
            return "the treatment's items have fallen behind control's since the first days"
        return None

    def _mean_objects(self, bucket: int, base: int) -> bool:
        """Whether the mean leans the other way, or rules out the harm that the ranks imply.

        A bucket that is only noisier ranks lower too, where the metric is skewed.
        """
        levels, values = self.measured.levels, self.measured.values
        if self._ranks is None or values is None:
            return False
        sizes = abs(values["y"].to_numpy())
        shift = Contrast(self._ranks, bucket, base).estimate[-1] * np.log(sizes[sizes > 0]).std()
        implied = np.expm1(shift) * abs(levels.mean[-1, base])
        means = Contrast(levels, bucket, base)
        excess = self.plan.sign * (means.estimate[-1] - implied)
        return bool(self._last_z(levels, bucket, base) > 1 or excess > 3 * means.standard_error[-1])

    @property
    def _ranked(self) -> bool:
        """A ratio already cancels an item's size, and a summary has no rows to rank."""
        return self.measured.values is not None and bool((self.measured.values["x"] == 1).all())

    @property
    def _mean_share(self) -> float:
        return _HARM_IN_MEAN if self._ranked else 1 - _GAIN

    def _crossed(
        self, levels: Levels, bucket: int, base: int, share: float, still: float = _CLEAR
    ) -> bool:
        """Proven worse at some look, and still clearly so."""
        contrast = Contrast(levels, bucket, base)
        z = self.plan.sign * contrast.z
        if not z[-1] < -still:
            return False
        return bool((z < -contrast.critical(self.plan.alpha * share)).any())

    def _last_z(self, levels: Levels, bucket: int, base: int) -> float:
        return float(np.nan_to_num(self.plan.sign * Contrast(levels, bucket, base).z[-1]))

    def _z(self, bucket: int, base: int) -> float:
        return self._last_z(self._ranks or self.measured.levels, bucket, base)

    def _today(self, bucket: int, base: int = CONTROL) -> float:
        return self._last_z(self._last_day, bucket, base)

    @cached_property
    def _scores(self) -> pl.DataFrame:
        assert self.measured.values is not None
        return rank_scores(self.measured.values)

    @cached_property
    def _ranks(self) -> Levels | None:
        return self._levels_of(self._scores) if self._ranked else None

    @cached_property
    def _changes(self) -> Levels:
        return self._levels_of(score_changes(self._scores))

    @cached_property
    def _last_day(self) -> Levels:
        days = len(self.measured.daily.rows)
        return one_day(self._scores, days - 1) if self._ranked else self.measured.last_day

    def _levels_of(self, scores: pl.DataFrame) -> Levels:
        rows = daily_sums(scores, len(self.measured.daily.rows)).rows
        return item_levels(scores, day_weights(rows))


def read_metric(
    evidence: MetricEvidence, lift: Lift, experiment: Experiment
) -> tuple[Reading, list[str]]:
    """The decision that the metric calls for, and the items that fell in every bucket."""
    measured, plan, days = evidence.measured, evidence.plan, len(experiment.days)
    values = measured.values
    fallen = [] if values is None else fallen_items(values, days, plan.sign)
    names = experiment.items.gather(fallen).to_list() if experiment.items is not None else []
    outside = Reading(
        "environment", f"{counted(len(names), 'item')} fell in every bucket: {listed(names)}"
    )
    if harm := evidence.harm():
        # Where most items fell, the rest are too few to clear the treatment.
        few = 0 < len(fallen) < measured.levels.units[-1, CONTROL] / 2
        if values is not None and few and harm.decision == "rollback":
            rest = of_items(values.filter(~pl.col("item").is_in(fallen)), days, plan)
            harm = MetricEvidence(rest, plan).harm() or outside
        return harm, names
    reading = _gain(evidence, lift)
    if reading.decision == "ramp":
        return reading, names
    if not measured.cumulative and market_fell(measured.daily, plan.sign):
        return Reading("environment", "every bucket fell, and the treatment no more so"), names
    return outside if names else reading, names


def _gain(evidence: MetricEvidence, lift: Lift) -> Reading:
    plan = evidence.plan
    bound = lift.low if plan.sign > 0 else lift.high
    if bound is None:
        return Reading(
            "hold",
            f"no interval yet: it needs a variance, and {FEWEST_UNITS} items in both control "
            "and treatment on the same day",
        )
    goal = f"a gain of over {plan.min_lift:g}" if plan.min_lift else "a gain"
    if plan.sign * bound <= plan.min_lift:
        return Reading("hold", f"neither {goal} nor a harm is proven yet")
    if evidence.behind_stability():
        return Reading("hold", "the treatment beats control, but the previous version beats it")
    if evidence.bad_last_day():
        return Reading("hold", f"{goal} over all days, but a plain harm on the last one")
    days = int(evidence.measured.daily.rows[:, [CONTROL, TREATMENT]].all(axis=1).sum())
    if days < plan.min_days:
        return Reading("hold", f"{goal} over {counted(days, 'day')}; {plan.min_days} are needed")
    return Reading("ramp", f"the whole interval shows {goal}")
