"""What the release checklist makes of the canary's decisions."""

from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest

from pytest_agentgate.common.storage import write_json
from pytest_agentgate.model.record import RunRecord
from pytest_agentgate.release.canary_point import business_lift
from pytest_agentgate.release.sources import Lacking, ReleaseSettings
from pytest_agentgate.store.run_folder import read_run

PLAN = {"metric": "gmv", "buckets": {"control": "control", "treatment": "treatment"}}


@pytest.fixture
def point(agentgate):
    """The status of `business_lift` for the run in `run`, and its message."""
    write_json(Path("run/run.json"), RunRecord(1, "id", "pass", partial=False))

    def check():
        evidence = SimpleNamespace(
            record=read_run(Path("run")),
            folder=Path("run"),
            release=ReleaseSettings(plan=Path("plan.yaml")),
            settings=SimpleNamespace(root=Path()),
        )
        try:
            return business_lift(evidence)
        except Lacking as lacking:
            return lacking.status, str(lacking)

    return check


@pytest.mark.parametrize("stored", [[], ["--run=run"]])
@pytest.mark.parametrize(
    ("effect", "decision", "status"),
    [(1.5, "ramp", "met"), (1, "hold", "missing"), (0.6, "rollback", "failed")],
)
def test_a_decision_counts_whether_or_not_it_is_stored_in_the_run(
    agentgate, simulate, point, stored, effect, decision, status
):
    assert agentgate("canary", simulate(1, effect), *stored, plan=PLAN).decision == decision
    assert point()[0] == status


def test_a_ramp_after_a_reset_lifts_the_block(agentgate, simulate, point):
    agentgate("canary", simulate(1, 0.6), plan=PLAN)
    agentgate("canary", simulate(1, 1.5), "--reset=mended", plan=PLAN)
    assert point()[0] == "met"


def test_a_gain_in_another_metric_is_not_the_plans(agentgate, simulate, point):
    rows = simulate(1, 1.5).with_columns(clicks=pl.col("gmv"))
    agentgate("canary", rows, "--run=run", plan=PLAN, metric="clicks")
    status, message = point()
    assert (status, "decides by gmv" in message) == ("missing", True)


@pytest.mark.parametrize("first", [{}, {"plan": PLAN}])
@pytest.mark.parametrize("later", [{}, {"plan": PLAN}])
def test_a_stored_rollback_stands_until_it_is_reset(agentgate, simulate, point, first, later):
    agentgate("canary", simulate(1, 0.6), "--run=run", **first)
    gain = simulate(1, 1.5)
    assert agentgate("canary", gain, "--run=run", **later).decision == "rollback"
    assert read_run(Path("run")).metrics.business_lift["decision"] == "rollback"
    assert agentgate("canary", gain, "--run=run", "--reset=mended", **later).decision == "ramp"
    assert read_run(Path("run")).metrics.business_lift["decision"] == "ramp"


def test_a_reset_of_the_plan_also_frees_the_run(agentgate, simulate, point):
    agentgate("canary", simulate(1, 0.6), "--run=run", plan=PLAN)
    agentgate("canary", simulate(1, 1.5), "--reset=mended", plan=PLAN)
    agentgate("canary", simulate(1, 1.5), "--run=run", plan=PLAN)
    assert point()[0] == "met"


def test_a_gain_in_the_other_direction_is_not_the_plans(agentgate, simulate, point):
    result = agentgate("canary", simulate(1, 0.6), "--run=run", "--better=lower", plan=PLAN)
    status, message = point()
    assert (result.decision, status, "wants it higher" in message) == ("ramp", "missing", True)


def test_a_stored_ramp_does_not_outlive_a_later_rollback(agentgate, simulate, point):
    agentgate("canary", simulate(1, 1.5), "--run=run", plan=PLAN)
    agentgate("canary", simulate(1, 0.6), plan=PLAN)
    agentgate("canary", simulate(1, 1), "--reset=mended", plan=PLAN)
    assert point()[0] == "missing"


def test_a_stored_rollback_outlives_a_resume(agentgate, simulate, point):
    agentgate("canary", simulate(1, 0.6), "--run=run")
    # A resume writes the record anew, and leaves the canary's own file.
    write_json(Path("run/run.json"), RunRecord(1, "id", "pass", partial=False))
    assert point()[0] == "failed"
