"""Whether the canary's decision would stand if the absent rows were read the other way."""

from dataclasses import replace

import numpy as np
import polars as pl

from pytest_agentgate.extras.rollout.absence import ASK, Absence, absent_cells, with_zeros
from pytest_agentgate.extras.rollout.experiment import CONTROL, TREATMENT, Experiment
from pytest_agentgate.extras.rollout.health import planned_ratio
from pytest_agentgate.extras.rollout.measure import of_items, rows_by_item
from pytest_agentgate.extras.rollout.metric_signal import MetricEvidence
from pytest_agentgate.extras.rollout.sequential import Floats
from pytest_agentgate.model.rollout import CanaryCheck, CanaryDecision, Lift
from pytest_agentgate.release.rollout_plan import Plan
from pytest_agentgate.report.lift_wording import lift_text


def unseen_items(experiment: Experiment, plan: Plan, share: float | None) -> Floats:
    """By bucket of a split design: how many items may be in it with no row at all.

    That is its shortfall against the planned split. It is at most the number of items with a
    single row, since only where many items barely appear can many others fail to.
    """
    counts = rows_by_item(experiment.values(plan.objective()))
    seen, unseen = (counts > 0).sum(axis=0).astype(float), np.zeros(3)
    if seen[CONTROL] and seen[TREATMENT]:
        ratio = planned_ratio(seen, plan, share)
        unseen[CONTROL] = seen[TREATMENT] * ratio - seen[CONTROL]
        unseen[TREATMENT] = seen[CONTROL] / ratio - seen[TREATMENT]
    return np.clip(unseen.round(), 0, (counts == 1).sum(axis=0))


def check_absence(
    absence: Absence, unseen: Floats, plan: Plan, decision: CanaryDecision, lift: Lift
) -> CanaryCheck:
    """Fails where the decision on the rows that are there may be wrong."""
    rows = _second_reading(absence, unseen, plan)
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
    if absence.meaning == "zero":
        problem, remedy = "whole items or days have no row", "export their rows, with 0"
    else:
        problem, remedy = absence.note or "items may be absent", ASK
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
