import subprocess
import sys

import pytest
from fake_judge import Request

CASES = "- {id: one, input: hello}\n- {id: two, input: sorry}\n"
ECHO = """
    import pytest

    @pytest.fixture(scope="session")
    def agent():
        return lambda question: f"you said {question}"
"""
JUDGED = """
    dataset: cases.yaml
    rubric:
      min_score: 0.9
      criteria: [{id: polite, description: The agent is polite.}]
"""


@pytest.fixture
def project(project):
    project.write("conftest.py", ECHO)
    project.write("cases.yaml", CASES)
    return project


def test_a_file_gives_the_same_record_as_markers(project):
    project.write(
        "gate_support.yaml",
        """
        dataset: cases.yaml
        rules: [no_pii, {not_contains: sorry}]
        thresholds: {min_pass_rate: 0.5}
        """,
    )
    project.module(
        """
        @pytest.mark.dataset("cases.yaml")
        @pytest.mark.hard_gate(rules.no_pii(), rules.not_contains("sorry"))
        @pytest.mark.gate(min_pass_rate=0.5)
        def test_support(): ...
        """
    )
    from_file, marked = project.gate("gate_support.yaml"), project.gate("test_gate.py", out="two")
    assert from_file.decision == "block"
    assert from_file.decisions == marked.decisions == {"one": "pass", "two": "fail"}
    assert from_file.outcomes == marked.outcomes
    assert from_file.cases["two"]["nodeid"] == "gate_support.yaml::support[two]"
    plans = [
        run.run["suites"][0]["plan"] | {"name": "", "line": None} for run in (from_file, marked)
    ]
    assert plans[0] == plans[1]
    assert project.gate("gate_support.yaml::support[one]").decisions == {"one": "pass"}


@pytest.mark.parametrize(
    "dataset",
    [
        "dataset: [cases.yaml]",
        "Datasets: [{path: 'cases.*', repeat: 2}]",
        "dataset: {source: [cases.yaml], kind: regression}",
        "cases: [{id: one, input: hello, source: ticket 7}, {id: two, input: sorry}]",
        "dataset: [{cases: [{id: one, input: hello}]}, {source: [{id: two, input: sorry}]}]",
    ],
)
def test_short_forms_of_a_dataset(project, dataset):
    project.write("gate_a.yml", f"{dataset}\nhard-gate: {{contains: said, not_contains: sorry}}")
    assert project.gate().decisions == {"one": "pass", "two": "fail"}


def test_paths_and_modules_start_at_the_file(project):
    project.write("sub/shouting.py", "def answer(text): return text.upper()")
    project.write("sub/rubric.yaml", "criteria: [{id: loud, rule: {matches: '^[A-Z]+$'}}]")
    project.write(
        "sub/gate_a.yaml", "dataset: ../cases.yaml\nagent: shouting:answer\nrubric: rubric.yaml"
    )
    assert project.gate().decision == "pass"


def test_an_inline_rubric_is_judged_concurrently(project, endpoint):
    project.write("gate_a.yaml", JUDGED)
    endpoint.gather(2, lambda r: Request.grades(r, polite=int("sorry" not in r.material)))
    gated = project.gate()
    assert gated.decisions == {"one": "pass", "two": "fail"}
    assert gated.run["suites"][0]["plan"]["rubrics"][0]["min_score"] == 0.9


def test_under_xdist(project, endpoint):
    project.write("gate_a.yaml", JUDGED)
    assert project.gate("-n2", process=True).decision == "pass"
    assert endpoint.calls == 2


def test_pairwise(project):
    project.write("longer.py", "def pick(case, a, b): return ['second','first'][a.text > b.text]")
    project.write(
        "gate_a.yaml",
        "cases: [{input: q, chosen: b, rejected: a}]\npairwise: {judge: 'longer:pick'}",
    )
    assert project.gate().run["metrics"]["judge_accuracy"] == 1


def test_a_missing_judge_is_an_error_unless_the_file_opts_out(project):
    project.write("gate_rules.yaml", "dataset: cases.yaml\nrules: no_pii")
    project.write("gate_a.yaml", JUDGED)
    assert project.gate().decision == "needs_review"
    project.write("gate_a.yaml", JUDGED + "    skip_without_judge: true")
    gated = project.gate()
    assert (gated.decision, gated.run["partial"], gated.outcomes["skipped"]) == ("pass", True, 2)


def test_a_judge_fixture_counts_as_a_judge(project, endpoint, monkeypatch):
    monkeypatch.delenv("AGENTGATE_JUDGE_MODEL")
    fixture = """
    @pytest.fixture(scope="session")
    def judge():
        from pytest_agentgate import Judge
        return Judge(model="own")
    """
    project.write("conftest.py", ECHO + fixture)
    project.write("gate_a.yaml", JUDGED + "    skip_without_judge: true")
    assert project.gate().decisions == {"one": "pass", "two": "pass"}


def test_bad_cases_call_the_agent_even_beside_a_recorded_dataset(project):
    project.write("bad_cases/a.yaml", "- {id: bad, input: sorry}")
    project.write(
        "gate_a.yaml",
        "dataset: {cases: [{id: old, output: fine}], recorded: true}\nrules: {not_contains: sorry}",
    )
    gated = project.gate()
    assert gated.decisions == {"old": "pass", "bad": "fail"}
    assert gated.cases["bad"]["kind"] == "bad_case"


def test_bad_cases_that_the_dataset_names_run_once(project):
    project.write("gate_a.yaml", "dataset: case*.yaml\nbad_cases: cases.yaml\nrules: no_pii")
    assert project.gate().run["usage"]["agent_calls"] == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not a suite"),
        ("- a", "is not a suite"),
        ("dataset: [", "gate_a.yaml:2: not valid YAML"),
        ("dataset: cases.yaml\nrulez: no_pii", "did you mean 'rules'"),
        ("dataset: cases.yaml\nrules:\ngate: {}", "`rules` is empty"),
        ("dataset: cases.yaml\nrules: no_pii\nhard_gate: no_pii", "keep one"),
        ("dataset: cases.yaml\nrules: no_pii\nrecorded: true", "dataset: {source: ..., recorded"),
        ("dataset: cases.yaml\nrules: no_pi", "did you mean 'no_pii'"),
        ("dataset: cases.yaml\nrules: no_pii\ngate: {min_pass_rate: 95}", "less than or equal"),
        ("dataset: case.yaml\nrules: no_pii", "did you mean 'cases.yaml'"),
        ("dataset: []\nrules: no_pii", "has no cases"),
        ("dataset: cases.yaml", "nothing checks the agent"),
        ("rules: no_pii", "nothing to grade"),
        ("dataset: cases.yaml\nagent: !!python/name:os.getcwd", "is not plain data"),
    ],
)
def test_mistakes_are_usage_errors(project, text, message):
    project.write("gate_a.yaml", text)
    gated = project.gate()
    assert gated.status == pytest.ExitCode.USAGE_ERROR
    assert message in gated.text
    assert "Traceback" not in gated.text


def test_without_the_flag_the_file_is_skipped_unread(project):
    project.write("gate_a.yaml", "not: [valid")
    script = (
        "import sys, pytest; status = pytest.main(['-rs']);"
        "print('loaded', {'yaml', 'pydantic'} & set(sys.modules)); sys.exit(status)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0
    assert "SKIPPED [1] gate_a.yaml:1: a gated test" in done.stdout
    assert "loaded set()" in done.stdout
    assert not (project.path / ".agentgate").exists()
