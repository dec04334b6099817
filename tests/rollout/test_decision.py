import numpy as np
import polars as pl
import pytest

TREATED = pl.col("bucket") == "treatment"


@pytest.mark.parametrize(
    ("effects", "start", "decision", "status"),
    [
        ((1, 1.3), 1, "ramp", 0),
        ((1, 1.3, 1), 1, "ramp", 0),
        ((1, 1, 1), 1, "hold", 3),
        ((1, 1.3, 1.9), 1, "hold", 3),
        ((1, 1, 0.6), 1, "hold", 3),
        ((1, 0.7), 1, "rollback", 1),
        ((1, 0.7, 1), 1, "rollback", 1),
        ((1, 0.4, 0.7), 1, "rollback", 1),
        ((1, 0.8, 1), 9, "rollback", 1),
        ((0.5, 0.3, 0.5), 6, "rollback", 1),
        ((1, 0.7, 0.7), 1, "environment", 4),
        ((1, 0.7, 0.7), 8, "environment", 4),
        ((0.5, 0.5, 0.5), 6, "environment", 4),
    ],
)
def test_each_decision_has_its_status(agentgate, simulate, effects, start, decision, status):
    result = agentgate("canary", simulate(*effects, start=start, items=400))
    assert (result.decision, result.status) == (decision, status)


def test_lower_can_be_better(agentgate, simulate):
    assert agentgate("canary", simulate(1, 0.7), "--better", "lower").decision == "ramp"
    assert agentgate("canary", simulate(1, 1.3), "--better", "lower").decision == "rollback"


def test_one_good_day_does_not_ramp(agentgate, simulate):
    result = agentgate("canary", simulate(1, 2, days=1))
    assert (result.decision, result.reasons) == ("hold", ["a gain over 1 day; 3 are needed"])


def test_a_large_item_neither_hides_a_harm_nor_makes_a_gain(agentgate, simulate):
    def with_whale(rows, item):
        return rows.with_columns(pl.col("gmv") * (1 + 500 * (pl.col("item") == item)))

    assert agentgate("canary", with_whale(simulate(1, 0.7), "t0")).decision == "rollback"
    assert agentgate("canary", with_whale(simulate(1, 1), "t0")).decision == "hold"


def test_items_that_fall_in_every_bucket_are_not_the_strategys_fault(agentgate, simulate):
    rows = simulate(1, 1, paired=True, items=100, noise=0.05, tail=0.2)
    sold_out = pl.col("item").str.contains(r"^i[0-2]\d$") & (pl.col("day") > 4)
    factor = pl.when(sold_out).then(0.5 - 0.4 * TREATED).otherwise(1)
    rows = rows.with_columns(pl.col("gmv") * factor)
    result = agentgate("canary", rows)
    assert result.lift["high"] < 0
    assert (result.decision, len(result.fallen_items)) == ("environment", 20)
    harmed = rows.with_columns(pl.col("gmv") * (1 - 0.2 * TREATED))
    assert agentgate("canary", harmed).decision == "rollback"


def test_early_gains_do_not_hide_a_late_harm(agentgate, simulate):
    rows = simulate(1, 1.6).with_columns(pl.col("gmv") / (1 + 2 * (TREATED & (pl.col("day") > 8))))
    result = agentgate("canary", rows)
    assert result.lift["low"] > 0
    assert result.decision == "rollback"
    assert agentgate("canary", rows.with_columns(n=2), metric="gmv/n").decision == "hold"


@pytest.mark.parametrize("metric", ["gmv/visitors", "rate"])
def test_a_bucket_that_is_only_noisier_is_not_rolled_back(agentgate, simulate, metric):
    rows = simulate(1, 1, paired=True, items=1000).with_columns(visitors=90 - 80 * TREATED)
    sales = np.random.default_rng(0).poisson(rows["gmv"] * rows["visitors"] / 200)
    rows = rows.with_columns(gmv=sales, rate=sales / rows["visitors"].to_numpy())
    assert agentgate("canary", rows, metric=metric).decision == "hold"


def failed(result):
    return [finding["name"] for finding in result.health if not finding["ok"]]


def test_a_sample_ratio_mismatch_never_ramps(agentgate, simulate):
    rows = simulate(1, 1.5, items=(400, 250))
    result = agentgate("canary", rows)
    assert (result.decision, failed(result)) == ("hold", ["sample_ratio", "absent_rows"])
    stated = ["--split", "control=60", "--split", "treatment=40"]
    assert agentgate("canary", rows, *stated).decision == "ramp"
    assert agentgate("canary", simulate(1, 1.5), *stated).decision == "hold"
    assert agentgate("canary", simulate(1, 1.5, items=(900, 100))).decision == "ramp"


@pytest.mark.parametrize(
    ("spoil", "check"),
    [
        (lambda rows: rows.with_columns(pl.col("item").replace("t7", "c7")), "overlap"),
        (lambda rows: rows.filter(~TREATED | (pl.col("day") < 10)), "last_day"),
        (
            lambda rows: rows.with_columns(pl.when(~TREATED | (pl.col("gmv") > 20)).then("gmv")),
            "empty_cells",
        ),
    ],
)
def test_unhealthy_data_never_ramps_but_may_roll_back(agentgate, simulate, spoil, check):
    result = agentgate("canary", spoil(simulate(1, 1.5)))
    assert (result.decision, failed(result)) == ("hold", [check])
    if check != "empty_cells":
        assert agentgate("canary", spoil(simulate(1, 0.6))).decision == "rollback"


@pytest.mark.parametrize(("per_day", "decision"), [(0, "ramp"), (0.02, "hold")])
def test_drift_in_a_parameter_holds(agentgate, simulate, per_day, decision):
    rows = simulate(1, 1.5).with_columns(rate=pl.col("gmv") % 1 / 10 + pl.col("day") * per_day)
    assert agentgate("canary", rows, plan={"drift": {"rate": 0.2}}).decision == decision


def test_gaps_are_reported(agentgate, simulate):
    rows = simulate(1, 1.5).filter(pl.col("day") != 3, ~TREATED | (pl.col("day") != 6))
    rows = rows.with_columns(pl.when(pl.col("item") != "c1").then("gmv"))
    result = agentgate("canary", rows, text=True)
    assert result.status == 0
    assert "left out 9 rows with an empty gmv" in result.out
    assert "days are missing between 2 and 4" in result.out
    assert "treatment has no rows on day 6" in result.out
