"""Exports in which a day without a sale has no row, and days that are set apart."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

TREATED = pl.col("bucket") == "treatment"
SOLD = pl.col("gmv") > 0


def orders(count, price, *, paired=True, items=400, days=10, seed=0):
    """Every item-day, about half of them 0. The treatment scales the orders and their price."""
    random, frames = np.random.default_rng(seed), []
    rates = random.lognormal(-0.4, 0.6, (2, items))
    for own, (bucket, more, dearer) in enumerate([("control", 1, 1), ("treatment", count, price)]):
        own = 0 if paired else own
        gmv = random.poisson(rates[own] * more, (days, items)) * 50.0 * dearer
        day, item = np.indices(gmv.shape).reshape(2, -1)
        columns = {"day": day + 1, "bucket": bucket, "item": item + own * items, "gmv": gmv.ravel()}
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames)


def absent_check(result):
    return next(check for check in result.health if check["name"] == "absent_rows")


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_fewer_sales_at_a_higher_price_never_ramp(agentgate, paired, seed):
    rows = orders(0.7, 0.9 / 0.7, paired=paired, seed=seed).filter(SOLD)
    assert agentgate("canary", rows, "--absent=missing").lift["estimate"] > 0
    for last in (3, 10):
        assert agentgate("canary", rows, f"--until={last}").decision != "ramp"


@pytest.mark.parametrize("paired", [True, False])
def test_more_sales_at_a_lower_price_ramp(agentgate, paired):
    rows = orders(1.4, 0.9, paired=paired, items=1000).filter(SOLD)
    result = agentgate("canary", rows)
    assert (result.decision, result.design) == ("ramp", "paired" if paired else "split")
    assert "counted as 0" in absent_check(result)["message"]


@pytest.mark.parametrize("blank", [False, True])
def test_the_lift_is_that_of_the_export_with_its_zeros(agentgate, blank):
    rows = orders(0.7, 1.2).filter(SOLD.any().over("item"))
    sparse = rows.with_columns(pl.when(SOLD).then("gmv")) if blank else rows.filter(SOLD)
    whole, worked_out = agentgate("canary", rows), agentgate("canary", sparse)
    assert worked_out.decision == whole.decision == "rollback"
    for figure in ("estimate", "low", "high"):
        assert worked_out.lift[figure] == pytest.approx(whole.lift[figure])


def test_ranks_must_be_clearer_where_zeros_were_put_back(agentgate):
    """With this seed, chance alone puts an unchanged treatment just past the usual boundary."""
    rows = orders(1, 1, paired=False, days=4, items=100, seed=25).filter(SOLD.any().over("item"))
    assert agentgate("canary", rows, "--absent=zero").decision == "rollback"
    assert agentgate("canary", rows.filter(SOLD), "--absent=zero").decision == "hold"


def lose(rows, bucket, share):
    lost = np.random.default_rng(0).random(len(rows)) < share
    return rows.filter(~((pl.col("bucket") == bucket) & lost))


@pytest.mark.parametrize("paired", [True, False])
def test_where_the_data_cannot_tell_it_holds_and_asks(agentgate, simulate, paired):
    rows = lose(simulate(1, 1.3, paired=paired, items=400), "treatment", 0.4)
    result = agentgate("canary", rows)
    assert (result.decision, absent_check(result)["ok"]) == ("hold", False)
    assert "--absent zero" in result.reasons[-1]
    assert agentgate("canary", rows, "--absent=missing").decision == "ramp"
    assert agentgate("canary", rows, "--absent=zero").decision == "rollback"


def test_rows_that_control_lost_are_no_gain(agentgate, simulate):
    result = agentgate("canary", lose(simulate(1, 1, paired=True), "control", 0.3))
    assert (result.decision, absent_check(result)["ok"]) == ("hold", False)


def test_a_few_lost_rows_stop_nothing(agentgate, simulate):
    rows = lose(simulate(1, 1.3, paired=True), "treatment", 0.02)
    assert agentgate("canary", rows).decision == "ramp"


def test_a_ratio_whose_visitors_went_with_the_rows_does_not_ramp(agentgate):
    rows = orders(0.7, 0.9 / 0.7).filter(SOLD).with_columns(visitors=100)
    result = agentgate("canary", rows, metric="gmv/visitors")
    assert (result.lift["low"] > 0, result.decision) == (True, "hold")


def test_items_that_stop_selling_count_against_the_treatment(agentgate, simulate):
    rows = simulate(1, 1, items=400, tail=0.8)
    weak = pl.col("gmv").mean().over("item") < 20
    result = agentgate("canary", rows.filter(~(TREATED & weak & (pl.col("day") > 1))))
    assert result.decision == "hold"


def test_the_clean_set_and_the_pairs_count_absent_days(agentgate):
    rows = orders(0.25, 2.5, items=60, days=60).filter(SOLD).with_columns(strategy="bucket")
    assert agentgate("converge", rows).clean_set == []
    chosen = {row["chosen"] for row in agentgate("pairs", rows).rows}
    misled = {row["chosen"] for row in agentgate("pairs", rows, "--absent=missing").rows}
    assert (chosen <= {"control"}, misled) == (True, {"treatment"})


def test_chinese_names_need_no_mapping(agentgate, simulate):
    labels = {"control": "对照组", "treatment": "实验桶", "stability": "稳定性验证桶"}
    rows = simulate(1, 1.3, 1).with_columns(pl.col("bucket").replace(labels))
    rows.columns = ["日期", "分桶", "商品ID", "成交额"]
    Path("导出.csv").write_text(rows.write_csv(), encoding="gbk")
    result = agentgate("canary", Path("导出.csv"), metric="成交额")
    assert (result.decision, list(result.levels)) == ("ramp", list(labels))


@pytest.fixture
def sale(simulate):
    """The treatment gains only on days 4 and 5."""
    boost = pl.when(pl.col("day").is_between(4, 5)).then(5 + 5 * TREATED).otherwise(1)
    return simulate(1, 1, paired=True).with_columns(pl.col("gmv") * boost, spend=1)


def test_an_events_days_are_set_apart_and_reported(agentgate, sale):
    assert agentgate("canary", sale).decision == "ramp"
    result = agentgate("canary", sale, "--event=大促=4..5")
    (event,) = result.events
    assert (result.decision, event["name"], event["days"]) == ("hold", "大促", ["4", "5"])
    assert event["lift"]["relative"]["low"] > 0.8
    assert result.notes == ["set apart 2 days of 大促"]


def test_an_event_that_sets_nothing_apart_is_named(agentgate, sale):
    (note,) = agentgate("canary", sale, "--event=大促=40..50").notes
    assert "nothing apart for 大促 (40..50)" in note


def test_a_second_event_of_one_name_does_not_replace_the_first(agentgate, sale, capsys):
    with pytest.raises(SystemExit):
        agentgate("canary", sale, "--event=sale=4", "--event=sale=5")
    assert "sale is given twice" in capsys.readouterr().err


def test_harm_during_an_event_is_among_the_reasons(agentgate, simulate):
    slump = pl.when((pl.col("day") == 4) & TREATED).then(0.2).otherwise(1)
    rows = simulate(1, 1.3, paired=True).with_columns(pl.col("gmv") * slump)
    result = agentgate("canary", rows, "--event=sale=4")
    assert (result.decision, "did harm during sale" in result.reasons[-1]) == ("ramp", True)


def test_an_event_that_is_over_cannot_test_a_clean_set(agentgate, simulate):
    rows = simulate(1, 1.5, paired=True, items=40, noise=0.1)
    agentgate("converge", rows, "--event=sale=4", "--out=clean.json")
    result = agentgate("canary", rows, "--event=sale=4", "--items=clean.json")
    assert (result.status, "days that followed" in result.error) == (2, True)


def test_limits_hold_during_an_event(agentgate, sale):
    plan = {"events": {"sale": "4..5"}, "limits": {"budget": {"column": "spend", "total": 1900}}}
    assert agentgate("canary", sale, plan=plan).decision == "rollback"


@pytest.mark.parametrize("days", ["10", "1..10"])
def test_nothing_ramps_while_an_event_is_under_way(agentgate, simulate, days):
    result = agentgate("canary", simulate(1, 1.3), f"--event=sale={days}")
    assert (result.decision, "sale is under way" in result.reasons[0]) == ("hold", True)


@pytest.mark.parametrize(
    ("days", "problem"),
    [("5..4", "ends before"), ("soon", "is no day"), ("2026-11-11", "look like 1")],
)
def test_a_bad_event_is_refused(agentgate, sale, days, problem):
    result = agentgate("canary", sale, f"--event=sale={days}")
    assert (result.status, problem in result.error) == (2, True)


def test_the_days_that_chose_a_clean_set_cannot_test_it(agentgate, simulate):
    rows = simulate(1, np.repeat([1.5, 0.5], 20), paired=True, items=40, days=14, noise=0.1)
    agentgate("converge", rows, "--until=10", "--out=clean.json")
    assert len(json.loads(Path("clean.json").read_bytes())["clean_set"]) == 20
    result = agentgate("canary", rows, plan={"items": "clean.json"})
    assert (result.decision, result.levels["treatment"]["units"]) == ("ramp", 20)
    assert [day["day"] for day in result.days] == ["11", "12", "13", "14"]
    early = agentgate("canary", rows, "--items=clean.json", "--until=10")
    assert (early.status, "days that followed" in early.error) == (2, True)


def steady(items, level, bucket, first_day=1):
    random = np.random.default_rng(items)
    rows = [
        {"day": day, "bucket": bucket, "item": f"{bucket}{first_day}-{item}", "gmv": gmv}
        for item in range(items)
        for day, gmv in enumerate(level * random.lognormal(0, 0.2, 11 - first_day), first_day)
    ]
    return pl.DataFrame(rows)


@pytest.mark.parametrize("late", [0, 30])
def test_items_that_never_sell_or_start_late_count_against_a_ramp(agentgate, late):
    parts = [steady(100, 1, "control"), steady(70, 1.2, "treatment")]
    rows = pl.concat([*parts, steady(late, 1.2, "treatment", 9)] if late else parts)
    result = agentgate("canary", rows)
    assert (result.decision, absent_check(result)["ok"]) == ("hold", False)
    assert "--absent missing" in result.reasons[-1]
    assert agentgate("canary", rows, "--absent=zero").decision != "ramp"
    assert agentgate("canary", rows, "--absent=missing").decision == "ramp"
