"""The plan's limits. Breaking one trips the breaker, whatever the lift."""

from collections.abc import Iterator

import numpy as np

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.extras.rollout.contrast import Contrast
from pytest_agentgate.extras.rollout.experiment import CONTROL, TREATMENT, Experiment
from pytest_agentgate.extras.rollout.levels import daily_sums, divide, item_levels, one_day
from pytest_agentgate.extras.rollout.measure import Measurement, day_weights
from pytest_agentgate.model.rollout import CanaryCheck
from pytest_agentgate.release.rollout_plan import Budget, Plan, Risk

# One day's figure, or a share that chance assigns, must be this many standard errors over.
_BEYOND_CHANCE = 3


def needed_columns(plan: Plan) -> list[str]:
    """What the limits and the drift check read, beside the metric."""
    names = [risk.metric for risk in _risks(plan).values()] + list(plan.drift)
    if plan.limits.budget:
        names.append(plan.limits.budget.column)
    if "traffic" in plan.columns:
        names.append(plan.columns["traffic"])
    return names


def check_guardrails(
    whole: Experiment, stage: Experiment, measured: Measurement, plan: Plan
) -> list[CanaryCheck]:
    """The budget is for the whole rollout; the other limits are for this stage of it."""
    if whole.items is None and (needed := needed_columns(plan)):
        raise UsageError(
            f"{whole.source} is a summary of one metric, so {needed[0]} can't be checked; "
            "export rows by item, or take that out of the plan"
        )
    findings: list[CanaryCheck] = []
    if plan.limits.budget:
        findings += _budget(whole, plan.limits.budget)
    if plan.limits.traffic:
        findings.append(_traffic(stage, measured, plan, plan.limits.traffic))
    for name, risk in _risks(plan).items():
        findings += _risk(stage, name, risk, plan.alpha)
    return findings


def _risks(plan: Plan) -> dict[str, Risk]:
    risks = {f"risk {n}": risk for n, risk in enumerate(plan.limits.risks, 1)}
    if plan.limits.tool_error_rate:
        risks["tool_error_rate"] = plan.limits.tool_error_rate
    return risks


def _bounded(
    name: str, what: str, value: float, limit: float, *, least: bool = False
) -> CanaryCheck:
    # Sums of decimals land a hair off the limit that they meet exactly.
    ok = bool((value >= limit if least else value <= limit) or np.isclose(value, limit, 1e-12, 0))
    side = "within" if ok else "under" if least else "over"
    message = f"{what} is {_beside(value, limit)}, {side} the limit of {limit:,.12g}"
    return CanaryCheck(name, ok, message, float(value), limit)


def _beside(value: float, limit: float) -> str:
    """Three digits or the whole number, and more where rounding would reach or cross the limit."""
    for digits in range(max(3, len(f"{abs(value):.0f}")), 18):
        if np.sign(float(f"{value:.{digits}g}") - limit) == np.sign(value - limit):
            return f"{value:,.{digits}g}"
    return f"{value:,}"


def _no_data(name: str, column: str) -> CanaryCheck:
    return CanaryCheck(name, None, f"the treatment has no {column} on the last day")


def _budget(experiment: Experiment, budget: Budget) -> Iterator[CanaryCheck]:
    daily = daily_sums(experiment.values(budget.column), len(experiment.days))
    spent = daily.y[:, TREATMENT]
    if not daily.rows[-1, TREATMENT]:
        yield _no_data("budget", budget.column)
    if budget.total:
        yield _bounded("budget", f"the total of {budget.column}", spent.sum(), budget.total)
    if budget.daily:
        what = f"{budget.column} on day {experiment.days[int(spent.argmax())].label}"
        yield _bounded("daily_budget", what, spent.max(), budget.daily)


def _traffic(experiment: Experiment, measured: Measurement, plan: Plan, cap: float) -> CanaryCheck:
    if column := plan.columns.get("traffic"):
        sizes = daily_sums(experiment.values(column), len(experiment.days)).y[-1]
    elif measured.design == "paired":
        raise UsageError(
            "limits.traffic: each item is in every bucket, so rows don't measure traffic; "
            "name a column of visits in the plan, as in `columns: {traffic: visitors}`"
        )
    else:
        sizes = measured.daily.rows[-1]
    if not sizes[CONTROL] or not sizes[TREATMENT]:
        return CanaryCheck("traffic", None, "a bucket has no traffic on the last day")
    share = sizes[TREATMENT] / sizes.sum()
    # Chance assigns whole items where they are split, and single visits where they are shared.
    assigned = measured.daily.rows[-1].sum() if measured.design == "split" else sizes.sum()
    finding = _bounded("traffic", "the treatment's share of traffic", share, cap)
    if cap < share <= cap + _BEYOND_CHANCE * np.sqrt(cap * (1 - cap) / max(assigned, 1)):
        finding.ok = True
        finding.message += " by no more than chance"
    return finding


def _risk(experiment: Experiment, name: str, risk: Risk, alpha: float) -> Iterator[CanaryCheck]:
    name = name if name == "tool_error_rate" else f"risk:{risk.metric}"
    days, values = len(experiment.days), experiment.values(risk.metric)
    daily = daily_sums(values, days)
    level = divide(daily.y.sum(axis=0), daily.x.sum(axis=0))[TREATMENT]
    if not daily.rows[-1, TREATMENT] or np.isnan(level):
        yield _no_data(name, risk.metric)
    if np.isnan(level):
        return
    today = one_day(values, days - 1)
    now = today.mean[0, TREATMENT]
    margin = _BEYOND_CHANCE * np.sqrt(abs(today.covariance[0, TREATMENT, TREATMENT]))
    for limit, least in ((risk.max, False), (risk.min, True)):
        if limit is None:
            continue
        # Many good days must not dilute one that is plainly bad.
        if (limit - now if least else now - limit) > margin:
            yield _bounded(name, f"{risk.metric} on the last day", now, limit, least=least)
        else:
            yield _bounded(name, risk.metric, level, limit, least=least)
    if risk.max_increase is not None:
        levels = item_levels(values, day_weights(daily.rows))
        low = Contrast(levels, TREATMENT, CONTROL).lifts(alpha / 5, alpha / 5)[-1].low
        if low is None:
            yield CanaryCheck(
                name, None, f"too little data to compare {risk.metric} with control's"
            )
        else:
            allowed = float(risk.max_increase * abs(levels.mean[-1, CONTROL]))
            yield _bounded(name, f"the proven rise in {risk.metric}", max(low, 0), allowed)
