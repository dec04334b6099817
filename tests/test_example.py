"""The example project: its planted faults, its scopes and its release."""

import json
import shlex
import shutil
import subprocess
from datetime import date, timedelta
from pathlib import Path

import pytest
from fake_judge import Reply

from pytest_agentgate.cli.main import main

EXAMPLE = Path(__file__).parent.parent / "example_project"
RELEASE = "--gate-stage=release"


def commit(project):
    identity = [
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.test",
        "-c",
        "commit.gpgsign=false",
    ]
    for words in (["init"], ["add", "-A"], [*identity, "commit", "--allow-empty", "-m", "state"]):
        subprocess.run(["git", *words], cwd=project.path, check=True, capture_output=True)


def edit(project, name, old, new=""):
    text = (project.path / name).read_text(encoding="utf-8")
    assert old in text
    (project.path / name).write_text(text.replace(old, new), encoding="utf-8")


@pytest.fixture
def example(project):
    (project.path / "pytest.ini").unlink()
    shutil.copytree(
        EXAMPLE,
        project.path,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns(".*", "__pycache__"),
    )
    project.write(".gitignore", "out\nstdout\nstderr\n__pycache__\n")
    commit(project)
    return project


@pytest.mark.parametrize(
    ("fault", "cause", "owner"),
    [
        ("stale_policy", "context", "knowledge-base"),
        ("wrong_argument", "tools", "platform"),
        ("bad_tradeoff", "reasoning", "strategy"),
        ("biased_judge", "judge", "evaluation"),
    ],
)
def test_a_planted_fault_is_traced_and_its_command_verifies_the_fix(
    example, monkeypatch, fault, cause, owner
):
    monkeypatch.setenv("SHOP_FAULT", fault)
    gated = example.gate()
    (group,) = gated.run["diagnosis"]
    assert (gated.decision, gated.status, group["cause"], group["owner"]) == (
        "block",
        1,
        cause,
        owner,
    )
    verify = shlex.split(group["command"])[2:]
    assert example.gate(*verify).decision == "block"
    monkeypatch.delenv("SHOP_FAULT")
    assert len(example.gate(*verify).cases) == len(group["cases"])
    assert example.gate(*verify).decision == "pass"


def test_each_of_the_examples_suites_notices_most_damage(example):
    suites = example.gate("--gate-strength").run["suites"]
    scores = [suite["strength"]["score"] for suite in suites if suite["strength"]]
    assert len(scores) == 3
    assert min(scores) >= 0.8


def test_an_unreachable_tool_is_the_environments_fault(example):
    edit(
        example,
        "shop/tools.py",
        "    order = ORDERS.get(order_id)",
        "    raise ConnectionError('refused')",
    )
    assert {group["owner"] for group in example.gate().run["diagnosis"]} == {"on-call"}


def test_the_judged_suites_run_once_there_is_a_judge(example, endpoint):
    def model(request):
        if "tools" not in request.body:
            return request.grades()
        if request.body["messages"][-1]["role"] == "tool":
            return "I have looked into it."
        call = {"name": "read_policy", "arguments": '{"category": "refunds"}'}
        return Reply(message={"tool_calls": [{"id": "1", "type": "function", "function": call}]})

    endpoint.script = model
    gated = example.gate()
    assert (gated.decision, gated.run["partial"]) == ("pass", False)
    assert any("read_policy(" in request.material for request in endpoint.requests)


@pytest.mark.parametrize(
    ("changed", "whole"),
    [
        ("prompts/support.md", {"faq", "test_support"}),
        ("shop/policies/index.json", {"faq", "test_support", "test_subsidy"}),
        ("tests/pair_judge.py", {"test_strategy_judge", "test_support", "test_subsidy"}),
        ("shop/model_agent.py", {"faq", "test_strategy_judge", "test_support", "test_subsidy"}),
        ("shop/unlisted.py", {"faq", "test_strategy_judge", "test_support", "test_subsidy"}),
    ],
)
def test_a_change_runs_what_it_affects(example, changed, whole):
    with (example.path / changed).open("a") as file:
        file.write("\n")
    gated = example.gate("--gate-changed-since=HEAD")
    assert {
        suite["name"].partition("::")[2] for suite in gated.run["suites"] if suite["whole"]
    } == whole
    assert "tight-budget" in gated.cases, "a safety case always runs"


def test_a_judge_change_validates_the_judge_first(example):
    suites = [case["suite"] for case in example.gate("--gate-change=judge").cases.values()]
    assert suites[0].endswith("test_strategy_judge")
    assert example.gate("--gate-changed-since=--output=x").status == 4


def refusals(gated):
    return {
        name[8:]
        for name, check in gated.checks.items()
        if name.startswith("release.") and check["decision"] != "pass"
    }


def test_the_example_is_admitted_with_its_waivers_in_the_open(example):
    gated = example.gate(RELEASE)
    assert gated.decision == "pass"
    result = example.command("admit", "out", "--json")
    audit = json.loads((gated.folder / "admission.json").read_bytes())
    statuses = {point["name"]: point["status"] for point in audit["points"]}
    assert (result.ret, json.loads(result.stdout.str()), len(statuses)) == (0, audit, 12)
    shown = [
        statuses[name] for name in ("qualified_judge", "mined_rules", "rollout_plan", "owners")
    ]
    assert shown == ["waived", "not_applicable", "signed", "met"]
    commit(example)
    assert example.command("admit", "out").ret == 3


@pytest.mark.parametrize(
    ("name", "old", "new", "points"),
    [
        ("prompts/support.md", "three", "four", {"frozen_prompts"}),
        ("tests/test_subsidy.py", "rules.json_schema(SCHEMA),", "", {"rule_coverage"}),
        (
            "tests/datasets/support.yaml",
            'c2, message: "Can I still return A103?',
            "c2, message: \"I'd like my money back for A102.",
            {"isolated_splits", "complete_run"},
        ),
        ("pyproject.toml", 'budget = "spend_within_budget"', "", {"rule_coverage"}),
        ("tests/datasets/support.yaml", "kind: red_team", "", {"risk_sets"}),
        ("release/signoffs.yaml", "  qualified_judge: *no_key", "", {"qualified_judge"}),
        ("release/signoffs.yaml", "  judge_recalibrated: *no_key", "", {"judge_recalibrated"}),
        ("release/signoffs.yaml", "rollback_rehearsed", "gold_labels", {"rollout_plan"}),
        ("release/signoffs.yaml", "test_judged.py", "test_other.py", {"complete_run"}),
        (
            "tests/rubrics/subsidy.yaml",
            "version: 1",
            "provenance: {method: mined}",
            {"mined_rules"},
        ),
        ("rollout/plan.yaml", ", stability: stability", "", {"rollout_plan"}),
        ("rollout/plan.yaml", "metric: gmv_per_visitor\n", "", {"business_lift"}),
        ("pyproject.toml", 'tools = "platform"', "", {"owners"}),
        ("pyproject.toml", 'prompt_version = "support-1"', "", {"versions"}),
    ],
)
def test_each_missing_piece_of_evidence_is_named(example, name, old, new, points):
    edit(example, name, old, new)
    commit(example)
    gated = example.gate(RELEASE)
    assert (refusals(gated), gated.decision != "pass") == (points, True)


@pytest.mark.parametrize(
    "options", [["-k", "not luxury"], ["--ignore=tests/gate_faq.yaml"], ["--lf"]]
)
def test_no_waiver_admits_a_partial_run(example, options):
    edit(example, "release/signoffs.yaml", "waivers:", "waivers:\n  complete_run: *no_key")
    commit(example)
    assert refusals(example.gate(RELEASE, *options)) == {"complete_run"}


def test_a_waiver_needs_a_reason(example):
    edit(example, "release/signoffs.yaml", "The example ships without a model or a key.", "' '")
    gated = example.gate(RELEASE)
    assert (gated.decision, "reason" in gated.run["reasons"][0]) == ("needs_review", True)


def test_a_release_needs_a_qualified_signed_and_recent_judge(project, endpoint):
    def statuses():
        audit = json.loads(project.command("admit", "out", "--json").stdout.str())
        return [point["status"] for point in audit["points"] if "judge" in point["name"]]

    endpoint.script = lambda r: r.grades(
        respectful=2 * ("kind" in r.material.partition("<run>")[2])
    )
    project.write(
        "pyproject.toml",
        """
        [tool.agentgate.qualification_bar]
        min_labels = 2
        min_labels_per_side = 1
        max_false_pass_rate = 1
        max_false_block_rate = 1
        """,
    )
    project.module(
        """
        pytestmark = pytest.mark.rubric("tone")
        ROWS = [
            {"input": "a", "output": "kind", "label": "pass"},
            {"input": "b", "output": "rude", "label": "fail"},
        ]

        @pytest.mark.dataset(ROWS, recorded=True)
        @pytest.mark.calibration
        def test_judge(): ...

        @pytest.mark.dataset(ROWS[:1], recorded=True)
        def test_agent(): ...
        """
    )
    assert project.gate("--gate-qualify").decision == "pass"
    assert statuses() == ["missing", "met"]
    project.write(
        "release/signoffs.yaml", "signoffs: {gold_labels: {by: the team, date: 2026-01-01}}"
    )
    assert statuses() == ["signed", "met"]
    record = json.loads((project.path / "qualifications/tone.scoring.json").read_bytes())
    project.write(
        "qualifications/tone.scoring.json", record | {"date": str(date.today() - timedelta(91))}
    )
    assert statuses() == ["signed", "missing"]


@pytest.mark.parametrize(
    ("export", "last_day", "status", "afterwards"),
    [
        ("canary", "2026-03-05", "met", set()),
        ("canary", "2026-03-02", "missing", {"business_lift"}),
        ("outage", "2026-03-06", "missing", {"business_lift"}),
        ("overspend", "2026-03-05", "failed", {"business_lift"}),
    ],
)
def test_admission_reads_the_canary_and_its_breaker(example, export, last_day, status, afterwards):
    if status == "failed":
        edit(example, "release/signoffs.yaml", "waivers:", "waivers:\n  business_lift: *no_key")
        commit(example)
    example.gate()
    words = [f"rollout/simulated-{export}.csv", "--plan=rollout/plan.yaml", f"--until={last_day}"]
    main(["canary", *words, "--run=out"])
    main(["admit", "out"])
    points = json.loads((example.path / "out/admission.json").read_bytes())["points"]
    assert [point["status"] for point in points if point["name"] == "business_lift"] == [status]
    assert refusals(example.gate(RELEASE)) == afterwards
