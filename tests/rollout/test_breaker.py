import json
import sys
from pathlib import Path

import polars as pl
import pytest

from pytest_agentgate.common.storage import read_versioned, write_json
from pytest_agentgate.extras.rollout.lift_check import business_lift
from pytest_agentgate.model.record import RunRecord
from pytest_agentgate.model.rollout import CanaryResult, ConvergeResult

TREATED = pl.col("bucket") == "treatment"
BUDGET = {"limits": {"budget": {"column": "spend", "total": 1999}}}


@pytest.fixture
def gain(simulate):
    """A clear gain, for which the treatment spends 200 a day."""
    errors = pl.when(TREATED & (pl.col("day") == 10)).then(10).otherwise(1)
    return simulate(1, 1.5).with_columns(spend=1, calls=100, errors=errors, refunds=1 + TREATED)


def audit():
    return [json.loads(line) for line in Path("plan.audit.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    ("limits", "broken"),
    [
        ({"budget": {"column": "spend", "total": 2000, "daily": 200}, "traffic": 0.5}, None),
        ({"budget": {"column": "spend", "total": 1999}}, "budget"),
        ({"budget": {"column": "spend", "daily": 199}}, "daily_budget"),
        ({"traffic": 0.3}, "traffic"),
        ({"tool_error_rate": {"metric": "errors/calls", "max": 0.05}}, "tool_error_rate"),
        ({"risks": [{"metric": "gmv/spend", "min": 100}]}, "risk:gmv/spend"),
        ({"risks": [{"metric": "refunds", "max_increase": 0.5}]}, "risk:refunds"),
        ({"risks": [{"metric": "refunds", "max_increase": 1.5, "max": 2}]}, None),
    ],
)
def test_a_broken_limit_outranks_a_gain(agentgate, gain, limits, broken):
    result = agentgate("canary", gain, plan={"limits": limits})
    assert [f["name"] for f in result.guardrails if not f["ok"]] == ([broken] if broken else [])
    assert result.decision == ("rollback" if broken else "ramp")


def test_a_limit_that_cannot_be_checked_never_ramps(agentgate, gain):
    assert agentgate("canary", gain.with_columns(spend=None), plan=BUDGET).decision == "hold"
    assert "no column 'spend'" in agentgate("canary", gain.drop("spend"), plan=BUDGET).error


def test_earlier_days_still_count_against_the_budget(agentgate, gain):
    assert agentgate("canary", gain, "--since", "5", plan=BUDGET).decision == "rollback"


def test_the_breaker_stays_tripped_until_reset(agentgate, gain):
    cheap = gain.with_columns(spend=0.5)
    assert agentgate("canary", gain, plan=BUDGET).decision == "rollback"
    assert agentgate("canary", gain.drop("day"), "--reset", "typo", plan=BUDGET).status == 2
    assert "has not been reset" in agentgate("canary", cheap, plan=BUDGET).reasons[0]
    assert agentgate("canary", cheap, "--reset", "fixed", plan=BUDGET).decision == "ramp"
    events = [entry.get("decision") or entry["reason"] for entry in audit()]
    assert events == ["rollback", "rollback", "fixed", "ramp"]


def test_a_damaged_log_does_not_close_the_breaker(agentgate, gain):
    agentgate("canary", gain, plan=BUDGET)
    log = Path("plan.audit.jsonl")
    log.write_text(log.read_text()[:-20])
    assert "not a whole audit log" in agentgate("canary", gain, plan={}).error


@pytest.mark.parametrize(("status", "outcome"), [(0, "succeeded"), (5, "failed")])
def test_the_rollback_command_runs_once_and_only_when_told(agentgate, gain, status, outcome):
    script = f"print('noise'); open('ran', 'a').write('x'); exit({status})"
    plan = BUDGET | {"rollback": {"command": [sys.executable, "-c", script]}}
    agentgate("canary", gain.with_columns(spend=0), "--execute-rollback", plan=plan)
    agentgate("canary", gain, plan=plan)
    assert not Path("ran").exists()
    for _ in range(2):
        result = agentgate("canary", gain, "--execute-rollback", plan=plan)
    assert (Path("ran").read_text(), result.breaker["rollback_command"]) == ("x", outcome)


def test_each_stage_of_the_ramp_needs_its_own_proof(agentgate, simulate):
    plan = {"ramp": [0.2, 0.5, 1]}
    first = simulate(1, 1.5, items=(400, 100), days=3)
    for _ in range(2):
        result = agentgate("canary", first, plan=plan)
        assert result.ramp == {"stage": 1, "stages": 3, "share": 0.2, "next_share": 0.5}
    second = simulate(1, 1.5, items=250, days=3).with_columns(pl.col("day") + 3)
    both = pl.concat([first, second])
    early = agentgate("canary", both, "--until", "4", plan=plan)
    assert (early.decision, early.ramp["stage"], early.ramp["next_share"]) == ("hold", 2, 0.5)
    assert agentgate("canary", both, plan=plan).ramp["next_share"] == 1
    assert audit()[-1]["state"]["ramped_on"] == ["3", "6"]


def test_results_are_stored_in_a_run(agentgate, simulate):
    rows = simulate(1, 1.5, paired=True, items=20)
    assert "holds no test run" in agentgate("canary", rows, "--run", "run").notes[-1]
    assert [path.name for path in Path("run").iterdir()] == ["canary.json"]
    write_json(Path("run/run.json"), RunRecord(1, "id", "pass", partial=False))
    lift = agentgate("canary", rows, "--run", "run").lift
    clean = agentgate("converge", rows, "--run", "run").clean_set
    record = read_versioned(Path("run/run.json"), RunRecord, "run record")
    assert record.metrics.business_lift["estimate"] == lift["estimate"]
    assert read_versioned(Path("run/canary.json"), CanaryResult, "result").lift.low == lift["low"]
    assert read_versioned(Path("run/converge.json"), ConvergeResult, "result").clean_set == clean


@pytest.mark.parametrize(
    ("effect", "min_lift", "decision"),
    [(1.5, 0, "pass"), (1, 0, "needs_review"), (1.5, 11, "needs_review"), (1.5, 50, "block"),
     (0.6, 0, "block")],
)  # fmt: skip
def test_the_lift_as_a_check(simulate, tmp_path, effect, min_lift, decision):
    simulate(1, effect).write_csv(export := tmp_path / "export.csv")
    lift, check = business_lift(export, metric="gmv", plan=None, min_lift=min_lift)
    assert (check.decision, check.value) == (decision, lift["estimate"])
    assert list(tmp_path.iterdir()) == [export]


def test_a_tripped_breaker_blocks_the_check(agentgate, gain):
    agentgate("canary", gain, plan=BUDGET)
    gain.with_columns(spend=0).write_csv("export.csv")
    _, check = business_lift(Path("export.csv"), metric="gmv", plan=Path("plan.yaml"))
    assert (check.decision, len(audit())) == ("block", 1)
