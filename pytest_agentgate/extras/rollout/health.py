"""Whether the buckets can be trusted: their sizes, their members, their gaps, and drift."""

import numpy as np
import polars as pl
from scipy.special import chdtrc, kolmogorov

from pytest_agentgate.common.text import counted, listed
from pytest_agentgate.extras.rollout.experiment import CONTROL, TREATMENT, Experiment
from pytest_agentgate.extras.rollout.levels import daily_sums
from pytest_agentgate.extras.rollout.measure import Measurement, rows_by_item
from pytest_agentgate.extras.rollout.sequential import Floats
from pytest_agentgate.model.rollout import CanaryCheck
from pytest_agentgate.release.rollout_plan import BUCKETS, Plan

_CHANCE = 0.001
# Control's size over the treatment's, where 1%, 2%, 5%, 10%, 20% or 25% go to the treatment
# and, perhaps, as much to stability.
_USUAL_RATIOS = (1, 3, 4, 8, 9, 18, 19, 48, 49, 98, 99)


def check_health(
    experiment: Experiment, measured: Measurement, plan: Plan, share: float | None, unseen: Floats
) -> list[CanaryCheck]:
    """`share` is the treatment's share of traffic at this stage of the ramp.

    `unseen` is how many items each bucket has beside those with a row.
    """
    findings = [_fresh(experiment, measured)]
    if experiment.items is None:
        return [_sample_ratio(measured.levels.units[-1], plan, share), *findings]
    counts = rows_by_item(experiment.rows)
    if measured.design == "split":
        members = (counts > 0).sum(axis=0) + unseen
        findings += [_sample_ratio(members, plan, share), _overlap(experiment, counts)]
    elif (column := plan.columns.get("traffic")) and (plan.split or share):
        # A day's visits, not all days': the same visitors come back.
        visits = daily_sums(experiment.values(column), len(experiment.days)).y.mean(axis=0)
        findings.append(_sample_ratio(visits, plan, share))
    findings.append(_empty_cells(experiment, measured))
    return findings + [_drift(experiment, name, limit) for name, limit in plan.drift.items()]


def planned_ratio(sizes: Floats, plan: Plan, share: float | None) -> float:
    """Control's size over the treatment's: as the plan has it, else the nearest usual one."""
    if plan.split:
        return plan.split["control"] / plan.split["treatment"]
    if share is not None and share < 1:
        return float((1 - share) / share * sizes[CONTROL] / (sizes.sum() - sizes[TREATMENT]))
    return min(_USUAL_RATIOS, key=lambda r: abs(np.log(r * sizes[TREATMENT] / sizes[CONTROL])))


def _mismatch(sizes: Floats, shares: list[float]) -> bool:
    if not sizes.any():
        return True
    expected = sizes.sum() * np.array(shares) / sum(shares)
    return bool(chdtrc(len(sizes) - 1, ((sizes - expected) ** 2 / expected).sum()) < _CHANCE)


def _sample_ratio(sizes: Floats, plan: Plan, share: float | None) -> CanaryCheck:
    seen = ", ".join(f"{name} {n:,.0f}" for name, n in zip(BUCKETS, sizes, strict=True) if n)
    if plan.split:
        planned = " : ".join(f"{value:g}" for value in plan.split.values())
        wrong = _mismatch(sizes[list(map(BUCKETS.index, plan.split))], list(plan.split.values()))
    elif share is not None and share < 1:
        planned = f"{share:.0%} in the treatment"
        rest = sizes.sum() - sizes[TREATMENT]
        wrong = _mismatch(np.array([sizes[TREATMENT], rest]), [share, 1 - share])
    else:
        fits = [r for r in _USUAL_RATIOS if not _mismatch(sizes[[CONTROL, TREATMENT]], [r, 1])]
        wrong = not fits
        planned = (
            f"{min(fits, key=lambda r: abs(r * sizes[TREATMENT] - sizes[CONTROL]))} : 1"
            if fits
            else "an even or usual split; if it is meant, state it with --split BUCKET=SHARE"
        )
    if wrong:
        return CanaryCheck(
            "sample_ratio", False, f"sample-ratio mismatch: {seen} against {planned}"
        )
    return CanaryCheck("sample_ratio", True, f"{seen} fits {planned}")


def _overlap(experiment: Experiment, counts: Floats) -> CanaryCheck:
    assert experiment.items is not None
    twice = experiment.items.gather(np.flatnonzero((counts > 0).sum(axis=1) > 1)).to_list()
    if not twice:
        return CanaryCheck("overlap", True, "each item is in one bucket")
    message = (
        f"{counted(len(twice), 'item')} in two buckets: {listed(twice)}; fix the assignment, or "
        "pass --since if they moved, or --design paired if they are meant to be"
    )
    return CanaryCheck("overlap", False, message, len(twice), 0)


def _fresh(experiment: Experiment, measured: Measurement) -> CanaryCheck:
    rows, day = measured.daily.rows, experiment.days[-1].label
    stopped = [name for i, name in enumerate(BUCKETS) if rows[:, i].any() and not rows[-1, i]]
    if stopped:
        return CanaryCheck(
            "last_day", False, f"no data for {listed(stopped)} on the last day, {day}"
        )
    return CanaryCheck("last_day", True, f"every bucket has data on day {day}")


def _empty_cells(experiment: Experiment, measured: Measurement) -> CanaryCheck:
    """Cells that are lost in one bucket more than in the other bias the lift."""
    # A day that a bucket lacks altogether is left out for both.
    common = np.flatnonzero(measured.daily.rows[:, [CONTROL, TREATMENT]].all(axis=1))
    rows = daily_sums(experiment.rows.with_columns(y=1.0, x=1.0), len(experiment.days)).rows
    total = np.maximum(rows[common].sum(axis=0)[[CONTROL, TREATMENT]], 1)
    empty = (rows - measured.daily.rows)[common].sum(axis=0)[[CONTROL, TREATMENT]]
    control, treatment = empty / total
    uneven = abs(control - treatment) > 0.05 and _mismatch(empty, list(total))
    message = f"{control:.1%} of control's cells and {treatment:.1%} of the treatment's are empty"
    return CanaryCheck("empty_cells", not uneven, message)


def _drift(experiment: Experiment, name: str, limit: float) -> CanaryCheck:
    """The Kolmogorov-Smirnov distance between the treatment's first and last day."""
    label = f"drift:{name}"
    values = experiment.values(name).filter((pl.col("bucket") == TREATMENT) & (pl.col("x") != 0))
    first, last = (
        np.sort(values.filter(pl.col("day") == day).select(pl.col("y") / pl.col("x")).to_series())
        for day in (pl.col("day").min(), len(experiment.days) - 1)
    )
    if not len(last):
        return CanaryCheck(label, None, f"the treatment has no {name} on the last day")
    points = np.concatenate([first, last])
    below = [np.searchsorted(sample, points, "right") / len(sample) for sample in (first, last)]
    distance = float(abs(below[0] - below[1]).max())
    chance = kolmogorov(distance * np.sqrt(len(first) * len(last) / len(points)))
    drifted = bool(distance > limit and chance < 0.01)
    message = (
        f"{name} {'has drifted' if drifted else 'is steady'}: distance {distance:.2f} against "
        f"{limit:g}, median {np.median(first):.4g} at first and {np.median(last):.4g} now"
    )
    return CanaryCheck(label, not drifted, message, distance, limit)
