"""The day's decision: ramp, hold, rollback or environment."""

from pathlib import Path

import numpy as np

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.extras.rollout.absence import read_absence
from pytest_agentgate.extras.rollout.cells import read_day
from pytest_agentgate.extras.rollout.contrast import known
from pytest_agentgate.extras.rollout.experiment import (
    STABILITY,
    TREATMENT,
    Experiment,
    period,
    read_experiment,
)
from pytest_agentgate.extras.rollout.guardrails import check_guardrails, needed_columns
from pytest_agentgate.extras.rollout.health import check_health
from pytest_agentgate.extras.rollout.measure import design_of, measure
from pytest_agentgate.extras.rollout.metric_signal import MetricEvidence, Reading, read_metric
from pytest_agentgate.extras.rollout.scope import event_days, of_clean_set, without_events
from pytest_agentgate.extras.rollout.second_reading import NONE_UNSEEN, check_absence, unseen_items
from pytest_agentgate.model.rollout import (
    FORMAT,
    Breaker,
    CanaryResult,
    DayResult,
    EventResult,
    Level,
    Lift,
    RampPosition,
)
from pytest_agentgate.release.audit_log import State
from pytest_agentgate.release.rollout_plan import BUCKETS, Plan
from pytest_agentgate.report.lift_wording import lift_text


def canary(source: Path, plan: Plan, state: State | None = None) -> CanaryResult:
    """Writes nothing. Without a state, the ramp is at its first stage and the breaker closed."""
    # What was spent before `since` still counts against the budget.
    from_start = plan.model_copy(update={"since": None})
    whole = read_experiment(source, from_start, metrics=needed_columns(plan))
    return decide(whole, plan, state or State())


def decide(whole: Experiment, plan: Plan, state: State) -> CanaryResult:
    stage, staged = _current_stage(period(whole, plan), plan, state)
    share = plan.ramp[stage] if plan.ramp else None
    chosen = of_clean_set(staged, plan, later_days=True)
    ordinary = without_events(chosen, plan)
    # With nothing but an event's days, its figures are shown, and decide nothing.
    exported = ordinary if ordinary.days else chosen
    unseen = NONE_UNSEEN
    if exported.items is not None:
        design = design_of(exported.values(plan.objective()), plan)
        plan = plan.model_copy(update={"design": design})
        if design == "split" and not plan.items:
            unseen = unseen_items(exported, plan, share)
    absence = read_absence(exported, plan, paired=plan.design == "paired")
    experiment = absence.experiment
    measured = measure(experiment, plan)
    # An item of a split design shows only with its first sale, and then gains zeros in the past.
    # That holds too where it is still unknown what absence means, since more days may tell.
    restated = plan.design == "split" and absence.is_sparse
    evidence = MetricEvidence(measured, plan, restated)
    present = np.flatnonzero(measured.daily.rows.any(axis=0))
    lifts = {TREATMENT: evidence.lifts(TREATMENT)}
    if STABILITY in present:
        lifts[STABILITY] = evidence.lifts(STABILITY)
    reading, fallen = read_metric(evidence, lifts[TREATMENT][-1], experiment)
    unsold = unseen.likely if absence.meaning == "zero" else np.zeros(3)
    health = check_health(experiment, measured, plan, share, unsold)
    if experiment.items is not None:
        health.append(check_absence(absence, unseen, plan, reading.decision, lifts[TREATMENT][-1]))
        if reading.decision == "rollback" and not health[-1].ok:
            reading = Reading("hold", f"{reading.reason}, but only by the rows that are there")
    events = _events(chosen, plan, zeros=absence.meaning == "zero")
    today = [event.name for event in events if chosen.days[-1].label in event.days]
    if today and (reading.decision == "ramp" or not ordinary.days):
        reading = Reading("hold", f"{today[0]} is under way; wait for an ordinary day")
    levels, means = measured.levels, measured.daily.mean
    result = CanaryResult(
        format=FORMAT,
        decision=reading.decision,
        lift=lifts[TREATMENT][-1],
        reasons=[reading.reason],
        metric=plan.objective(),
        better=plan.better,
        source=str(whole.source),
        design=measured.design,
        day=whole.days[-1].label,
        levels={
            BUCKETS[b]: Level(known(levels.mean[-1, b]), int(levels.units[-1, b])) for b in present
        },
        stability_lift=lifts[STABILITY][-1] if STABILITY in lifts else None,
        days=[
            DayResult(
                day.label,
                {BUCKETS[b]: series[index] for b, series in lifts.items()},
                {BUCKETS[b]: known(means[index, b]) for b in present},
            )
            for index, day in enumerate(experiment.days)
        ],
        guardrails=check_guardrails(whole, staged, measured, plan),
        health=health,
        events=events,
        fallen_items=fallen,
        notes=[*ordinary.notes, *measured.notes],
    )
    _overrule(result, state.breaker)
    result.reasons += [
        f"the treatment did harm during {event.name}, which this decision leaves out: "
        + lift_text(event.lift)
        for event in events
        if _shows_harm(event.lift, plan)
    ]
    if share is not None:
        moves = {"ramp": plan.ramp[min(stage + 1, len(plan.ramp) - 1)], "rollback": 0.0}
        result.ramp = RampPosition(
            stage + 1, len(plan.ramp), share, moves.get(result.decision, share)
        )
    return result


def _events(experiment: Experiment, plan: Plan, *, zeros: bool) -> list[EventResult]:
    """Each event's own lift, with absent rows read as they are on ordinary days."""
    plan = plan.model_copy(update={"absent": "zero" if zeros else "missing"})
    results = []
    for name, days in event_days(experiment, plan).items():
        during, lift = experiment.on_days(days), Lift()
        if during.items is None or len(during.values(plan.objective())):
            during = read_absence(during, plan, paired=plan.design == "paired").experiment
            lift = MetricEvidence(measure(during, plan), plan).lifts(TREATMENT)[-1]
        results.append(EventResult(name, [day.label for day in days], lift))
    return results


def _shows_harm(lift: Lift, plan: Plan) -> bool:
    best = lift.high if plan.sign > 0 else lift.low
    return best is not None and plan.sign * best < 0


def _current_stage(whole: Experiment, plan: Plan, state: State) -> tuple[int, Experiment]:
    """Each stage is judged on its own days: one proof must not pay for two ramps."""
    ramped = [read_day(label).position for label in state.ramped_on]
    passed = [day for day in ramped if day < whole.days[-1].position]
    passed = passed[: max(len(plan.ramp) - 1, 0)]
    if not passed:
        return 0, whole
    if plan.summary == "cumulative":
        raise UsageError(
            f"{whole.source} holds running totals, which can't be split into the ramp's stages; "
            "export daily rows, or give each stage its own plan"
        )
    return len(passed), whole.between(np.nextafter(passed[-1], np.inf))


def _overrule(result: CanaryResult, breaker: Breaker) -> None:
    """The breaker outranks the metric, and data that can't be trusted never ramps."""
    broken = [finding.message for finding in result.guardrails if finding.ok is False]
    doubts = [finding.message for finding in result.guardrails if finding.ok is None]
    doubts += [finding.message for finding in result.health if not finding.ok]
    harm = result.reasons if result.decision == "rollback" else []
    if breaker.tripped:
        result.decision, result.breaker = "rollback", breaker
        since = f"the breaker tripped on day {breaker.day} and has not been reset"
        result.reasons = list(dict.fromkeys([since, *breaker.reasons, *broken, *harm]))
    elif broken or harm:
        result.decision, result.reasons = "rollback", broken + harm
        result.breaker = Breaker(True, result.day, broken + harm)
    elif doubts and result.decision == "ramp":
        result.decision = "hold"
        result.reasons = ["the lift shows a gain, but the data can't be trusted"]
    result.reasons += doubts
