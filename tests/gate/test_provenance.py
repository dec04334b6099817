"""Only this code's results speak for this code, and what did not run did not pass."""

import json
import subprocess

import pytest

from pytest_agentgate.common.settings import Settings
from pytest_agentgate.store.code_state import code_state

SUITE = """
agent: bot:answer
cases: [{id: a, input: first}, {id: b, input: second}]
rules: [{contains: good}]
"""
PAPERWORK = [
    *("frozen_prompts", "rule_coverage", "isolated_splits", "risk_sets", "rollout_plan"),
    *("business_lift", "owners", "versions", "complete_run"),
]
RELEASE = "--gate-stage=release"


def commit(project):
    author = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    for words in (["init", "-q"], ["add", "-A"], [*author, "commit", "-qm", "change"]):
        subprocess.run(["git", *words], cwd=project.path, check=True)


@pytest.fixture
def repository(project):
    waiver = {"reason": "Not under test.", "by": "t"}
    project.write("release/signoffs.yaml", {"waivers": dict.fromkeys(PAPERWORK, waiver)})
    project.write("pytest.ini", "[pytest]\npythonpath = .\n")
    project.write(".gitignore", "__pycache__\nstd*\nrunpytest*\n")
    project.write("gate_a.yaml", SUITE)
    project.write("bot.py", "def answer(question): return open('prompt.txt').read()")
    project.write("prompt.txt", "good")
    commit(project)
    return project


def complete_run(gated):
    return gated.checks["release.complete_run"]


def test_a_replay_speaks_only_for_the_code_that_made_it(repository):
    repository.gate("--gate-record=tape.json", out="first")
    commit(repository)
    same = repository.gate("--gate-replay=tape.json")
    assert (same.decision, same.run["origins"]) == ("pass", {"replay": 2})
    assert "2 from a replay" in same.text
    repository.write("prompt.txt", "bad")
    other = repository.gate("--gate-replay=tape.json", "--gate-save-baseline=base.json")
    assert (other.decision, other.checks["provenance"]["decision"]) == ("needs_review",) * 2
    assert not (repository.path / "base.json").exists()
    regraded = repository.gate("--gate-regrade=tape.json")
    assert (regraded.decision, regraded.run["partial"]) == ("pass", True)


def test_resume_refuses_other_code_and_not_a_commit_of_the_same(repository):
    repository.write("prompt.txt", "very good")
    repository.gate()
    commit(repository)
    assert repository.gate("--gate-resume").decision == "pass"
    repository.write("prompt.txt", "bad")
    refused = repository.gate("--gate-resume")
    assert (refused.status, "its code changed" in refused.text) == (4, True)


def test_no_waiver_admits_results_that_are_not_live(repository):
    assert repository.gate(RELEASE, "--gate-record=tape.json").decision == "pass"
    for played in ("replay", "regrade"):
        gated = repository.gate(RELEASE, f"--gate-{played}=tape.json")
        assert gated.decision == "needs_review"
        assert f"holds a {played}" in complete_run(gated)["message"]
    rows = [{"input": "first", "output": "good"}]
    recorded = {"dataset": {"recorded": True, "source": rows}, "rules": [{"contains": "good"}]}
    repository.write("gate_a.yaml", recorded)
    commit(repository)
    assert complete_run(repository.gate(RELEASE))["decision"] == "needs_review"


def test_admission_decides_again_from_the_cases(repository):
    repository.write("prompt.txt", "bad")
    commit(repository)
    record = repository.gate().run
    record |= {"decision": "pass", "reasons": [], "findings": [], "checks": []}
    repository.write("out/run.json", record)
    result = repository.command("admit", "out", "--json")
    assert json.loads(result.stdout.str())["decision"] == "block"


def test_a_changed_tool_reaches_every_case(repository):
    repository.write("pyproject.toml", '[tool.agentgate.changes]\ndata = ["prompt.txt"]\n')
    safety = SUITE.replace("input: second", "input: second, kind: safety")
    repository.write("gate_a.yaml", safety)
    commit(repository)
    repository.write("prompt.txt", "bad")
    assert list(repository.gate("--gate-changed-since=HEAD").cases) == ["a", "b"]


@pytest.mark.parametrize(
    "skip",
    [
        "pytestmark = pytest.mark.skipif(True, reason='no key')",
        "pytest.importorskip('no_such_module')",
        "@pytest.fixture(autouse=True)\ndef key(): pytest.skip('no key')",
    ],
)
def test_a_skip_needs_review_unless_it_is_listed_and_new(repository, monkeypatch, skip):
    source = (
        "\n@pytest.mark.dataset([{'input': 'q', 'output': 'good'}], recorded=True)"
        "\n@pytest.mark.hard_gate(rules.contains('good'))\ndef test_it(): ..."
    )
    repository.module(source)
    repository.gate("--gate-save-baseline=base.json")
    repository.module(skip + source)
    assert repository.gate().decision == "needs_review"
    monkeypatch.setenv("AGENTGATE_MAY_SKIP", "test_gate.py")
    assert repository.gate().decision == "pass"
    assert repository.gate("--gate-baseline=base.json").decision == "needs_review"


@pytest.mark.parametrize(
    ("reason", "decision"), [("the wording is off", "block"), ("contains fails", "pass")]
)
def test_an_xfail_excuses_the_hard_failure_that_it_names(repository, reason, decision):
    repository.write("gate_a.yaml", SUITE.replace("input:", f"xfail: {reason}, input:"))
    repository.write("prompt.txt", "bad")
    assert repository.gate().decision == decision


def test_a_selection_reports_no_threshold_as_met(repository):
    repository.write("gate_a.yaml", SUITE + "thresholds: {min_pass_rate: 0.9}\n")
    gated = repository.gate("gate_a.yaml", "-k", "not b")
    assert (gated.decision, gated.run["partial"], gated.checks) == ("pass", True, {})


def test_a_change_cannot_scope_itself_out(repository):
    repository.write("gate_b.yaml", SUITE.replace("input: second", "input: 2nd, kind: safety"))
    commit(repository)
    repository.write("pyproject.toml", '[tool.agentgate.changes]\nignore = ["*"]\n')
    assert repository.gate("--gate-changed-since=HEAD").run["partial"] is False


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("prompts/a.txt", True),
        ("system_prompt.json", True),
        ("faq/a.csv", True),
        ("log.txt", False),
    ],
)
def test_outside_git_the_digest_sees_prompts_and_declared_files(tmp_path, name, counts):
    settings = Settings(root=tmp_path, changes={"data": "faq/*", "ignore": ["*"]})
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("one")
    before = code_state(settings)
    (tmp_path / name).write_text("two")
    assert (code_state(settings) != before) == counts


def test_a_pipeline_overrules_a_file_that_skips_without_a_judge(repository, monkeypatch):
    monkeypatch.delenv("AGENTGATE_JUDGE_MODEL", raising=False)
    repository.write("gate_b.yaml", SUITE + "rubric: relevance\nskip_without_judge: true")
    assert repository.gate().decision == "pass"
    monkeypatch.setenv("AGENTGATE_MAY_SKIP", "none")
    assert repository.gate().decision == "needs_review"
