"""Files that a release wrote keep opening, and keep their meaning. Never edit or remake them."""

import json
import shutil
from pathlib import Path

import pytest

from pytest_agentgate.common.jsonio import plain
from pytest_agentgate.extras.mining.memory import Memory
from pytest_agentgate.release.audit_log import AuditLog
from pytest_agentgate.store.baseline import load_baseline
from pytest_agentgate.store.run_folder import read_cases, read_plan, read_run


@pytest.fixture(params=sorted(Path(__file__).parent.glob("stored/*")), ids=lambda path: path.name)
def stored(request, project):
    shutil.copytree(request.param, project.path, dirs_exist_ok=True)
    for path in list(project.path.glob("*.txt")):
        path.rename(path.with_suffix(""))
    return project.path


def holds(opened, written):
    """A later release may add fields, and may lose none."""
    if isinstance(written, dict):
        return all(key in opened and holds(opened[key], written[key]) for key in written)
    if isinstance(written, list):
        return len(opened) == len(written) and all(map(holds, opened, written))
    return opened == written


def test_each_file_opens_whole(stored):
    def lines(name):
        return [json.loads(line) for line in (stored / name).read_bytes().splitlines()]

    documents = {
        "run/run.json": read_run(stored / "run"),
        "run/plan.json": read_plan(stored / "run"),
        "baseline.json": load_baseline(stored / "baseline.json"),
        "memory/memory.json": Memory.read(stored / "memory"),
    }
    for name, opened in documents.items():
        assert holds(plain(opened), json.loads((stored / name).read_bytes())), name
    assert holds(plain(list(read_cases(stored / "run"))), lines("run/cases.jsonl"))
    assert holds(plain(AuditLog(stored / "audit.jsonl").state), lines("audit.jsonl")[-1]["state"])


def test_fingerprints_still_match(stored, project):
    gated = project.gate("--gate-replay=recording.json", "--gate-baseline=baseline.json", "-v")
    # That release did not record which code made a run.
    failed = {check["name"] for check in gated.run["checks"] if check["decision"] != "pass"}
    assert (failed, {x["kind"] for x in gated.run["findings"]}) == ({"provenance"}, {"check"})
    assert gated.run["regression"]["edited"] == gated.run["regression"]["callouts"] == []
    # The overall figure leaves out the suite that measures the judge.
    pairs = {(x["scope"], x["pairs"]) for x in gated.run["regression"]["differences"]}
    assert sum(count for scope, count in pairs if scope.startswith("suite ")) == 4
    assert "the judge of shorter is qualified" in gated.text


def test_a_stored_run_still_makes_a_report(stored, project):
    assert project.command("report", "run").ret == 0
    assert "test_support" in (stored / "run/report.html").read_text("utf-8")
