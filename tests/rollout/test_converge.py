import numpy as np
import polars as pl
import pytest


def items(lifts, base=100.0):
    """From each item's lift on each day."""
    return pl.DataFrame(
        [
            (day, bucket, item, base * factor)
            for item, daily in lifts.items()
            for day, lift in enumerate(daily, 1)
            for bucket, factor in (("control", 1), ("treatment", 1 + lift))
        ],
        ["day", "bucket", "item", "gmv"],
        orient="row",
    )


def dropped(result):
    return {
        outcome["item"]: (step["step"], outcome["reason"].partition(":")[0])
        for step in result.funnel
        for outcome in step["items"]
        if not outcome["kept"]
    }


def test_planted_winners_are_found_and_the_last_day_misleads(agentgate, simulate):
    truth = np.where(np.arange(400) < 60, 1.4, 1)
    rows = simulate(1, truth, paired=True, items=400, days=14, tail=1.5, noise=0.05)
    rows = rows.with_columns(gmv=pl.Series(np.random.default_rng(0).poisson(rows["gmv"])))
    result, winners = agentgate("converge", rows), {f"i{n}" for n in range(60)}
    enough = {outcome["item"] for outcome in result.funnel[0]["items"] if outcome["kept"]}
    found = winners.intersection(result.clean_set)
    assert len(found) >= 0.9 * len(result.clean_set)
    assert len(found) >= 0.5 * len(winners & enough) > 10
    last = rows.filter(day=14).pivot("bucket", index="item", values="gmv")
    assert last.filter(pl.col("treatment") > pl.col("control"))["item"].is_in(winners).mean() < 0.5
    assert [step["entered"] for step in result.funnel] == [400] + [
        step["count"] for step in result.funnel[:-1]
    ]
    assert min(result.combined.values()) > 0


def test_no_effect_gives_an_empty_set(agentgate, simulate):
    result = agentgate("converge", simulate(1, 1, paired=True, items=500))
    assert (result.status, result.clean_set) == (0, [])
    assert result.funnel[1]["count"] > 50


def test_each_item_is_told_why(agentgate):
    rows = items(
        {
            "007": [0.2, 0.22] * 5,
            "new": [0.5] * 3,
            "zigzag": [0.3, 0.3, -0.1] * 3 + [0.3],
            "fading": np.linspace(0.5, -0.05, 10),
            "spike": [0.01, 0.01, 0.01, -0.1, 0.01, 0.9, 0.01, -0.1, 0.01, 0.01],
            "bad day": [0.4] * 4 + [-0.3] + [0.4] * 5,
        }
    )
    result = agentgate("converge", pl.concat([rows, items({"unsold": [0] * 10}, base=0.0)]))
    assert result.clean_set == ["007"]
    assert dropped(result) == {
        "new": ("volume", "too little evidence"),
        "unsold": ("volume", "too little evidence"),
        "zigzag": ("consistency", "ahead on 7 of 10 days, 2 in a row; 3 in a row are needed"),
        "fading": ("stability", "fading"),
        "spike": ("stability", "volatile"),
        "bad day": ("combination", "with it, the combined lift misses +0% on day 5"),
    }


def test_items_that_each_have_a_bad_day_can_hold_together(agentgate):
    rows = items({f"i{n}": [-0.02 if day == n else 0.3 for day in range(10)] for n in range(3)})
    assert len(agentgate("converge", rows).clean_set) == 3


@pytest.mark.parametrize(
    ("words", "clean"),
    [
        ([], ["large", "small"]),
        (["--min-lift", "0.2"], ["large"]),
        (["--better", "lower"], ["loser"]),
        (["--min-volume", "101"], []),
    ],
)
def test_the_constraint_can_be_set(agentgate, words, clean):
    rows = items({"large": [0.4, 0.41] * 4, "small": [0.1, 0.11] * 4, "loser": [-0.3, -0.31] * 4})
    assert sorted(agentgate("converge", rows, *words).clean_set) == clean


def test_buckets_of_different_items_are_refused(agentgate, simulate):
    assert "use `agentgate canary`" in agentgate("converge", simulate(1, 1)).error
