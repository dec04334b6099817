"""The estimate and its error, against independent calculations."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pytest_agentgate.extras.rollout.canary import canary
from pytest_agentgate.extras.rollout.sequential import critical_values
from pytest_agentgate.release.rollout_plan import Plan


def by_item(rows, bucket, column="gmv"):
    sums = rows.filter(bucket=bucket).group_by("item").agg(pl.col(column).mean())
    return sums.sort("item")[column].to_numpy()


def summarised(rows):
    gmv = pl.col("gmv")
    return rows.group_by("day", "bucket").agg(count=pl.len(), mean=gmv.mean(), variance=gmv.var())


@pytest.mark.parametrize(("paired", "items"), [(False, (300, 100)), (True, 100)])
def test_items_and_not_rows_are_the_samples(agentgate, simulate, paired, items):
    rows = simulate(1, 1.1, paired=paired, items=items)
    treatment, control = by_item(rows, "treatment"), by_item(rows, "control")
    test = (
        stats.ttest_rel(treatment, control)
        if paired
        else stats.ttest_ind(treatment, control, equal_var=False)
    )
    lift, difference = agentgate("canary", rows).lift, treatment.mean() - control.mean()
    assert lift["estimate"] == pytest.approx(difference)
    assert lift["standard_error"] == pytest.approx(difference / test.statistic)
    assert lift["relative"]["estimate"] == pytest.approx(difference / control.mean())
    single_look = test.confidence_interval()
    assert lift["low"] < single_look.low < single_look.high < lift["high"]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("effect", [0.7, 1.02, 1.3])
def test_the_relative_interval_tells_the_same_story(agentgate, simulate, sign, effect):
    result = agentgate("canary", simulate(1, effect).with_columns(pl.col("gmv") * sign))
    lift, relative = result.lift, result.lift["relative"]
    assert relative["low"] < sign * (effect - 1) < relative["high"]
    for end in ("low", "high"):
        assert (relative[end] > 0) == (lift[end] > 0)
        assert relative[end] == pytest.approx(
            lift[end] / abs(result.levels["control"]["mean"]), abs=0.05
        )


def test_a_ratio_is_of_sums_with_an_error_like_the_bootstraps(agentgate, simulate):
    rows = simulate(1, 1.2, items=400).with_columns(spend=pl.col("gmv").sqrt() + 1)
    random, draws, ratios = np.random.default_rng(0), [], []
    for bucket in ("treatment", "control"):
        gmv, spend = by_item(rows, bucket), by_item(rows, bucket, "spend")
        picks = random.integers(400, size=(3000, 400))
        draws.append(gmv[picks].sum(axis=1) / spend[picks].sum(axis=1))
        ratios.append(gmv.sum() / spend.sum())
    lift = agentgate("canary", rows, metric="roi", plan={"ratios": {"roi": "gmv/spend"}}).lift
    assert lift["estimate"] == pytest.approx(ratios[0] - ratios[1])
    assert lift["standard_error"] == pytest.approx(np.std(draws[0] - draws[1]), rel=0.05)


def test_each_day_shows_what_that_day_would_have_said(agentgate, simulate):
    rows = simulate(1, 1.1, 1)
    then = agentgate("canary", rows, "--until", "4").lift
    now = agentgate("canary", rows).days[3]["lifts"]["treatment"]
    assert (now["low"], now["high"]) == pytest.approx((then["low"], then["high"]))


def test_a_growing_share_on_good_days_is_no_lift(agentgate, simulate):
    late = pl.col("day") > 5
    rows = simulate(1, 1, items=600, tail=0.1).with_columns(pl.col("gmv") * (1 + 2 * late))
    early_treatment = (pl.col("bucket") == "treatment") & ~late
    result = agentgate("canary", rows.filter(~early_treatment | (pl.col("item") < "t2")))
    assert abs(result.lift["relative"]["estimate"]) < 0.02


def test_a_summary_does_not_count_returning_items_as_new(agentgate, simulate):
    rows = simulate(1, 1, tail=1, days=14)
    exact, summary = agentgate("canary", rows).lift, agentgate("canary", summarised(rows)).lift
    assert summary["estimate"] == pytest.approx(exact["estimate"])
    assert summary["standard_error"] == pytest.approx(exact["standard_error"], rel=0.1)
    fresh = agentgate("canary", summarised(rows), "--summary", "independent").lift
    assert fresh["standard_error"] == pytest.approx(exact["standard_error"] / 14**0.5, rel=0.1)


@pytest.mark.parametrize(
    ("effects", "decision"),
    [((1, 1.3), "ramp"), ((1, 0.7, 1), "rollback"), ((1, 0.7, 0.7), "environment")],
)
def test_a_summary_gives_each_decision(agentgate, simulate, effects, decision):
    assert agentgate("canary", summarised(simulate(*effects))).decision == decision


def test_a_zero_baseline_has_no_relative_lift(agentgate, simulate):
    result = agentgate("canary", simulate(0, 1))
    assert (result.decision, result.lift["relative"]["estimate"]) == ("ramp", None)
    assert "control's level is 0, so there is no relative lift" in result.notes


@pytest.mark.parametrize("value", [0.0, 0.1, 1e9 + 0.1])
def test_buckets_that_do_not_vary_are_held(agentgate, simulate, value):
    rows = simulate(1, 1, 1, items=(210, 190, 7)).with_columns(gmv=value)
    assert agentgate("canary", rows).decision == "hold"


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.floats(0, 0.999), st.floats(0, 5), st.integers(1, 60))
def test_daily_looks_never_spend_more_than_alpha(memory, lasting, looks):
    random = np.random.default_rng(0)
    noise = random.normal(size=(looks, 20_000))
    for day in range(1, looks):
        noise[day] = memory * noise[day - 1] + (1 - memory**2) ** 0.5 * noise[day]
    totals = (noise + lasting * random.normal(size=20_000)).cumsum(axis=0)
    z = totals / totals.std(axis=1, keepdims=True)
    bounds = critical_values((z * np.roll(z, 1, axis=0)).mean(axis=1), 0.05)
    assert 0.015 < (z > bounds[:, None]).any(axis=0).mean() < 0.054


def test_every_asos_experiment_agrees_with_scipy(shared_data, tmp_path):
    export = pl.read_csv(shared_data / "asos/experiments.csv", infer_schema_length=None)
    plan = Plan(metric="m", columns={"day": "time_since_start"}, summary="cumulative")
    series = export.partition_by("experiment_id", "variant_id", "metric_id")
    with_error = 0
    for rows in series:
        # The last checkpoints hold the whole result, and keep this quick.
        rows = rows.sort("time_since_start").tail(2)
        rows.write_csv(tmp_path / "one.csv")
        last, result = rows.row(-1, named=True), canary(tmp_path / "one.csv", plan)
        assert result.lift.estimate == pytest.approx(last["mean_t"] - last["mean_c"])
        if last["variance_t"] is None:
            assert (result.decision, result.lift.standard_error) == ("hold", None)
            continue
        sides = [
            (last[f"mean_{s}"], last[f"variance_{s}"] ** 0.5, last[f"count_{s}"]) for s in "tc"
        ]
        t = stats.ttest_ind_from_stats(*sides[0], *sides[1], equal_var=False).statistic
        assert result.lift.estimate / result.lift.standard_error == pytest.approx(t)
        with_error += 1
    assert (len(series), with_error) == (396, 381)


def test_the_asos_export_is_read_as_it_is(agentgate, shared_data):
    words = ["canary", shared_data / "asos/experiments.csv", "--column", "day=time_since_start"]
    assert "pick one with --where" in agentgate(*words).error
    for condition in ("experiment_id=036afc", "variant_id=2", "metric_id=1"):
        words += ["--where", condition]
    assert "--summary cumulative" in agentgate(*words).error
    lift = agentgate(*words, "--summary", "cumulative").lift
    assert (round(lift["estimate"], 6), round(lift["standard_error"], 6)) == (0.000507, 0.000679)
