"""Whether the canary's decision would stand if the absent rows were read the other way."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from pytest_agentgate.common.text import counted
from pytest_agentgate.extras.rollout.absence import (
    ASK,
    Absence,
    absent_cells,
    holds_zeros,
    with_zeros,
)
from pytest_agentgate.extras.rollout.experiment import CONTROL, TREATMENT, Experiment
from pytest_agentgate.extras.rollout.health import planned_ratio
from pytest_agentgate.extras.rollout.measure import of_items, rows_by_item
from pytest_agentgate.extras.rollout.metric_signal import MetricEvidence
from pytest_agentgate.extras.rollout.sequential import Floats
from pytest_agentgate.model.rollout import CanaryCheck, CanaryDecision, Lift
from pytest_agentgate.release.rollout_plan import Plan
from pytest_agentgate.report.lift_wording import lift_text


class Unseen(NamedTuple):
    """By bucket of a split design: how many items may be in it with no row at all."""

    # At most as many as have a single row: where many items barely appear, others fail to.
    likely: Floats
    # What a ramp must stand with. A treatment may also stop some items from selling altogether.
    at_worst: Floats


NONE_UNSEEN = Unseen(np.zeros(3), np.zeros(3))


def unseen_items(experiment: Experiment, plan: Plan, share: float | None) -> Unseen:
    """From each bucket's shortfall against the planned split."""
    values = experiment.values(plan.objective())
    counts = rows_by_item(values)
    seen, shortfall = (counts > 0).sum(axis=0).astype(float), np.zeros(3)
    if seen[CONTROL] and seen[TREATMENT]:
        ratio = planned_ratio(seen, plan, share)
        shortfall[CONTROL] = seen[TREATMENT] * ratio - seen[CONTROL]
        shortfall[TREATMENT] = seen[CONTROL] / ratio - seen[TREATMENT]
    shortfall = np.maximum(shortfall.round(), 0)
    likely = np.minimum(shortfall, (counts == 1).sum(axis=0))
    at_worst = likely.copy()
    if not holds_zeros(values):
        against_a_gain = TREATMENT if plan.sign > 0 else CONTROL
        at_worst[against_a_gain] = shortfall[against_a_gain]
    return Unseen(likely, at_worst)


def check_absence(
    absence: Absence, unseen: Unseen, plan: Plan, decision: CanaryDecision, lift: Lift
) -> CanaryCheck:
    """Fails where the decision on the rows that are there may be wrong."""
    items = unseen.at_worst if decision == "ramp" else unseen.likely
    rows = _second_reading(absence, items, plan)
    if rows is None:
        return CanaryCheck("absent_rows", True, absence.note or "no row is known to be absent")
    measured = of_items(rows.values(plan.objective()), len(rows.days), plan)
    other = MetricEvidence(measured, plan).lifts(TREATMENT)[-1]
    bounds = [plan.sign * bound for bound in (other.low, other.high) if bound is not None]
    gains = bool(bounds) and min(bounds) > min(plan.min_lift, 0)
    loses = bool(bounds) and max(bounds) < 0
    if decision == "ramp":
        stands = gains
    elif decision == "rollback":
        stands = not plan.sign * (lift.estimate or 0) < 0 < plan.sign * (other.estimate or 0)
    else:
        # A first reading that is only waiting for more days is not contradicted by a like one.
        alike = (lift.low or 0) > 0 if (other.low or 0) > 0 else (lift.high or 0) < 0
        stands = absence.if_zero is None or alike or not (gains or loses)
    if stands:
        return CanaryCheck("absent_rows", True, absence.note or "absent rows change nothing")
    metric = absence.experiment.metrics[plan.objective()]
    if absence.if_zero is not None and metric.denominator:
        problem = absence.note
        remedy = (
            f"export those rows with their {metric.denominator}, or pass --absent zero if that was "
            "0 too, or --absent missing if they were not measured"
        )
    elif absence.if_zero is not None:
        problem, remedy = absence.note, ASK
    else:
        problem = "whole days have no row"
        if items.any():
            problem = f"{counted(int(items.sum()), 'item')} of the planned split may have no row"
        remedy = "export their rows, with 0, or pass --absent missing if none is absent"
    message = f"{problem}; counted as 0, the lift would be {lift_text(other)}; {remedy}"
    return CanaryCheck("absent_rows", False, message)


def _second_reading(absence: Absence, unseen: Floats, plan: Plan) -> Experiment | None:
    """With all that may be absent counted as 0. None where that is the first reading."""
    if absence.meaning == "missing":
        return None
    metric, rows = plan.objective(), absence.if_zero or absence.experiment
    values = rows.values(metric)
    if absence.meaning == "zero":
        whole_days = absent_cells(rows, values, paired=False, whole_days=True)
        rows = with_zeros(rows, metric, whole_days) if len(whole_days) else rows
    if unseen.any() and rows.metrics[metric].denominator is None:
        assert rows.items is not None
        buckets = np.repeat(np.arange(3), unseen.astype(int))
        items = pl.DataFrame({"bucket": buckets, "item": len(rows.items) + np.arange(len(buckets))})
        cells = items.join(values.select("day", "bucket").unique(), on="bucket")
        rows = with_zeros(replace(rows, texts={}), metric, cells)
    return None if rows is absence.experiment else rows
