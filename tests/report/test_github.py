import re
from urllib.parse import unquote

import pytest

GATED = """
    @pytest.mark.dataset("cases.yaml", recorded=True)
    @pytest.mark.hard_gate(rules.contains("refund"))
    def test_refunds(): ...
"""


@pytest.fixture
def summary(project, monkeypatch):
    """On GitHub Actions, in a repository whose top is one folder above the project."""
    path = project.write("summary.md", "An earlier command's words")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(path))
    monkeypatch.setenv("GITHUB_WORKSPACE", str(project.path.parent))
    return path


def commands(text):
    """The lines that the runner would obey, as it parses them."""
    found = []
    for line in re.split(r"[\r\n]", text):
        if match := re.match(r"\s*::(\S+?)(?: (.*?))?::(.*)", line):
            pairs = (pair.split("=", 1) for pair in (match[2] or "").split(",") if pair)
            found.append({k: unquote(v) for k, v in [("level", match[1]), *pairs, ("", match[3])]})
    return found


def test_a_failing_case_is_annotated_on_its_own_line(project, summary):
    rows = (
        "- {id: good, input: a, output: refund}\n\n- id: 'bad, 50%'\n  input: b\n  output: no way\n"
    )
    project.write("cases.yaml", rows)
    project.module(GATED)
    decision, case = commands(project.gate("-n2").text)
    assert decision["title"] == "agent gate: block"
    assert (case["level"], case["title"]) == ("error", "bad, 50%: fail")
    assert (case["file"], case["line"]) == (f"{project.path.name}/cases.yaml", "3")
    assert "\noutput:   no way\n" in case[""]
    text = summary.read_text("utf-8")
    assert text.startswith("An earlier command's words\n")
    assert text.count("Agent gate: blocked") == 1


def test_a_pass_has_a_summary_and_no_annotation(project, summary):
    project.write("cases.yaml", "- {input: a, output: refund}")
    project.module(GATED)
    assert commands(project.gate().text) == []
    assert "1 of 1 case passed" in summary.read_text("utf-8")


def test_githubs_limits_are_kept(project, summary):
    summary.write_text("x" * (2**20 - 5000))
    project.module("""
        ROWS = [dict(id=f"c{n}", input=n, output="no") for n in range(15)]
        RUBRIC = {"name": "r", "criteria": [{"id": "refunds", "rule": {"contains": "refund"}}]}

        @pytest.mark.dataset(ROWS, recorded=True)
        @pytest.mark.rubric(RUBRIC)
        @pytest.mark.gate(min_pass_rate=0)
        def test_tolerated(): ...

        @pytest.mark.dataset(ROWS, recorded=True)
        @pytest.mark.rubric(RUBRIC)
        def test_blocking(): ...
    """)
    found = commands(project.gate("--tb=no").text)
    assert [c["level"] for c in found] == ["error"] * 10 + ["warning"] * 10 + ["notice"]
    assert found[1]["file"].endswith("/test_gate.py")
    assert found[-1][""].startswith("11 more cases")
    assert 2**20 - 5000 < summary.stat().st_size <= 2**20
    assert "Left out for size" in summary.read_text("utf-8")


def test_hostile_text_forges_no_command(hostile, summary, agentgate):
    printed = agentgate("report", hostile.folder, "--format=github")
    found = commands(printed)
    assert [command["level"] for command in found] == ["error"] * (len(hostile.texts) + 1)
    assert [command["line"] for command in found[1:]] == [str(n + 1) for n in range(9)]
    assert all(set(command) <= {"level", "file", "line", "title", ""} for command in found)
    assert "100%0A" in found[6][""]
    assert not re.search(r"\x1b|##\[", printed)


def test_a_case_written_into_its_test_is_annotated_there(project, summary):
    project.module(GATED.replace('"cases.yaml"', '[{"input": "a", "output": "no"}]'))
    _, case = commands(project.gate().text)
    assert (case["file"], case["line"]) == (f"{project.path.name}/test_gate.py", "4")


def test_a_merge_reports_as_a_run_does(project, summary):
    project.write("cases.yaml", "- {id: bad, input: a, output: no way}")
    project.module(GATED)
    project.gate("--gate-shard=1/1")
    merged = project.command("merge", "out", "--out=all", "--report=csv")
    assert [command["title"] for command in commands(merged.stdout.str())][1:] == ["bad: fail"]
    assert "no way" in (project.path / "all/report.csv").read_text("utf-8")
