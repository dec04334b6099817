"""A scoring rubric against gold labels, and the qualification that follows."""

import json
import random

import pytest

RUBRIC = """
    name: help
    criteria: [{id: helps, description: It helps.}, {id: kind, description: It is kind.}]
"""
CALIBRATION = """
    @pytest.mark.dataset("gold.jsonl", recorded=True)
    @pytest.mark.rubric("rubric.yaml")
    @pytest.mark.calibration
    @pytest.mark.gate(min_accuracy=0.5)
    def test_judge(): ...
"""
GATE = """
    @pytest.mark.dataset([{"input": "q", "output": "a good one"}], recorded=True)
    @pytest.mark.rubric("rubric.yaml")
    @pytest.mark.gate(require_qualified=True)
    def test_agent(): ...
"""


def labelled(*groups, **more):
    """Each group is (count, what the judge will see, label)."""
    rows = [(output, label) for count, output, label in groups for _ in range(count)]
    return [
        {
            "id": f"g{n}",
            "input": random.Random(n).randbytes(20).hex(),
            "output": f"a {output} one",
            "label": label,
            **more,
        }
        for n, (output, label) in enumerate(rows)
    ]


@pytest.fixture(autouse=True)
def _suites(project, endpoint):
    endpoint.script = lambda request: request.grades(helps=int("good" in request.material))
    project.write("rubric.yaml", RUBRIC)
    project.module(CALIBRATION, "test_judge.py")


def report(gated):
    return gated.run["suites"][0]["judge_report"]


def test_false_passes_and_false_blocks_are_told_apart(project):
    rows = labelled(
        (20, "good", "pass"), (5, "poor", "PASS"), (10, "good", False), (15, "poor", "fail")
    )
    project.write("gold.jsonl", rows)
    found = report(project.gate())
    rates = {name: rate["value"] for name, rate in found["overall"]["rates"].items()}
    assert rates == {"accuracy": 0.7, "false_block": 0.2, "false_pass": 0.4}
    assert (found["overall"]["kappa"], found["worst"][0]) == (0.4, "g25")


def test_bands_give_a_table_per_criterion(project):
    rows = labelled((3, "good", {"helps": 1, "kind": 1}), (1, "good", {"helps": 1, "kind": 0}))
    project.write("gold.jsonl", rows)
    gated = project.gate()
    criteria = report(gated)["criteria"]
    assert {name: c["rates"]["too_high"]["value"] for name, c in criteria.items()} == {
        "helps": 0,
        "kind": 0.25,
    }
    assert gated.cases["g3"]["summary"].startswith("false pass; kind is 1, labelled 0")


def test_a_bad_label_is_refused_before_any_call(project, endpoint):
    project.write("gold.jsonl", labelled((1, "good", "pass"), (1, "good", {"helps": 4})))
    assert ("helps has no band 4" in project.gate().text, endpoint.calls) == (True, 0)


def test_a_qualification_gates_and_goes_stale(project, monkeypatch):
    def gate():
        gated = project.gate("test_gate.py")
        return gated.decision, gated.run["suites"][0]["qualifications"][0]["status"]

    project.write("gold.jsonl", labelled((30, "good", "pass"), (20, "poor", "fail")))
    project.module(GATE)
    assert gate() == ("needs_review", "missing")
    assert project.gate("--gate-qualify", "test_judge.py").decision == "pass"
    assert gate() == ("pass", "qualified")
    project.write("rubric.yaml", RUBRIC.replace("is kind", "is nice"))
    assert gate() == ("needs_review", "stale")
    assert (
        "pytest --agent-gate --gate-qualify test_judge.py::test_judge"
        in project.gate("test_gate.py").text
    )
    project.write("rubric.yaml", RUBRIC)
    monkeypatch.setenv("AGENTGATE_JUDGE_MODEL", "newer")
    assert gate() == ("needs_review", "stale")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (labelled((30, "good", "pass"), (19, "poor", "fail")), "49 held-out labels"),
        (labelled((30, "good", "pass"), (20, "poor", "fail"), split="train"), "0 held-out labels"),
        (
            labelled((30, "good", "pass"), (9, "poor", "fail"), (11, "good", "fail")),
            "accuracy 78.0%",
        ),
        (labelled((45, "good", "pass"), (5, "good", "fail")), "false passes 100.0% of 5 distinct"),
        (labelled((50, "good", "pass"), (1, "poor", "fail"), (9, "good", "fail")), "passes 90.0%"),
        (
            labelled((45, "good", "pass"), (5, "poor", "fail")),
            "5 distinct runs labelled fail: add 15",
        ),
        (labelled((50, "good", "pass")), "0 distinct runs labelled fail: add 20 more"),
        (
            labelled((16, "good", "pass"), (4, "poor", "pass"), (40, "poor", "fail")),
            "false blocks 20.0% of 20 distinct runs labelled pass, and up to 41.6% (95% interval), "
            "where 30.0% is allowed: at this rate, add 61 more",
        ),
        (
            labelled((25, "good", "pass"), (25, "poor", "fail"), input="one question"),
            "2 held-out labels (copies count once)",
        ),
    ],
)
def test_a_judge_below_the_bar_does_not_qualify(project, rows, message):
    project.write("gold.jsonl", rows)
    gated = project.gate("--gate-qualify")
    assert (gated.decision, message in gated.checks["qualification"]["message"]) == ("block", True)


def test_a_qualification_from_before_the_two_bounds_opens_and_is_stale(project):
    project.write("gold.jsonl", labelled((30, "good", "pass"), (20, "poor", "fail")))
    project.module(GATE)
    project.gate("--gate-qualify", "test_judge.py")
    record = json.loads((project.path / "qualifications/help.scoring.json").read_text())
    del record["figures"]["labels"]
    project.write("qualifications/help.scoring.json", record | {"format": 1})
    (status,) = project.gate("test_gate.py").run["suites"][0]["qualifications"]
    assert (status["status"], "--gate-qualify" in status["message"]) == ("stale", True)


def test_splits_show_their_drop_and_their_leaks(project):
    rows = labelled((6, "good", "pass"), (2, "good", "fail"))
    for n, row in enumerate(rows):
        row["split"] = "train" if n < 4 else "validation"
    rows[0]["input"] = "Please refund my order of last Tuesday, the lamp is broken"
    rows[5]["input"] = "please refund my order of last tuesday; the lamp is broken!"
    project.write("gold.jsonl", rows)
    gated = project.gate()
    assert "Accuracy drops by 50.0 points from train to validation." in report(gated)["findings"]
    assert gated.decision == "needs_review"
    assert "g5 (validation) and g0 (train)" in gated.checks["splits"]["message"]


def test_spot_checks_become_gold_labels(project, endpoint):
    calls = [{"name": "look", "args": {}, "result": "found"}]
    rows = labelled((9, "good", None), (1, "doubtful good", None), tool_calls=calls)
    endpoint.script = lambda r: r.grades("invented" if "doubtful" in r.material else None)
    project.write("rows.jsonl", rows)
    project.module(GATE.replace('[{"input": "q", "output": "a good one"}]', '"rows.jsonl"'))
    project.gate("test_gate.py", "--gate-review=gold.jsonl", "--gate-review-sample=3")
    review = [json.loads(line) for line in (project.path / "gold.jsonl").read_text().splitlines()]
    assert [row["why_review"] == "spot check" for row in review] == [True, True, True, False]
    review[0]["label"] = "fail"
    project.write("gold.jsonl", review)
    gated = project.gate("test_judge.py")
    assert (gated.case["summary"][:10], gated.outcomes["skipped"]) == ("false pass", 3)
    assert gated.run["usage"]["cached_calls"] == 1, "the judge sees the very same run"
