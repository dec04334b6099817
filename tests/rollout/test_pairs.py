import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

TREATED = pl.col("bucket") == "treatment"
NUMBER = pl.col("item").str.slice(1).cast(int)


@pytest.fixture
def rows(simulate):
    """The treatment wins on items 0 to 9, loses on 10 to 19, and changes nothing on the rest."""
    effects = np.repeat([1.5, 0.6, 1], 10)
    return simulate(1, effects, paired=True, items=30, noise=0.1).with_columns(
        strategy=pl.when(TREATED).then(pl.lit('{"rate": 0.1}')).otherwise(pl.lit("as before")),
        spend=1 + 9 * TREATED,
        region=pl.lit("north"),
    )


def winners(result):
    return {row["input"]["item"]: row["provenance"]["chosen"]["bucket"] for row in result.rows}


def test_only_differences_beyond_noise_give_pairs(agentgate, rows):
    result = agentgate("pairs", rows, "--input", "region", "--out", "pairs.jsonl")
    assert winners(result) == {f"i{n}": "treatment" if n < 10 else "control" for n in range(20)}
    written = [json.loads(line) for line in Path("pairs.jsonl").read_text().splitlines()]
    assert written == result.rows
    first = written[0]
    assert first["input"] == {"item": "i0", "region": "north"}
    assert (first["chosen"], first["rejected"]) == ({"rate": 0.1}, "as before")
    sides = [rows.filter(item="i0", bucket=bucket)["gmv"] for bucket in ("treatment", "control")]
    assert first["provenance"]["p_value"] == pytest.approx(stats.ttest_rel(*sides).pvalue)


def test_the_objective_decides_which_side_is_chosen(agentgate, rows):
    assert set(winners(agentgate("pairs", rows, metric="gmv/spend")).values()) == {"control"}


def test_conditions_and_days_must_match(agentgate, rows):
    rows = rows.with_columns(region=pl.when(TREATED & (NUMBER == 0)).then(None).otherwise("region"))
    rows = rows.filter(~(TREATED & (NUMBER == 1) & (pl.col("day") > 3)))
    result = agentgate("pairs", rows, "--match", "region")
    assert not {"i0", "i1"} & winners(result).keys()
    assert result.left_out["too_few_days"] == 1


def test_no_pairs_is_not_a_success(agentgate, rows):
    result = agentgate("pairs", rows.filter(NUMBER >= 20), "--out", "pairs.jsonl")
    assert (result.status, Path("pairs.jsonl").exists()) == (3, False)
    assert agentgate("pairs", rows.with_columns(strategy=1)).status == 2


def test_a_judge_that_always_prefers_the_treatment_is_right_half_the_time(agentgate, rows):
    judge = agentgate("pairs", rows.with_columns(score=TREATED * 1), "--score", "score").agreement
    exact = stats.binomtest(10, 20).proportion_ci(method="wilson")
    assert judge["accuracy"] == pytest.approx(
        {"estimate": 0.5, "low": exact[0], "high": exact[1]}, 1e-3
    )


@pytest.mark.parametrize("with_control", [False, True])
def test_scores_come_from_a_run(agentgate, rows, with_control):
    cases = [{"id": f"i{n}", "final_score": [0.9, 0.1, 0.5][n // 10]} for n in range(30)]
    cases += [{"id": f"i{n}/control", "final_score": 0.5} for n in range(30) if with_control]
    common = {"suite": "s", "decision": "pass", "summary": "", "trials": []}
    Path("cases.jsonl").write_text("".join(f"{json.dumps(common | case)}\n" for case in cases))
    judge = agentgate("pairs", rows, "--run", ".").agreement
    assert judge["correlation"]["estimate"] > 0.9
    assert judge["accuracy"]["estimate"] == (1 if with_control else None)


def test_two_buckets_with_one_strategy_give_each_pair_once(agentgate, rows):
    twin = rows.filter(~TREATED).with_columns(bucket=pl.lit("stability"))
    result = agentgate("pairs", pl.concat([rows, twin]))
    assert result.rows == agentgate("pairs", rows).rows
    assert result.left_out["repeated"] == 30


def test_an_export_that_the_canary_distrusts_gives_no_pairs(agentgate, simulate):
    rows = simulate(1, 0.7, 0.7, paired=True, items=30).with_columns(strategy="bucket")
    assert agentgate("canary", rows).decision == "environment"
    result = agentgate("pairs", rows, "--out", "pairs.jsonl")
    assert (result.status, result.rows, Path("pairs.jsonl").exists()) == (3, [], False)
    assert "outside the strategy" in result.distrusted[0]
