"""Mistakes end in a message with the remedy, never in a pass."""

import sys

import pytest

ROWS = 'dataset([{"input": "q", "output": "a"}], recorded=True)'
RULE = "hard_gate(rules.no_pii())"


@pytest.mark.parametrize(
    ("markers", "message"),
    [
        (["dataset([], recorded=True)", RULE], "no cases"),
        (['dataset("absent.yaml")', RULE], "absent.yaml"),
        (['dataset([{"input": "q"}], repeat=0)', RULE], "repeat"),
        (['dataset([{"input": "q"}], recoded=True)', RULE], "did you mean 'recorded'"),
        ([ROWS, RULE, "gate(min_pass_rat=1)"], "did you mean 'min_pass_rate'"),
        ([ROWS, RULE, "gate(min_pass_rate=95)"], "less than or equal to 1"),
        ([ROWS, RULE, "gate(min_accuracy=0)"], "this is a scoring suite"),
        ([ROWS, RULE, "gate(min_passes=2)"], "raise `repeat`"),
        (
            [ROWS, 'rubric({"criteria": [{"id": "a", "description": "d", "weight": 0}]})'],
            "all weights are 0",
        ),
        ([ROWS, 'rubric({"criteria": [{"id": "a", "bands": {1: "x"}}]})'], "two or more bands"),
        ([ROWS, 'rubric({"criteria": [{"id": "a", "critcal": True}]})'], "did you mean 'critical'"),
        (
            [ROWS, 'rubric({"criteria": [{"id": "a", "rule": {"contain": "x"}}]})'],
            "did you mean 'contains'",
        ),
        ([ROWS, 'rubric("tonne")'], "did you mean 'tone'"),
        ([ROWS, 'rubric("correctness")'], "has no `expected`"),
        ([ROWS, "hard_gate(plain)"], "add @rule"),
        ([ROWS, "hard_gate(lambda case, run: True)"], "add @rule"),
        ([ROWS, "hard_gate(rules.no_pii)"], "call it"),
        ([ROWS, "hard_gate(rules.max_tool_calls(-1))"], "greater than or equal to 0"),
        ([ROWS, 'hard_gate(rules.in_range("rate"))'], "checks nothing"),
        ([ROWS, "hard_gate"], "one or more rules"),
        ([ROWS], "nothing checks the agent"),
        ([RULE], "nothing to grade"),
    ],
)
def test_a_bad_suite_is_refused(project, markers, message):
    decorators = "".join(f"@pytest.mark.{marker}\n" for marker in markers)
    project.module(f"def plain(case, run=None): ...\n{decorators}def test_it(): ...")
    gated = project.gate()
    assert (gated.status, gated.run["decision"]) == (pytest.ExitCode.USAGE_ERROR, "needs_review")
    assert message in gated.text
    assert "pytest_agentgate/" not in gated.text


def test_a_misspelt_setting_is_refused(project, monkeypatch):
    project.write("pyproject.toml", "[tool.agentgate]\nconcurency = 3\n")
    assert "did you mean 'concurrency'" in project.gate().text
    project.write("pyproject.toml", "")
    monkeypatch.setenv("AGENTGATE_JUDGE_MODLE", "x")
    assert "did you mean AGENTGATE_JUDGE_MODEL" in project.gate().text


def test_flag_beats_environment_beats_file(project, monkeypatch):
    project.module(f"@pytest.mark.{ROWS}\n@pytest.mark.{RULE}\ndef test_it(): ...")
    project.write("pyproject.toml", '[tool.agentgate]\nprompt-version = "file"\n')
    assert project.gate().run["prompt_version"] == "file"
    monkeypatch.setenv("AGENTGATE_PROMPT_VERSION", "environment")
    assert project.gate().run["prompt_version"] == "environment"
    assert project.gate("--gate-prompt-version=flag").run["prompt_version"] == "flag"


def test_an_earlier_pass_does_not_outlive_a_broken_run(project):
    project.module(f"@pytest.mark.{ROWS}\n@pytest.mark.{RULE}\ndef test_it(): ...")
    assert project.gate().decision == "pass"
    project.module("import nothing_of_the_kind")
    assert project.gate().decision == "needs_review"


def test_a_users_file_in_the_output_folder_is_left_alone(project):
    own = project.write("out/cases.jsonl", [{"input": "mine"}])
    project.module(f"@pytest.mark.{ROWS}\n@pytest.mark.{RULE}\ndef test_it(): ...")
    assert (project.gate().status, own.read_text()) == (4, '{"input": "mine"}\n')


def test_a_path_that_moves_the_rootdir_never_drops_the_settings(project, tmp_path_factory):
    project.write(
        "gate_a.yaml",
        {
            "dataset": {"source": [{"input": "a", "output": "b"}], "recorded": True},
            "rules": ["no_pii"],
        },
    )
    (project.path / "pytest.ini").unlink()
    project.write("pyproject.toml", "[tool.agentgate]\nprompt_version = 'own'\n")
    outside = tmp_path_factory.mktemp("elsewhere")
    (project.path / "sub").mkdir()
    command = [sys.executable, "-m", "pytest", "--agent-gate", "--gate-out"]
    refused = project.pytester.run(*command, outside)
    assert (refused.ret, f"write --gate-out={outside}" in refused.stderr.str()) == (4, True)
    assert project.pytester.run(*command, "sub").ret == 0
